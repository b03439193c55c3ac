# Language, warnings and output folders, the same for every target.
include(GNUInstallDirs)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
# Files share most of their templates, so compiling and linting them in batches takes about half as long. Names must
# therefore be unique within a target. Without it, a rebuild after one edit is quicker.
option(TILEWRIGHT_UNITY "Compile several files at a time" ON)
set(CMAKE_UNITY_BUILD ${TILEWRIGHT_UNITY})
# Larger batches are less work in all, and smaller ones keep more cores busy.
cmake_host_system_information(RESULT cores QUERY NUMBER_OF_LOGICAL_CORES)
if(cores GREATER 4)
  set(CMAKE_UNITY_BUILD_BATCH_SIZE 12)
else()
  set(CMAKE_UNITY_BUILD_BATCH_SIZE 36)
endif()
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()

set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
# Programs find their libraries beside them, so a bundle or an installation can move.
set(CMAKE_BUILD_RPATH "$ORIGIN/../lib")
set(CMAKE_INSTALL_RPATH "$ORIGIN/../${CMAKE_INSTALL_LIBDIR}")

add_compile_options(-Wall -Wextra -Wno-missing-field-initializers -Wno-sign-compare -ffunction-sections -fdata-sections)
add_link_options(-Wl,--gc-sections)
include_directories(${PROJECT_SOURCE_DIR})

find_package(Threads REQUIRED)
