# The other ways compile the library again, so they are left to `tools/dev package`.
add_test(NAME packaging.c_host COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/try.sh ${PROJECT_BINARY_DIR} c-host)
if(KERNSMITH_INSTALL)
  find_program(DPKG_SHLIBDEPS dpkg-shlibdeps)
  add_test(NAME packaging.prefix COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/try.sh ${PROJECT_BINARY_DIR} prefix)
  set_tests_properties(packaging.prefix PROPERTIES ENVIRONMENT "${compiler_environment}")
  if(DPKG_SHLIBDEPS)
    add_test(NAME packaging.deb COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/try.sh ${PROJECT_BINARY_DIR} deb)
    set_tests_properties(packaging.deb PROPERTIES ENVIRONMENT "${compiler_environment}")
    # Both write the build folder's list of installed files.
    set_tests_properties(packaging.prefix packaging.deb PROPERTIES RESOURCE_LOCK install)
  endif()
endif()
