kernsmith_test(compiler SOURCES language_test.cpp passes_test.cpp LINK kernsmith_codegen)
if(TARGET kernsmith_cpu)
  kernsmith_test(cpu_paths SOURCES cpu_paths_test.cpp LINK kernsmith)
endif()
