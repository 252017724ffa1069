kernsmith_layer(runtime files.cpp link_input.cpp)
target_link_libraries(kernsmith_runtime PUBLIC kernsmith_ir)
