add_subdirectory(cli)

add_library(tilewright_studies STATIC EXCLUDE_FROM_ALL studies/least_squares.cpp studies/product_trials.cpp
                                                       studies/recorded_points.cpp)
target_link_libraries(tilewright_studies PUBLIC tilewright_tuner tilewright_compiler)
foreach(study refit_costs replay_search)
  add_executable(${study} EXCLUDE_FROM_ALL studies/${study}.cpp)
  target_link_libraries(${study} PRIVATE tilewright_studies)
endforeach()
