# What the compiler and the tuner need beyond the runtime. tools/setup installs all of it.
find_package(fmt REQUIRED)
find_package(spdlog REQUIRED)
find_package(CLI11 REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(tomlplusplus REQUIRED)

set(TILEWRIGHT_DEPS ${PROJECT_SOURCE_DIR}/.deps CACHE PATH "Where tools/setup unpacks Halide and the CUDA tools")

# Halide's own CMake package needs a newer CMake than Debian 12 has.
set(halide_places ${TILEWRIGHT_DEPS} ${PROJECT_BINARY_DIR}/wheels)
find_path(HALIDE_INCLUDE_DIR Halide.h HINTS ${halide_places} PATH_SUFFIXES halide/include)
if(SKBUILD AND NOT HALIDE_INCLUDE_DIR)
  # Only the wheel's native files are used, so any Python's will do.
  file(READ ${PROJECT_SOURCE_DIR}/pyproject.toml project_file)
  string(REGEX MATCH "halide==[0-9.]+" halide_wheel "${project_file}")
  execute_process(COMMAND ${Python_EXECUTABLE} -m pip install --quiet --no-deps --no-compile --only-binary :all:
                          --python-version 3.12 --target ${PROJECT_BINARY_DIR}/wheels ${halide_wheel}
                  COMMAND_ERROR_IS_FATAL ANY)
endif()
find_path(HALIDE_INCLUDE_DIR Halide.h HINTS ${halide_places} PATH_SUFFIXES halide/include REQUIRED)
find_library(HALIDE_LIBRARY Halide HINTS ${halide_places} PATH_SUFFIXES halide/lib64 halide/lib REQUIRED)
add_library(Halide SHARED IMPORTED)
set_target_properties(Halide PROPERTIES IMPORTED_LOCATION ${HALIDE_LIBRARY}
                                        INTERFACE_INCLUDE_DIRECTORIES ${HALIDE_INCLUDE_DIR})

# LLVM is linked statically, with the NVPTX target alone.
find_program(LLVM_CONFIG NAMES llvm-config-22 llvm-config-21 llvm-config-20 llvm-config-19 REQUIRED)
function(ask_llvm variable)
  execute_process(COMMAND ${LLVM_CONFIG} ${ARGN} OUTPUT_VARIABLE answer OUTPUT_STRIP_TRAILING_WHITESPACE
                  COMMAND_ERROR_IS_FATAL ANY)
  separate_arguments(answer)
  set(${variable} ${answer} PARENT_SCOPE)
endfunction()
ask_llvm(llvm_include_dir --includedir)
ask_llvm(llvm_libraries --link-static --libfiles nvptx passes linker bitreader)
list(FILTER llvm_libraries EXCLUDE REGEX "Polly")
add_library(LlvmNvptx INTERFACE IMPORTED)
target_include_directories(LlvmNvptx INTERFACE ${llvm_include_dir})
target_link_libraries(LlvmNvptx INTERFACE ${llvm_libraries} z zstd Threads::Threads)
