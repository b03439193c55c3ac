find_package(SQLite3 3.36 REQUIRED)
find_path(DLPACK_INCLUDE_DIR dlpack/dlpack.h REQUIRED)

set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)

file(GLOB sources CONFIGURE_DEPENDS *.cpp plan/*.cpp cuda/*.cpp host/*.cpp launch/*.cpp store/*.cpp dispatch/*.cpp
     model/*.cpp weights/*.cpp api/*.cpp)
add_library(tilewright_runtime_objects OBJECT ${sources})
target_include_directories(tilewright_runtime_objects PRIVATE ${DLPACK_INCLUDE_DIR} ${SQLite3_INCLUDE_DIRS})
# The library has a limit on its size. Only what a launch runs is optimised for speed, and there -O3 gains nothing.
target_compile_options(tilewright_runtime_objects PRIVATE $<$<CONFIG:Release>:-Os>)
set(launching ${sources})
list(FILTER launching INCLUDE REGEX "/(arguments|evaluate|executable|footprint|gpu_module|operand|operator|placement|\
sequence|sizes|table|tensor_map_cache|thread_pool)\\.cpp$")
set_source_files_properties(${launching} PROPERTIES COMPILE_OPTIONS $<$<CONFIG:Release>:-O2>)
set_source_files_properties(api/tilewright.cpp PROPERTIES COMPILE_DEFINITIONS TILEWRIGHT_VERSION="${PROJECT_VERSION}")

add_library(tilewright_shared SHARED $<TARGET_OBJECTS:tilewright_runtime_objects>)
add_library(tilewright_static STATIC $<TARGET_OBJECTS:tilewright_runtime_objects>)
foreach(library tilewright_shared tilewright_static)
  set_target_properties(${library} PROPERTIES OUTPUT_NAME tilewright ARCHIVE_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
  target_include_directories(${library} INTERFACE $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>
                                                  $<BUILD_INTERFACE:${DLPACK_INCLUDE_DIR}>)
  target_link_libraries(${library} PRIVATE SQLite::SQLite3 Threads::Threads ${CMAKE_DL_LIBS})
endforeach()
set_target_properties(tilewright_shared PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION 0 BUILD_RPATH "$ORIGIN"
                                                   INSTALL_RPATH "$ORIGIN")
# The host's worker threads outlive a dlclose, hence nodelete.
target_link_options(tilewright_shared PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/api/exports.map
                    LINKER:-z,nodelete $<$<CONFIG:Release>:LINKER:--strip-all>)
include(CheckLinkerFlag)
check_linker_flag(CXX LINKER:--icf=all TILEWRIGHT_FOLDS_EQUAL_CODE)
if(TILEWRIGHT_FOLDS_EQUAL_CODE)
  target_link_options(tilewright_shared PRIVATE LINKER:--icf=all)
endif()

# The runtime with its C++ insides. The tuner links it, so candidates are timed as applications launch them.
add_library(tilewright_runtime_core INTERFACE)
target_link_libraries(tilewright_runtime_core INTERFACE tilewright_static SQLite::SQLite3 Threads::Threads
                                                        ${CMAKE_DL_LIBS})

include(package/TilewrightEmbed.cmake)
include(package/Install.cmake)

option(TILEWRIGHT_PYTHON "Build the Python package; it needs nanobind" OFF)
if(TILEWRIGHT_PYTHON)
  add_subdirectory(python)
endif()
