cmake_minimum_required(VERSION 3.25)
project(kernsmith VERSION 0.1.0 DESCRIPTION "A kernel compiler for CUDA, OpenCL and the CPU" LANGUAGES C CXX)

option(KERNSMITH_TESTS "Build the tests" ${PROJECT_IS_TOP_LEVEL})
option(KERNSMITH_WERROR "Treat compiler warnings as errors" OFF)

if(PROJECT_IS_TOP_LEVEL)
  if(NOT CMAKE_BUILD_TYPE)
    set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
  endif()
  set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")
  set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
endif()

include(cmake/Layers.cmake)
include(cmake/Embed.cmake)
include(cmake/CudaToolkit.cmake)

find_package(fmt REQUIRED)

add_subdirectory(ir)
add_subdirectory(codegen)
add_subdirectory(runtime)
add_subdirectory(backends)
add_subdirectory(tools)

if(KERNSMITH_TESTS)
  enable_testing()
  add_subdirectory(test)
endif()
