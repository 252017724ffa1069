# These link the shared library, as other projects do.
kernsmith_test(dsl SOURCES dsl_test.cpp LINK kernsmith::kernsmith)

add_executable(c_api_test c_api_test.c)
set_target_properties(c_api_test PROPERTIES C_STANDARD 99 C_EXTENSIONS OFF)
target_compile_options(c_api_test PRIVATE -Wall -Wextra -Wpedantic $<$<BOOL:${KERNSMITH_WERROR}>:-Werror>)
target_link_libraries(c_api_test PRIVATE kernsmith::kernsmith)
kernsmith_add_kernels(c_api_test FORMAT obj FILES ${PROJECT_SOURCE_DIR}/tools/bench/suite/saxpy.kir OPTIONS --general)
add_test(NAME c_api COMMAND c_api_test)

if(TARGET kernsmith_opencl)
  find_package(OpenCL REQUIRED)
  find_package(nlohmann_json REQUIRED)
  kernsmith_test(manifest SOURCES manifest_test.cpp LINK kernsmith::kernsmith OpenCL::OpenCL nlohmann_json::nlohmann_json)
  kernsmith_add_kernels(manifest_test FORMAT obj FILES gather.kir)
  kernsmith_add_kernels(manifest_test FORMAT opencl FILES gather.kir)
endif()

add_test(NAME exports
  COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/exports.sh $<TARGET_FILE:kernsmith::kernsmith> $<TARGET_FILE:kernsmith::source>)
