kernsmith_layer(ir error.cpp)
target_link_libraries(kernsmith_ir PUBLIC fmt::fmt)
