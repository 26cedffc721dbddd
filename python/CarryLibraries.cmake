# Installs _native with copies of the system's shared libraries that it links.

# The shared libarchive would bring libxml2 and 30 MB of ICU for formats that are not read. From the
# static one only tar and zip are taken.
pkg_check_modules(archive QUIET libarchive)
find_library(LIBARCHIVE_STATIC libarchive.a HINTS ${archive_LIBRARY_DIRS})
set(archive_needs "")
list(REMOVE_ITEM archive_STATIC_LIBRARIES archive acl lz4 xml2)
foreach(name IN LISTS archive_STATIC_LIBRARIES)
  find_library(LIBARCHIVE_NEEDS_${name} ${name} HINTS ${archive_LIBRARY_DIRS})
  list(APPEND archive_needs ${LIBARCHIVE_NEEDS_${name}})
endforeach()
if(LIBARCHIVE_STATIC AND archive_needs AND NOT archive_needs MATCHES NOTFOUND)
  set_target_properties(LibArchive::LibArchive PROPERTIES
    IMPORTED_LOCATION ${LIBARCHIVE_STATIC} INTERFACE_LINK_LIBRARIES "${archive_needs}")
endif()

# The wheel carries every library but the C and C++ runtimes. Unlike RUNPATH, the older RPATH also
# serves those libraries' own dependencies.
set_target_properties(_native PROPERTIES INSTALL_RPATH $ORIGIN/lib)
set_target_properties(loadcombine_c PROPERTIES INSTALL_RPATH $ORIGIN)
foreach(target _native loadcombine_c)
  target_link_options(${target} PRIVATE LINKER:--disable-new-dtags)
  # The search for what to carry misses the folder that conda's compiler adds by itself.
  set_target_properties(${target} PROPERTIES BUILD_RPATH "${archive_LIBRARY_DIRS}")
endforeach()
install(TARGETS _native RUNTIME_DEPENDENCY_SET carried LIBRARY DESTINATION .)
install(RUNTIME_DEPENDENCY_SET carried DESTINATION lib
  PRE_EXCLUDE_REGEXES "^ld-linux" "^lib(c|m|dl|rt|pthread|gcc_s|stdc\\+\\+)\\.so")

# A wheel stores a symbolic link as a second copy, so only the name that is linked to stays.
install(CODE [[
  file(GLOB libraries "$ENV{DESTDIR}${CMAKE_INSTALL_PREFIX}/lib/*")
  foreach(library IN LISTS libraries)
    if(IS_SYMLINK "${library}")
      file(REAL_PATH "${library}" real)
      file(RENAME "${real}" "${library}")
    endif()
  endforeach()
]])
