if(NOT KERNSMITH_CUDA_ROOT)
  return()
endif()

# Linking the stand-in driver makes it the libcuda.so.1 that the library finds, also where there is a GPU.
kernsmith_test(cuda SOURCES device_test.cpp link_test.cpp stand_in_test.cpp LINK kernsmith stand_in)
