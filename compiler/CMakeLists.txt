# Everything that needs neither Halide nor LLVM.
file(GLOB front_sources CONFIGURE_DEPENDS *.cpp ir/*.cpp language/*.cpp reference/*.cpp gradient/*.cpp)
add_library(tilewright_front STATIC ${front_sources})
target_link_libraries(tilewright_front PUBLIC fmt::fmt Threads::Threads)

set_source_files_properties(reference/evaluate_products.cpp PROPERTIES COMPILE_OPTIONS -fopenmp-simd
                                                                       SKIP_PRECOMPILE_HEADERS ON)
# Its `Expr` is that of the syntax tree.
set_source_files_properties(language/parser.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

# The built-in operators become a table of strings in language/builtins.cpp.
file(GLOB builtins CONFIGURE_DEPENDS builtins/*.tw)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${builtins})
foreach(builtin ${builtins})
  get_filename_component(name ${builtin} NAME_WE)
  file(READ ${builtin} text)
  string(APPEND builtin_table "{\"${name}\", R\"tw(${text})tw\"},\n")
endforeach()
file(CONFIGURE OUTPUT builtins.inc CONTENT "@builtin_table@" @ONLY)
target_include_directories(tilewright_front PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_precompile_headers(tilewright_front PRIVATE <fmt/format.h> <algorithm> <functional> <map> <memory> <set>
                          <unordered_map> <vector>)

# From a model to pieces, and from the IR to loop nests, still without Halide.
file(GLOB planning_sources CONFIGURE_DEPENDS planning/*.cpp model/*.cpp ../runtime/plan/checksum.cpp)
add_library(tilewright_planning OBJECT ${planning_sources})
target_link_libraries(tilewright_planning PUBLIC tilewright_front)
target_precompile_headers(tilewright_planning PRIVATE <fmt/format.h> <algorithm> <functional> <map> <memory> <optional>
                          <set> <unordered_map> <variant> <vector>)

file(GLOB lowering_sources CONFIGURE_DEPENDS lowering/*.cpp tensorize/*.cpp backend/*.cpp)
add_library(tilewright_lowering OBJECT ${lowering_sources})
target_link_libraries(tilewright_lowering PUBLIC tilewright_front Halide LlvmNvptx)
target_precompile_headers(tilewright_lowering PRIVATE <Halide.h> <fmt/format.h> <fmt/ranges.h>)
# Its time is spent inside Halide and LLVM, so optimising it further would only slow the build.
target_compile_options(tilewright_lowering PRIVATE -O1)
set_source_files_properties(backend/cuda_tools.cpp PROPERTIES COMPILE_DEFINITIONS TILEWRIGHT_DEPS="${TILEWRIGHT_DEPS}"
                                                              SKIP_PRECOMPILE_HEADERS ON)
