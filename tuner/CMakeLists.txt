# The tuner needs neither Halide nor LLVM: it gets its kernels through search/candidates.h.

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
add_library(tilewright_tuner STATIC ${sources})
target_link_libraries(tilewright_tuner PUBLIC tilewright_front tilewright_runtime_core spdlog::spdlog
                                       PRIVATE nlohmann_json::nlohmann_json tomlplusplus::tomlplusplus)
target_precompile_headers(tilewright_tuner PRIVATE <spdlog/spdlog.h> <algorithm> <filesystem> <functional> <future>
                          <map> <optional> <set> <span> <vector>)

file(GLOB_RECURSE compiler_sources CONFIGURE_DEPENDS ../compiler/*.cpp ../compiler/*.h ../schedules/*.cpp ../schedules/*.h)
add_custom_command(OUTPUT version.cpp DEPENDS version.cmake ${compiler_sources} VERBATIM
                   COMMAND ${CMAKE_COMMAND} -DOUTPUT=version.cpp -DVERSION=${PROJECT_VERSION}
                           "-DSOURCES=${compiler_sources}" -P ${CMAKE_CURRENT_SOURCE_DIR}/version.cmake)
target_sources(tilewright_tuner PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/version.cpp)
set_source_files_properties(${CMAKE_CURRENT_BINARY_DIR}/version.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
