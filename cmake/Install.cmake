# The files that find_package(loadcombine) and pkg-config read. Both work from any prefix.
include(CMakePackageConfigHelpers)

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/loadcombine)
install(EXPORT loadcombine-targets NAMESPACE loadcombine:: DESTINATION ${package_dir})
write_basic_package_version_file(loadcombine-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES cmake/loadcombine-config.cmake cmake/Dependencies.cmake
              ${PROJECT_BINARY_DIR}/loadcombine-config-version.cmake
        DESTINATION ${package_dir})

file(RELATIVE_PATH prefix_from_pc_dir ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_PREFIX})
file(RELATIVE_PATH include_from_prefix ${CMAKE_INSTALL_PREFIX} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
file(RELATIVE_PATH lib_from_prefix ${CMAKE_INSTALL_PREFIX} ${CMAKE_INSTALL_FULL_LIBDIR})
configure_file(cmake/loadcombine.pc.in loadcombine.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/loadcombine.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
