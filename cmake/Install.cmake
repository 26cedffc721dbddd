# The package that find_package(loadcombine) reads.
include(CMakePackageConfigHelpers)

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/loadcombine)
install(EXPORT loadcombine-targets NAMESPACE loadcombine:: DESTINATION ${package_dir})
write_basic_package_version_file(loadcombine-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES cmake/loadcombine-config.cmake cmake/Dependencies.cmake
              ${PROJECT_BINARY_DIR}/loadcombine-config-version.cmake
        DESTINATION ${package_dir})
