# Another project, which gets kernsmith from a prefix or, given KERNSMITH_URL, with FetchContent.
cmake_minimum_required(VERSION 3.25)
project(consumer LANGUAGES CXX)

# Common settings, which must not reach kernsmith's own code.
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
add_compile_options(-ffast-math)

if(KERNSMITH_URL)
  set(flags "${CMAKE_BUILD_TYPE}|${CMAKE_CXX_FLAGS}|${CMAKE_CXX_FLAGS_RELEASE}|${CMAKE_CXX_STANDARD}")
  include(FetchContent)
  FetchContent_Declare(kernsmith GIT_REPOSITORY ${KERNSMITH_URL} GIT_TAG ${KERNSMITH_COMMIT})
  FetchContent_MakeAvailable(kernsmith)
  if(NOT flags STREQUAL "${CMAKE_BUILD_TYPE}|${CMAKE_CXX_FLAGS}|${CMAKE_CXX_FLAGS_RELEASE}|${CMAKE_CXX_STANDARD}")
    message(FATAL_ERROR "kernsmith changed the host project's flags")
  endif()
else()
  find_package(kernsmith 0.1 REQUIRED)
endif()

add_executable(text_only text_only.cpp)
target_link_libraries(text_only PRIVATE kernsmith::source)

if(TARGET kernsmith::kernsmith)
  add_executable(consumer consumer.cpp)
  target_link_libraries(consumer PRIVATE kernsmith::kernsmith)
  kernsmith_add_kernels(consumer FORMAT obj FILES scale.kir)
endif()
