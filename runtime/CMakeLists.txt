find_package(SQLite3 REQUIRED)

# Everything beneath the C interface. The tuner links it too, so candidates are timed as applications launch them.
file(GLOB core_sources CONFIGURE_DEPENDS *.cpp plan/*.cpp cuda/*.cpp host/*.cpp launch/*.cpp store/*.cpp)
add_library(tilewright_runtime_core STATIC ${core_sources})
target_link_libraries(tilewright_runtime_core PUBLIC SQLite::SQLite3 Threads::Threads ${CMAKE_DL_LIBS})
set_target_properties(tilewright_runtime_core PROPERTIES CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON)
