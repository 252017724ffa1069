set(sources
  coverage.cpp expressions.cpp generator.cpp layouts.cpp main.cpp memory_patterns.cpp program.cpp shrink.cpp
  statements.cpp trial.cpp)
add_executable(kernsmith-random ${sources})
kernsmith_defaults(kernsmith-random)
# Making a kernel takes little time beside compiling it.
set_source_files_properties(${sources} PROPERTIES COMPILE_OPTIONS -O0)
target_link_libraries(kernsmith-random PRIVATE kernsmith_cli)
set_target_properties(kernsmith-random PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

add_test(NAME random_coverage COMMAND kernsmith-random --coverage --count 20000)

function(kernsmith_random_test name device count)
  add_test(NAME random_${name} COMMAND kernsmith-random --device ${device} --count ${count} --shrink-seconds 30)
  set_tests_properties(random_${name} PROPERTIES SKIP_RETURN_CODE 77)
endfunction()

kernsmith_random_test(cpu cpu 100)
if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  kernsmith_random_test(avx2 cpu@avx2 100)
  add_test(NAME found.avx2 COMMAND kernsmith_program test ${PROJECT_SOURCE_DIR}/test/files/found --device cpu --arch avx2)
endif()
kernsmith_random_test(opencl opencl 20)
if(TARGET kernsmith_cuda)
  target_compile_definitions(kernsmith-random PRIVATE KERNSMITH_WITH_CUDA)
  kernsmith_random_test(nvrtc nvrtc 50)
endif()
