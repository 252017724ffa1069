kernsmith_test(golden SOURCES golden_test.cpp LINK kernsmith)

kernsmith_pytest(generated_source test_generated_source.py ENVIRONMENT NVCC=${KERNSMITH_CUDA_ROOT}/bin/nvcc)
