# What every target needs on Windows.
if(NOT MINGW OR NOT CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  message(FATAL_ERROR "On Windows, loadcombine is built with mingw-w64's GCC. Programs from other "
                      "compilers can use the C interface of that build.")
endif()

# For Windows 10, version 1803. scripts/lib/setup.sh reads these too, so keep them on one line.
add_compile_definitions(
  _WIN32_WINNT=0x0A00 NTDDI_VERSION=0x0A000005 NOGDI NOMINMAX= WIN32_LEAN_AND_MEAN)

# GCC aligns the stack to only 16 bytes here, yet spills AVX registers with instructions that need
# 32 or 64. The assembler turns those into their unaligned forms.
add_compile_options(-Wa,-muse-unaligned-vector-move)
# A unity build has more sections than an ordinary object file can hold.
add_compile_options(-Wa,-mbig-obj)

# Nothing of the compiler's has to be installed beside a program or a DLL.
add_link_options(-static)
