kernsmith_layer(llvm operations.cpp)
llvm_map_components_to_libnames(llvm_libraries Passes)
target_include_directories(kernsmith_llvm SYSTEM PUBLIC ${LLVM_INCLUDE_DIRS})
target_link_libraries(kernsmith_llvm PUBLIC kernsmith_codegen ${llvm_libraries})
