# These link the shared library, as other projects do.
kernsmith_test(dsl SOURCES dsl_test.cpp LINK kernsmith::kernsmith)

# c_test(NAME [argument...]) makes the test NAME from NAME_test.c.
function(c_test name)
  add_executable(${name}_test ${name}_test.c)
  set_target_properties(${name}_test PROPERTIES C_STANDARD 99 C_EXTENSIONS OFF)
  target_compile_options(${name}_test PRIVATE -Wall -Wextra -Wpedantic $<$<BOOL:${KERNSMITH_WERROR}>:-Werror>)
  target_link_libraries(${name}_test PRIVATE kernsmith::kernsmith)
  add_test(NAME ${name} COMMAND ${name}_test ${ARGN})
  set_tests_properties(${name} PROPERTIES SKIP_RETURN_CODE 77)
endfunction()

c_test(c_api)
kernsmith_add_kernels(c_api_test FORMAT obj FILES ${PROJECT_SOURCE_DIR}/tools/bench/suite/saxpy.kir OPTIONS --general)

if(TARGET kernsmith_opencl)
  find_package(OpenCL REQUIRED)
  find_package(nlohmann_json REQUIRED)
  kernsmith_test(manifest SOURCES manifest_test.cpp LINK kernsmith::kernsmith OpenCL::OpenCL nlohmann_json::nlohmann_json)
  kernsmith_add_kernels(manifest_test FORMAT obj FILES gather.kir)
  kernsmith_add_kernels(manifest_test FORMAT opencl FILES gather.kir)

  c_test(c_opencl ${PROJECT_SOURCE_DIR}/test/cuda/linking/runtime.cl)
  target_link_libraries(c_opencl_test PRIVATE OpenCL::OpenCL)
endif()

if(KERNSMITH_CUDA_ROOT)
  add_test(NAME c_cuda.cubin COMMAND kernsmith_program compile ${CMAKE_CURRENT_SOURCE_DIR}/gather.kir --general
    --target cubin -o stand_in.cubin --manifest stand_in.json)
  c_test(c_cuda stand_in.json)
  target_link_libraries(c_cuda_test PRIVATE stand_in)
  kernsmith_add_kernels(c_cuda_test FORMAT ptx FILES gather.kir OPTIONS --general --arch sm_75)
  kernsmith_add_kernels(c_cuda_test FORMAT cubin FILES gather.kir)
  set_tests_properties(c_cuda.cubin PROPERTIES FIXTURES_SETUP stand_in_cubin)
  set_tests_properties(c_cuda PROPERTIES FIXTURES_REQUIRED stand_in_cubin)
  set_tests_properties(c_cuda.cubin c_cuda PROPERTIES ENVIRONMENT LD_LIBRARY_PATH=$<TARGET_FILE_DIR:stand_in>)
endif()

add_test(NAME exports
  COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/exports.sh $<TARGET_FILE:kernsmith::kernsmith> $<TARGET_FILE:kernsmith::source>)
