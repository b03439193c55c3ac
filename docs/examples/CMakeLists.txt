# cmake -S docs/examples -B examples -DCMAKE_PREFIX_PATH=PREFIX && cmake --build examples
cmake_minimum_required(VERSION 3.22)
project(TilewrightExamples LANGUAGES C CXX)

find_package(Tilewright 0.1 REQUIRED)

add_executable(from_file from_file.c)
target_link_libraries(from_file PRIVATE Tilewright::runtime)

add_executable(generate generate.c)
target_link_libraries(generate PRIVATE Tilewright::runtime)

set(database ${CMAKE_CURRENT_BINARY_DIR}/axpy.db)
add_custom_command(OUTPUT ${database} DEPENDS axpy.tw VERBATIM
                   COMMAND ${Tilewright_COMMAND} tune ${CMAKE_CURRENT_SOURCE_DIR}/axpy.tw --shape n=1..4096
                           --target host --space 0 --db ${database})

add_executable(embedded embedded.cpp)
target_compile_features(embedded PRIVATE cxx_std_17)
target_link_libraries(embedded PRIVATE Tilewright::runtime_static)
tilewright_embed_database(embedded axpy_db ${database})

find_package(CUDAToolkit QUIET)
if(CUDAToolkit_FOUND)
  add_executable(on_gpu on_gpu.cpp)
  target_compile_features(on_gpu PRIVATE cxx_std_17)
  target_link_libraries(on_gpu PRIVATE Tilewright::runtime CUDA::cudart_static)
endif()
