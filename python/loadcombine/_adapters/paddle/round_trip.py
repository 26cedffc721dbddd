"""Spares load_vars_pir the copy of each loaded tensor into NumPy and back into itself.

That function ends with `set_var(name, np.array(tensor))` for each variable. This changes no value,
takes longer than the load, and turns the pages of a mapped file into private copies.
"""

import sys
from collections.abc import Callable
from contextlib import suppress
from types import FunctionType, SimpleNamespace
from typing import Any

# The versions of Paddle whose function is known to use `np` and `set_var` for nothing else.
_VERSIONS = ("3.3.1",)
# The usual dtypes, which come back from NumPy as they were. Others, such as float8, do not.
_UNCHANGED = {"FP16", "BF16", "FP32", "FP64", "INT8", "INT32", "INT64", "UINT8", "BOOL"}


def _without_round_trip(function: FunctionType) -> FunctionType:
    numpy, set_var = function.__globals__["np"], function.__globals__["set_var"]
    if set_var.__globals__ is not function.__globals__:  # Someone else's patch expects its calls.
        return function

    def array_if_needed(tensor: Any) -> Any:
        return None if tensor._dtype().name in _UNCHANGED else numpy.array(tensor)

    def set_if_needed(name: str, array: Any) -> None:
        if array is not None:
            set_var(name, array)

    replaced = {"np": SimpleNamespace(array=array_if_needed), "set_var": set_if_needed}
    copy = FunctionType(
        function.__code__, function.__globals__ | replaced, None, function.__defaults__
    )
    copy.__qualname__ = function.__qualname__  # The error for wrong arguments quotes it.
    return copy


def removed_from(function: Callable[..., Any]) -> Callable[..., Any]:
    """A stand-in for one call of load_vars_pir. Any other function is returned as it is."""
    with suppress(Exception):
        if (
            isinstance(function, FunctionType)
            and function.__qualname__ == "load_vars_pir"
            and sys.modules["paddle"].__version__ in _VERSIONS
        ):
            return _without_round_trip(function)
    return function
