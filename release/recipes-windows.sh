# What differs from release/recipes.sh on Windows.

flags+=("-Wa,-muse-unaligned-vector-move") # See cmake/Windows.cmake.

# libarchive ships a configuration for mingw-w64, which saves its hundreds of trial compilations.
build_libarchive() {
  grep -vE 'CRYPTO|BCRYPT|WINVER|_WIN32_WINNT|PTHREAD|READDIR_R' \
    "$source/contrib/android/config/windows_host.h" >config.h
  compile -D{HAVE_CONFIG_H,__LIBARCHIVE_CONFIG_H_INCLUDED,LIBARCHIVE_STATIC,HAVE_ZLIB_H} -I. -I"$prefix/include" -- \
    "$source"/libarchive/archive_{acl,check_magic,cryptor,hmac,options,ppmd8,random,rb,util,virtual,windows}.c \
    "$source"/libarchive/archive_{entry{,_sparse,_xattr},string{,_sprintf}}.c \
    "$source"/libarchive/archive_read{,_add_passphrase,_set_options,_support_format_{tar,zip}}.c
  archive archive
  cp "$source"/libarchive/archive{,_entry}.h "$prefix/include"
  sed -i '1i #define LIBARCHIVE_STATIC' "$prefix"/include/archive{,_entry}.h
}
