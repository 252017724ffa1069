find_package(Threads REQUIRED)

kernsmith_layer(cpu backend.cpp jit.cpp workers.cpp)
target_link_libraries(kernsmith_cpu PUBLIC kernsmith_runtime kernsmith_host PRIVATE kernsmith_llvm Threads::Threads)
