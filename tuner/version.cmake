# Writes OUTPUT, the definition of compiler_version(), from VERSION and the files in SOURCES.
foreach(source ${SOURCES})
  file(SHA256 ${source} digest)
  string(APPEND digests ${digest})
endforeach()
string(SHA256 digest "${digests}")
string(SUBSTRING ${digest} 0 8 digest)
file(WRITE ${OUTPUT} "#include \"tuner/common/version.h\"
std::string tilewright::tuner::compiler_version() { return \"${VERSION}+${digest}\"; }
")
