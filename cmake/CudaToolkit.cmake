# Finds NVIDIA's toolkit, installed or unpacked from its Python wheels. Only its headers are built against: its
# libraries are loaded at run time. CMake's own FindCUDAToolkit is no use here, as it insists on nvcc and cudart.
#
# Sets KERNSMITH_CUDA_ROOT, which is false if there is none, and KERNSMITH_CUBLASLT, and makes
# the target kernsmith_cuda_headers.
option(KERNSMITH_CUDA "Use the CUDA toolkit if there is one" ON)

if(NOT KERNSMITH_CUDA)
  set(KERNSMITH_CUDA_ROOT "")
else()
  find_program(KERNSMITH_NVCC_ON_PATH nvcc NO_CACHE)
  cmake_path(SET beside_nvcc NORMALIZE "${KERNSMITH_NVCC_ON_PATH}/../..")
  # nvJitLink is the youngest of the parts that are needed: it came with CUDA 12.
  find_path(KERNSMITH_CUDA_ROOT include/nvJitLink.h NO_CACHE NO_DEFAULT_PATH
    PATHS ${CUDAToolkit_ROOT} ENV CUDAToolkit_ROOT ENV CUDA_HOME ENV CUDA_PATH /usr/local/cuda ${beside_nvcc})
endif()

if(KERNSMITH_CUDA_ROOT)
  message(STATUS "CUDA toolkit: ${KERNSMITH_CUDA_ROOT}")
  add_library(kernsmith_cuda_headers INTERFACE)
  target_include_directories(kernsmith_cuda_headers SYSTEM INTERFACE $<BUILD_INTERFACE:${KERNSMITH_CUDA_ROOT}/include>)
  if(EXISTS ${KERNSMITH_CUDA_ROOT}/include/cublasLt.h)
    set(KERNSMITH_CUBLASLT ON)
  else()
    message(STATUS "The toolkit has no cublasLt.h: matrix products will use only our own kernels")
  endif()
else()
  message(STATUS "No CUDA toolkit (12 or later; set CUDAToolkit_ROOT): leaving out the cuda device, NVRTC, cubins and "
                 "their tests. CUDA C++, and PTX through LLVM, still work.")
endif()
