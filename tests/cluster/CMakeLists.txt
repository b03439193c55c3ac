# Skipped unless this Python has Ray: `tools/test --with-ray`.
find_package(Python COMPONENTS Interpreter)
if(Python_FOUND)
  add_test(NAME Ray.KeepsToOneGpuModelAndSurvivesTheLossOfANode
           COMMAND ${Python_EXECUTABLE} ${CMAKE_CURRENT_SOURCE_DIR}/ray_check.py $<TARGET_FILE:tilewright>
                   $<TARGET_FILE:emulated_cuda_driver>)
  set_tests_properties(Ray.KeepsToOneGpuModelAndSurvivesTheLossOfANode PROPERTIES SKIP_RETURN_CODE 77 RUN_SERIAL ON TIMEOUT 900)
endif()
