# tilewright_embed_database(TARGET NAME FILE)
#
# Puts FILE's bytes into TARGET, and rebuilds it when they change. The target's sources can include "NAME.h", which
# declares `NAME` and `NAME_size` for tw_database_open_memory.
function(tilewright_embed_database target name file)
  if(NOT name MATCHES "^[A-Za-z_][A-Za-z0-9_]*$")
    message(FATAL_ERROR "tilewright_embed_database: the name '${name}' must be a C identifier")
  endif()
  get_filename_component(file "${file}" ABSOLUTE)
  set(folder "${CMAKE_CURRENT_BINARY_DIR}/${target}_embedded")
  if(CMAKE_C_COMPILER_LOADED)
    set(source "${folder}/${name}.c")
  else()
    set(source "${folder}/${name}.cpp")
  endif()

  # The path is read twice: as a C string, then as the assembler's.
  set(quoted "${file}")
  foreach(reader c assembler)
    string(REGEX REPLACE "([\\\"])" "\\\\\\1" quoted "${quoted}")
  endforeach()

  file(CONFIGURE OUTPUT "${folder}/${name}.h" @ONLY CONTENT [[
#pragma once
#include <stddef.h>
#ifdef __cplusplus
extern "C" {
#endif
extern const unsigned char @name@[];
extern const size_t @name@_size;
#ifdef __cplusplus
}
#endif
]])
  file(CONFIGURE OUTPUT "${source}" @ONLY CONTENT [[
__asm__(".pushsection .rodata\n"
        ".globl @name@, @name@_size\n"
        ".hidden @name@, @name@_size\n"
        ".balign 16\n"
        "@name@: .incbin \"@quoted@\"\n"
        "1: .balign 8\n"
        "@name@_size: .quad 1b - @name@\n"
        ".popsection\n");
]])
  set_source_files_properties("${source}" TARGET_DIRECTORY ${target} PROPERTIES OBJECT_DEPENDS "${file}"
                              SKIP_UNITY_BUILD_INCLUSION ON)
  target_sources(${target} PRIVATE "${source}")
  target_include_directories(${target} PRIVATE "${folder}")
endfunction()
