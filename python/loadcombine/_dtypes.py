"""Dtypes, as each framework spells them."""

from typing import Any

import numpy as np

_PADDLE_2_NAMES = {"fp16": "float16", "bf16": "bfloat16", "fp32": "float32", "fp64": "float64"}


def dtype_name(dtype: Any) -> str:
    """Our name for a dtype of NumPy, PyTorch or Paddle. A string is returned as it is."""
    if isinstance(dtype, str):
        return dtype
    if type(dtype).__module__.partition(".")[0] in ("torch", "paddle"):
        name = str(dtype).rpartition(".")[2].lower()
        return _PADDLE_2_NAMES.get(name, name)
    return str(np.dtype(dtype).name)
