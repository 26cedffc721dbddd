# Each component is a target. A project that asks only for `c` needs no other package, and no C++.
if(NOT loadcombine_FIND_COMPONENTS STREQUAL "c")
  include(${CMAKE_CURRENT_LIST_DIR}/Dependencies.cmake)
endif()
include(${CMAKE_CURRENT_LIST_DIR}/loadcombine-targets.cmake)

foreach(loadcombine_part IN LISTS loadcombine_FIND_COMPONENTS)
  if(TARGET loadcombine::${loadcombine_part})
    set(loadcombine_${loadcombine_part}_FOUND TRUE)
  elseif(loadcombine_FIND_REQUIRED_${loadcombine_part})
    set(loadcombine_FOUND FALSE)
    set(loadcombine_NOT_FOUND_MESSAGE "It was installed without loadcombine::${loadcombine_part}.")
  endif()
endforeach()
