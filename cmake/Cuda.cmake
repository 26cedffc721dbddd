# Finds the CUDA toolkit, and sets LOADCOMBINE_HAS_CUDA. Only nvcc and the headers are used: the
# driver is opened at run time, so nothing that is built here depends on a CUDA library.
set(LOADCOMBINE_CUDA AUTO CACHE STRING "Build the CUDA context: ON, OFF, or AUTO if nvcc is found")
set(LOADCOMBINE_HAS_CUDA OFF)
if(NOT LOADCOMBINE_CUDA)
  return()
endif()

find_program(LOADCOMBINE_NVCC nvcc HINTS ENV CUDA_HOME ENV CUDA_PATH PATHS /usr/local/cuda
             PATH_SUFFIXES bin)
if(LOADCOMBINE_NVCC)
  file(REAL_PATH ${LOADCOMBINE_NVCC} nvcc)
  cmake_path(GET nvcc PARENT_PATH cuda_bin)
  find_program(LOADCOMBINE_BIN2C bin2c HINTS ${cuda_bin})
  find_path(LOADCOMBINE_CUDA_INCLUDE_DIR cuda.h
            HINTS ${cuda_bin}/../include ${cuda_bin}/../targets/${CMAKE_SYSTEM_PROCESSOR}-linux/include)
endif()
if(LOADCOMBINE_NVCC AND LOADCOMBINE_BIN2C AND LOADCOMBINE_CUDA_INCLUDE_DIR)
  set(LOADCOMBINE_HAS_CUDA ON)
elseif(NOT LOADCOMBINE_CUDA STREQUAL AUTO)
  message(FATAL_ERROR "LOADCOMBINE_CUDA is on, but nvcc, bin2c or cuda.h was not found")
endif()
message(STATUS "The CUDA context: ${LOADCOMBINE_HAS_CUDA}")

# Compiles a .cu file for every GPU that nvcc knows, into a header <name>_image.h that `target` can
# include. The header defines the array kKernelImage.
function(loadcombine_embed_kernel target source)
  cmake_path(GET source STEM name)
  add_custom_command(OUTPUT ${name}_image.h
    COMMAND ${LOADCOMBINE_NVCC} --fatbin --no-compress -arch=all-major -I${PROJECT_SOURCE_DIR}
            -MD -MF ${name}.d -MT ${CMAKE_CURRENT_BINARY_DIR}/${name}_image.h
            -o ${name}.fatbin ${CMAKE_CURRENT_SOURCE_DIR}/${source}
    COMMAND ${LOADCOMBINE_BIN2C} --name kKernelImage --const --static --type longlong
            ${name}.fatbin > ${name}_image.h
    DEPENDS ${source} DEPFILE ${name}.d)
  target_sources(${target} PRIVATE ${name}_image.h)
  target_include_directories(${target} SYSTEM PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
endfunction()
