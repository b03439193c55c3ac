# Everything that needs neither Halide nor LLVM.
file(GLOB front_sources CONFIGURE_DEPENDS *.cpp ir/*.cpp language/*.cpp reference/*.cpp gradient/*.cpp)
add_library(tilewright_front STATIC ${front_sources})
target_link_libraries(tilewright_front PUBLIC fmt::fmt Threads::Threads)
