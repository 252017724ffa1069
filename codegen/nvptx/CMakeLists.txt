kernsmith_layer(nvptx emitter.cpp instructions.cpp nvptx.cpp)
llvm_map_components_to_libnames(nvptx_libraries NVPTXCodeGen)
target_link_libraries(kernsmith_nvptx PUBLIC kernsmith_codegen PRIVATE kernsmith_llvm ${nvptx_libraries})
