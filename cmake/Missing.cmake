# Stops the configuration if it is given any keys of packages.txt. The message names them all, with
# a command that installs everything that this build can use.
function(loadcombine_stop_if_missing)
  if(NOT ARGN)
    return()
  endif()

  set(LOADCOMBINE_BUILD_PYTHON "${SKBUILD}")
  set(names ${ARGN})
  set(debian "")
  file(STRINGS ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/packages.txt rows REGEX "^[^#]")
  foreach(row IN LISTS rows)
    string(REGEX MATCH "^([^ ]+) +([^ ]+) +([^ ]+) +(.+)$" row "${row}")
    set(is_built LOADCOMBINE_BUILD_${CMAKE_MATCH_2})
    if(DEFINED ${is_built} AND NOT ${is_built})
      continue()
    endif()
    if(CMAKE_MATCH_1 IN_LIST ARGN)
      list(REMOVE_ITEM names ${CMAKE_MATCH_1})
      list(APPEND names "${CMAKE_MATCH_4}")
    endif()
    string(REPLACE "," " " debian "${debian},${CMAKE_MATCH_3}")
  endforeach()

  set(script "scripts/build all")
  if(SKBUILD)
    set(script scripts/wheel)
  endif()

  # CMake wraps a line unless it is indented.
  list(JOIN names ", " names)
  message(FATAL_ERROR
    "loadcombine cannot be built without these, which were not found:\n"
    "  ${names}\n"
    "On Debian or Ubuntu, this installs all that it needs:\n"
    "  sudo apt-get install${debian}\n"
    "Anywhere else, or without root, this builds a checkout with conda-forge's packages:\n"
    "  micromamba create -f environment.yml && micromamba run -n loadcombine ${script}\n")
endfunction()

# For before project(), whose own error for an absent compiler says nothing of the libraries.
function(loadcombine_require_compiler)
  if(CMAKE_CXX_COMPILER OR CMAKE_TOOLCHAIN_FILE OR DEFINED ENV{CXX} OR NOT CMAKE_HOST_UNIX)
    return()
  endif()
  find_program(loadcombine_compiler NAMES c++ g++ clang++ CC icpx NO_CACHE)
  if(NOT loadcombine_compiler)
    loadcombine_stop_if_missing(compiler)
  endif()
endfunction()
