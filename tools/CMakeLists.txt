add_subdirectory(cli)

if(TARGET tilewright_compiler)
add_executable(replay_search EXCLUDE_FROM_ALL studies/replay_search.cpp)
target_link_libraries(replay_search PRIVATE tilewright_tuner tilewright_compiler)
endif()
