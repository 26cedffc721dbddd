"""Two ways to give ONNX Runtime the tensors of a combined file."""

from loadcombine._adapters.onnxruntime import add_initializers, library_path, register_op

__all__ = ["add_initializers", "library_path", "register_op"]
