"""Declares the program's variables on the two routes that hide them from the native hooks."""

import ctypes
import functools
import inspect
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

Function = Callable[..., Any]
Arguments = Mapping[str, Any]
# Each variable's name in the file, and its shape if the program declares one.
Variables = Iterator[tuple[str, Sequence[int] | None]]

_DENSE_TENSOR = 7  # In Paddle's VarType, whose name for it differs between versions.

_replaced: list[tuple[object, str, Function]] = []


def _of_jit_load(arguments: Arguments) -> Variables:
    """jit.load of a .pdmodel renames the variables, and runs the operator with no program."""
    holder = arguments["program_holder"]
    program, stored_names = holder.infer_program, holder._suffix_varname_dict
    for block in map(program.block, range(program.num_blocks())):
        for variable in block.all_vars():
            if variable.persistable() and variable.name() in stored_names:
                shape = variable.shape() if int(variable.type()) == _DENSE_TENSOR else None
                # A variable that was declared with no shape cannot be told from a scalar.
                yield stored_names[variable.name()], shape or None


def _of_load_vars(arguments: Arguments) -> Variables:
    """The tensors that load_vars fills may still have the shapes of an earlier model."""
    for variable in arguments.get("vars") or []:
        yield variable.name, variable.shape


def _declaring_first(
    original: Function, variables_of: Callable[[Arguments], Variables], plugin: ctypes.CDLL
) -> Function:
    signature = inspect.signature(original)

    @functools.wraps(original)
    def declared(*arguments: Any, **named: Any) -> Any:
        try:
            for name, shape in variables_of(signature.bind(*arguments, **named).arguments):
                sizes = None if shape is None else (ctypes.c_int64 * len(shape))(*shape)
                rank = -1 if shape is None else len(shape)
                plugin.loadcombine_paddle_declare(name.encode(), sizes, rank)
            return original(*arguments, **named)
        finally:
            plugin.loadcombine_paddle_declare(None, None, 0)

    return declared


_LOADERS = [
    ("paddle.jit.translated_layer", "_load_persistable_vars", _of_jit_load),
    ("paddle.jit.translated_layer", "_load_persistable_vars_by_program", _of_jit_load),
    ("paddle.static.pir_io", "load_vars_pir", _of_load_vars),
    ("paddle.static.io", "load_vars_pir", _of_load_vars),
]


def install(plugin: ctypes.CDLL) -> None:
    remove()
    for module_name, name, variables_of in _LOADERS:
        module = sys.modules.get(module_name)
        if original := getattr(module, name, None):
            setattr(module, name, _declaring_first(original, variables_of, plugin))
            _replaced.append((module, name, original))


def remove() -> None:
    while _replaced:
        setattr(*_replaced.pop())
