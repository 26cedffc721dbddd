# Stands in for CMake's FindPython, which must run the Python that it finds. A release is built for
# Pythons of other versions and systems, so release/build-wheels describes each one instead:
#
#   Python_VERSION, Python_INCLUDE_DIRS
#   RELEASE_PYTHON_LIBRARY    what a module links to, if anything
#   SKBUILD_SABI_COMPONENT    Development.SABIModule, for the stable ABI
set(Python_FOUND TRUE)
set(Python_INTERPRETER_ID Python)
add_executable(Python::Interpreter IMPORTED) # nanobind asks for it, but does not run it.

add_library(Python::Module INTERFACE IMPORTED)
target_include_directories(Python::Module INTERFACE ${Python_INCLUDE_DIRS})
target_link_libraries(Python::Module INTERFACE ${RELEASE_PYTHON_LIBRARY})
if("Development.SABIModule" IN_LIST Python_FIND_COMPONENTS)
  add_library(Python::SABIModule ALIAS Python::Module)
endif()
