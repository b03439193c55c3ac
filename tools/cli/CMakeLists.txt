# Neither Halide nor LLVM: this is all that a measuring machine needs.
add_executable(tilewright-measure measure_main.cpp)
target_link_libraries(tilewright-measure PRIVATE tilewright_tuner)

# CLI11 takes long to optimise, and gains nothing from it.
set_source_files_properties(main.cpp measure_main.cpp PROPERTIES COMPILE_OPTIONS -O0)

add_executable(tilewright main.cpp bench_command.cpp compiler_commands.cpp database_commands.cpp
                          explain_command.cpp ray.cpp run_command.cpp stored_operator.cpp tune_command.cpp)
target_link_libraries(tilewright PRIVATE tilewright_tuner tilewright_compiler)
target_sources(tilewright PRIVATE bench_model.cpp device_arguments.cpp)
add_dependencies(tilewright tilewright-measure)
tilewright_embed_database(tilewright ray_driver ray_tune.py)

install(TARGETS tilewright tilewright-measure)
