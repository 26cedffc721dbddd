# The contents of the wheel. pyproject.toml sends the install steps into the package's folder.
find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module
             ${SKBUILD_SABI_COMPONENT})
find_package(nanobind CONFIG REQUIRED)

# STABLE_ABI takes effect only where the wheel's tag asks for it.
nanobind_add_module(_native STABLE_ABI NOMINSIZE NB_SUPPRESS_WARNINGS
  native/command.cc native/comparing.cc
  native/converting.cc native/files.cc native/filling.cc native/interpreter.cc native/loading.cc
  native/module.cc native/nested.cc native/opening.cc native/remote.cc native/safetensors.cc
  native/saving.cc native/streaming.cc native/tagging.cc native/tokenizing.cc native/values.cc
  native/sharing.cc native/verifying.cc)
if(NOT WIN32)
  target_sources(_native PRIVATE native/thread_exit.cc native/zip_dates.cc)
  target_link_options(_native PRIVATE LINKER:--wrap=__gxx_personality_v0,--wrap=mktime)
endif()
set(nanobind_library nanobind-static)
if(TARGET nanobind-static-abi3)
  set(nanobind_library nanobind-static-abi3)
endif()
set_target_properties(${nanobind_library} PROPERTIES UNITY_BUILD OFF)
target_compile_options(${nanobind_library} PRIVATE -w) # Our warnings are for our code.
target_link_libraries(_native PRIVATE loadcombine::frontend loadcombine_cli)

if(CMAKE_CROSSCOMPILING OR WIN32) # As for a release, whose libraries are static.
  install(TARGETS _native LIBRARY DESTINATION .)
else()
  include(CarryLibraries.cmake)
endif()
include(launcher/Command.cmake)

# The Paddle plugin's sources, to be compiled against the user's Paddle.
install(DIRECTORY ../kernels/paddle DESTINATION src/kernels)
install(FILES ../kernels/c/handles.h DESTINATION src/kernels/c)
install(FILES ../kernels/include/loadcombine/loadcombine_c.h
              ../kernels/include/loadcombine/paddle_plugin.h DESTINATION include/loadcombine)
# All that a device plug-in for the command needs.
install(FILES ../core/include/loadcombine/loadcombine_device.h DESTINATION include/loadcombine)
