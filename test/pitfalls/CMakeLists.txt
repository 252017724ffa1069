kernsmith_test(pitfalls SOURCES pitfalls_test.cpp LINK kernsmith)

# A German locale of our own, so that the machine needs none.
find_program(LOCALEDEF localedef)
if(LOCALEDEF AND EXISTS /usr/share/i18n/locales/de_DE)
  add_custom_command(OUTPUT de_DE/LC_NUMERIC COMMAND ${LOCALEDEF} -i de_DE -f ISO-8859-15 ./de_DE)
  target_sources(pitfalls_test PRIVATE de_DE/LC_NUMERIC)
  set_tests_properties(pitfalls PROPERTIES ENVIRONMENT LOCPATH=${CMAKE_CURRENT_BINARY_DIR})
endif()
