find_path(DTL_INCLUDE_DIR dtl/dtl.hpp)
if(DTL_INCLUDE_DIR)
  kernsmith_test(golden SOURCES golden_test.cpp LINK kernsmith)
  target_include_directories(golden_test SYSTEM PRIVATE ${DTL_INCLUDE_DIR})
else()
  message(STATUS "No dtl (libdtl-dev): leaving out the golden files' test")
endif()

kernsmith_pytest(generated_source test_generated_source.py ENVIRONMENT NVCC=${KERNSMITH_CUDA_ROOT}/bin/nvcc)
