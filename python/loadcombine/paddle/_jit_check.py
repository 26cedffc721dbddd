"""Checks shapes for jit.load of a .pdmodel, the one route that hides them from the native hooks."""

import functools
import sys
from typing import Any

_MODULE = "paddle.jit.translated_layer"
_FUNCTION = "_construct_params_and_buffers"
_original: Any = None


def _check(loaded: dict[str, Any], programs: dict[str, Any], folder: str) -> None:
    for holder in programs.values():
        program = holder.infer_program
        for block in map(program.block, range(program.num_blocks())):
            for variable in block.all_vars():
                tensor = loaded.get(variable.name())
                if tensor is None or not tensor.is_dense():
                    continue
                found, wanted = list(tensor.shape), list(variable.shape())
                if wanted and min(wanted) >= 0 and found != wanted:
                    name = holder._suffix_varname_dict.get(variable.name(), variable.name())
                    raise ValueError(
                        f"loadcombine: {folder}: {name!r} has shape {found} where {wanted} is "
                        "expected; the parameters may belong to another model"
                    )


def install() -> None:
    global _original
    module = sys.modules.get(_MODULE)
    if _original is not None or not hasattr(module, _FUNCTION):
        return
    original = _original = getattr(module, _FUNCTION)

    @functools.wraps(original)
    def checked(model_path: str, programs: dict[str, Any], *rest: Any, **named: Any) -> Any:
        loaded = original(model_path, programs, *rest, **named)
        _check(loaded, programs, model_path)
        return loaded

    setattr(module, _FUNCTION, checked)


def remove() -> None:
    global _original
    if _original is not None:
        setattr(sys.modules[_MODULE], _FUNCTION, _original)
        _original = None
