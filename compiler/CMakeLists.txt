# Everything that needs neither Halide nor LLVM.
file(GLOB front_sources CONFIGURE_DEPENDS *.cpp ir/*.cpp language/*.cpp reference/*.cpp gradient/*.cpp)
add_library(tilewright_front STATIC ${front_sources})
target_link_libraries(tilewright_front PUBLIC fmt::fmt Threads::Threads)

# The built-in operators become a table of strings in load.cpp.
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
