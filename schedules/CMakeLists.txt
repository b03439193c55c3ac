file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
file(GLOB_RECURSE halide_sources CONFIGURE_DEPENDS *_funcs.cpp plan_builder.cpp)
list(REMOVE_ITEM sources ${halide_sources})

add_library(tilewright_families OBJECT ${sources})
target_link_libraries(tilewright_families PUBLIC tilewright_front)
target_precompile_headers(tilewright_families REUSE_FROM tilewright_planning)
# libstdc++ 12's stable algorithms call a function that it deprecates itself.
target_compile_options(tilewright_families PRIVATE -Wno-deprecated-declarations)

add_library(tilewright_funcs OBJECT ${halide_sources})
target_link_libraries(tilewright_funcs PUBLIC tilewright_front Halide LlvmNvptx)
target_compile_options(tilewright_funcs PRIVATE -O1)
target_precompile_headers(tilewright_funcs REUSE_FROM tilewright_lowering)

# One shared library, so that the programs and the tests carry one copy of LLVM between them.
add_library(tilewright_compiler SHARED)
target_link_libraries(tilewright_compiler PUBLIC tilewright_front PRIVATE tilewright_planning tilewright_lowering
                      tilewright_families tilewright_funcs ${CMAKE_DL_LIBS})
target_link_options(tilewright_compiler PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map
                    LINKER:--no-undefined)
set_target_properties(tilewright_compiler PROPERTIES BUILD_RPATH "$ORIGIN" INSTALL_RPATH "$ORIGIN/tilewright")
install(TARGETS tilewright_compiler)
