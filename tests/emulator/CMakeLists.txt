file(GLOB sources CONFIGURE_DEPENDS *.cpp)
file(GLOB halide_sources CONFIGURE_DEPENDS translate_*.cpp emulator.cpp)
list(REMOVE_ITEM sources ${halide_sources})

add_library(emulator_front OBJECT ${halide_sources})
target_link_libraries(emulator_front PUBLIC tilewright_front Halide LlvmNvptx)
target_compile_options(emulator_front PRIVATE -O1)
target_precompile_headers(emulator_front REUSE_FROM tilewright_lowering)

add_library(emulator STATIC ${sources} $<TARGET_OBJECTS:emulator_front>)
target_link_libraries(emulator PUBLIC tilewright_compiler tilewright_runtime_core Halide)
# A slot is read as any type, and integers wrap as the GPU's do.
target_compile_options(emulator PRIVATE -O2 -fno-strict-aliasing -fwrapv -fno-math-errno)
if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  target_compile_options(emulator PRIVATE -mavx2 -mfma -mf16c)
endif()
target_precompile_headers(emulator PRIVATE <fmt/format.h> <algorithm> <cmath> <deque> <functional> <map> <memory> <set>)
