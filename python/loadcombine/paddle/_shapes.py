"""Supplies the program's shapes on the two routes that hide them from the native hooks."""

import ctypes
import functools
import inspect
import sys
from collections.abc import Callable
from typing import Any

Function = Callable[..., Any]

_replaced: list[tuple[object, str, Function]] = []


def _checking_after(original: Function, plugin: ctypes.CDLL) -> Function:
    """jit.load of a .pdmodel runs the operator with no program, so its result is checked."""

    def checked(model_path: str, programs: dict[str, Any], *rest: Any, **named: Any) -> Any:
        loaded = original(model_path, programs, *rest, **named)
        for holder in programs.values():
            program = holder.infer_program
            blocks = map(program.block, range(program.num_blocks()))
            for variable in (v for block in blocks for v in block.all_vars()):
                tensor = loaded.get(variable.name())
                name = holder._suffix_varname_dict.get(variable.name(), variable.name())
                if tensor is None or not tensor.is_dense():
                    continue
                found, wanted = list(tensor.shape), list(variable.shape())
                is_known = wanted and min(wanted) >= 0
                if is_known and found != wanted and plugin.loadcombine_paddle_checks(name.encode()):
                    raise ValueError(
                        f"loadcombine: {model_path}: {name!r} has shape {found} where {wanted} is "
                        "expected; the parameters may belong to another model"
                    )
        return loaded

    return checked


def _declaring_first(original: Function, plugin: ctypes.CDLL) -> Function:
    """The tensors that load_vars fills may still have the shapes of an earlier model."""
    signature = inspect.signature(original)

    def declared(*arguments: Any, **named: Any) -> Any:
        try:
            for variable in signature.bind(*arguments, **named).arguments.get("vars") or []:
                shape = (ctypes.c_int64 * len(variable.shape))(*variable.shape)
                plugin.loadcombine_paddle_declare(variable.name.encode(), shape, len(shape))
            return original(*arguments, **named)
        finally:
            plugin.loadcombine_paddle_declare(None, None, 0)

    return declared


_WRAPPERS = [
    ("paddle.jit.translated_layer", "_construct_params_and_buffers", _checking_after),
    ("paddle.static.pir_io", "load_vars_pir", _declaring_first),
    ("paddle.static.io", "load_vars_pir", _declaring_first),
]


def install(plugin: ctypes.CDLL) -> None:
    remove()
    for module_name, name, wrap in _WRAPPERS:
        module = sys.modules.get(module_name)
        if original := getattr(module, name, None):
            setattr(module, name, functools.wraps(original)(wrap(original, plugin)))
            _replaced.append((module, name, original))


def remove() -> None:
    while _replaced:
        setattr(*_replaced.pop())
