# A script: writes OUTPUT, a C++ file that holds VERSION and a hash of the files that LIST names, one a line.
#
# The disk cache's key must change whenever the compiler does, and the version alone changes only with a release.
file(STRINGS ${LIST} files ENCODING UTF-8)
set(hashes "")
foreach(file IN LISTS files)
  file(SHA256 ${file} hash)
  string(APPEND hashes ${hash})
endforeach()
string(SHA256 hash "${hashes}")
file(WRITE ${OUTPUT}
  "namespace kernsmith::runtime {\nextern const char* const library_identity = \"${VERSION} ${hash}\";\n}\n")
