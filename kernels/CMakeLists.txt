loadcombine_add_library(kernels
  FOLDERS .
  PUBLIC loadcombine::serialize)

add_subdirectory(c)
add_subdirectory(onnxruntime)
# paddle/ is compiled on the user's machine, against the user's own Paddle.
