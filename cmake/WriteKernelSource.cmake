# For kernsmith_add_kernels: turns BASE.code and BASE.json into BASE.h, and BASE.EXTENSION that is both C and C++.
cmake_path(GET BASE FILENAME name)

function(read_as_literal file result)
  file(READ ${file} digits HEX)
  string(REPEAT "." 60 line)
  string(REGEX REPLACE "(${line})" "\\1\"\n\"" digits "${digits}")
  string(REGEX REPLACE "([0-9a-f][0-9a-f])" "\\\\x\\1" digits "${digits}")
  set(${result} "\n\"${digits}\"" PARENT_SCOPE)
endfunction()

read_as_literal(${BASE}.json manifest)
read_as_literal(${BASE}.code code)

file(WRITE ${BASE}.h "/* Written by kernsmith_add_kernels. */
#pragma once
#include <stddef.h>

#ifdef __cplusplus
extern \"C\" {
#endif
extern const char ${name}_manifest[];
extern const char ${name}_code[];
extern const size_t ${name}_size;
#ifdef __cplusplus
}
#endif
")
file(WRITE ${BASE}.${EXTENSION} "#include \"${name}.h\"

const char ${name}_manifest[] =${manifest};

const char ${name}_code[] =${code};

const size_t ${name}_size = sizeof ${name}_code - 1;
")
