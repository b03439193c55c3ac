# Installs the runtime: libraries, headers, a CMake package and a pkg-config file. All of it can be moved afterwards.
include(CMakePackageConfigHelpers)

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/Tilewright)
# For users who have no DLPack header of their own.
set(fallback_dir ${CMAKE_INSTALL_INCLUDEDIR}/tilewright/fallback)

set_target_properties(tilewright_shared PROPERTIES EXPORT_NAME runtime)
set_target_properties(tilewright_static PROPERTIES EXPORT_NAME runtime_static)
# A C project has no C++ linker to bring these.
target_link_libraries(tilewright_static INTERFACE $<INSTALL_INTERFACE:stdc++> $<INSTALL_INTERFACE:m>)

install(TARGETS tilewright_shared tilewright_static EXPORT Tilewright INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY include/tilewright TYPE INCLUDE)
install(FILES ${DLPACK_INCLUDE_DIR}/dlpack/dlpack.h DESTINATION ${fallback_dir}/dlpack)
install(EXPORT Tilewright NAMESPACE Tilewright:: FILE TilewrightTargets.cmake DESTINATION ${package_dir})

configure_package_config_file(package/TilewrightConfig.cmake.in package/TilewrightConfig.cmake
                              INSTALL_DESTINATION ${package_dir} PATH_VARS CMAKE_INSTALL_BINDIR fallback_dir)
write_basic_package_version_file(package/TilewrightConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
file(RELATIVE_PATH prefix_from_pkgconfig ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_PREFIX})
configure_file(package/tilewright.pc.in package/tilewright.pc @ONLY)

set(generated ${CMAKE_CURRENT_BINARY_DIR}/package)
install(FILES ${generated}/TilewrightConfig.cmake ${generated}/TilewrightConfigVersion.cmake
              package/TilewrightEmbed.cmake DESTINATION ${package_dir})
install(FILES ${generated}/tilewright.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
