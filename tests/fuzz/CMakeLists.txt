option(TILEWRIGHT_FUZZ "Build the libFuzzer programs, which need clang; tools/fuzz runs them" OFF)
if(NOT TILEWRIGHT_FUZZ)
  return()
endif()

set(CMAKE_UNITY_BUILD OFF)

# The sources that match the patterns are compiled again, with coverage and sanitizers.
function(add_fuzzer name library)
  list(TRANSFORM ARGN PREPEND ${PROJECT_SOURCE_DIR}/ OUTPUT_VARIABLE patterns)
  file(GLOB sources CONFIGURE_DEPENDS ${patterns})
  add_executable(fuzz_${name} EXCLUDE_FROM_ALL ${name}.cpp ${sources})
  set(flags -fsanitize=fuzzer,address,undefined -fno-sanitize-recover=all)
  target_compile_options(fuzz_${name} PRIVATE ${flags} -O1 -gline-tables-only -D_GLIBCXX_ASSERTIONS)
  target_link_libraries(fuzz_${name} PRIVATE ${library} ${flags})
endfunction()

add_fuzzer(language tilewright_front compiler/language/*.cpp compiler/ir/*.cpp compiler/gradient/*.cpp)
add_fuzzer(npy tilewright_tuner tuner/input/npy.cpp tuner/common/text.cpp compiler/reference/host_tensor.cpp)
add_fuzzer(shape tilewright_tuner tuner/input/shape.cpp tuner/common/box.cpp tuner/common/text.cpp compiler/ir/signature.cpp)
add_fuzzer(plan tilewright_runtime_core runtime/plan/*.cpp)
add_fuzzer(safetensors tilewright_runtime_core runtime/weights/safetensors.cpp runtime/weights/names.cpp)
