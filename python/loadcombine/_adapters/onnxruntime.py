"""Shared initializers and the LoadCombine op for ONNX Runtime."""

import os
import weakref
from collections.abc import Mapping
from typing import Any

import numpy as np

from loadcombine import _platform
from loadcombine._errors import Error, error_of
from loadcombine._files import PACKAGE
from loadcombine._loading import load
from loadcombine._sources import Path

# ONNX's numbers for the types that NumPy lacks.
_ONNX_TYPES = {"bfloat16": 16, "float8_e4m3fn": 17, "float8_e5m2": 19}


def library_path() -> str:
    """The custom-op library, for hosts in any language.

    Raises:
        loadcombine.Error: The package was built without it.
    """
    path = PACKAGE / "lib" / _platform.library_name("loadcombine_onnxruntime")
    if not path.exists():
        raise error_of(
            "unsupported",
            "this loadcombine was built without ONNX Runtime's headers; reinstall it with "
            "`pip install -C cmake.define.ONNXRUNTIME_INCLUDE_DIR=...`",
        )
    return str(path)


def register_op(options: Any, root: Path) -> None:
    """Lets sessions made with `options` run the LoadCombine op, on files under `root` only.

    Raises:
        NotADirectoryError: `root` is not a folder.
        loadcombine.Error: The package was built without the op.
    """
    if not os.path.isdir(root):
        raise NotADirectoryError(f"the root {os.fspath(root)!r} is not a folder")
    options.add_session_config_entry("loadcombine.root", os.fspath(root))
    options.register_custom_ops_library(library_path())


def _ort_value(array: Any) -> Any:
    from onnxruntime import OrtValue

    array = np.asarray(array, order="C")
    if array.dtype.name in _ONNX_TYPES:
        return OrtValue.ortvalue_from_numpy_with_onnx_type(array, _ONNX_TYPES[array.dtype.name])
    return OrtValue.ortvalue_from_numpy(array)


def add_initializers(options: Any, model: Any, **load_options: Any) -> None:
    """Supplies a model's tensors as initializers that all sessions made with `options` share.

    The ONNX model must declare each tensor as an initializer of the same name, type and shape, with
    external data; the file that it names need not exist. The tensors live as long as `options`,
    which each session keeps alive.

    Args:
        options: An `onnxruntime.SessionOptions`.
        model: What `loadcombine.load` takes, or what it returned, perhaps renamed or filtered.
        load_options: Passed on to `loadcombine.load`. Not allowed if the model is loaded already.

    Raises:
        loadcombine.Error: The model cannot be loaded, or nothing names its tensors.
    """
    if isinstance(model, Mapping) and load_options:
        raise TypeError(f"the model is loaded already, so {min(load_options)}= would do nothing")
    loaded = model if isinstance(model, Mapping) else load(model, **load_options)
    if loaded is not model and "0" in loaded:
        raise Error("initializers need names, and no program gives any; pass program=")
    values = {name: _ort_value(array) for name, array in loaded.items() if hasattr(array, "dtype")}
    # Graph optimisers read the first kind of initializer, and kernels the second. With the second
    # alone, a folded constant would be computed from the model's placeholder.
    options.add_external_initializers(list(values), list(values.values()))
    for name, value in values.items():
        options.add_initializer(name, value)
    weakref.finalize(options, values.clear)
