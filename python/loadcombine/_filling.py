"""Loading a model into tensors that exist."""

import sys
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from loadcombine import _native
from loadcombine._adapters.paddle_targets import PaddleLayer, PaddleTensors
from loadcombine._adapters.targets import StoredModel, Target, Targets, gpu_of, gpus_of, refusal
from loadcombine._adapters.torch_targets import TorchModule, TorchTensors
from loadcombine._devices import DeviceLike
from loadcombine._errors import error_of, warn_each
from loadcombine._hashes import HashCheck
from loadcombine._options import Limits, Mode, Options, Settings, Shard, Verify, selection_of
from loadcombine._ranks import ranks_of
from loadcombine._ranks.alone import Request
from loadcombine._raw import RAW_TYPES, RawTensor
from loadcombine._report import Report
from loadcombine._sources import Opening, Path, Program, Source, opened
from loadcombine._values import to_bytes


@dataclass(frozen=True)
class Filled:
    """What `load_into` did.

    Attributes:
        missing: The target's names that nothing filled, in their order.
        unexpected: The model's names that the target lacks, in file order.
        uninitialized: The meta and lazy tensors that still have no memory. They are the missing
            ones, and a PyTorch module's buffers that no checkpoint holds.
        report: How the model was read.
    """

    missing: list[str]
    unexpected: list[str]
    uninitialized: list[str]
    report: Report


def _split(target: Any, ignore_loaders: bool) -> list[Targets]:
    """The target's tensors, by framework. One that is not imported can have made none."""
    torch, paddle = sys.modules.get("torch"), sys.modules.get("paddle")
    if torch and isinstance(target, torch.nn.Module):
        return [TorchModule(target, ignore_loaders)]
    if paddle and isinstance(target, paddle.nn.Layer):
        return [PaddleLayer(target, ignore_loaders)]
    if not isinstance(target, Mapping):
        kind = type(target).__name__
        raise TypeError(f"expected a dict of tensors, a torch Module or a paddle Layer, not {kind}")

    groups: dict[type[Targets], dict[str, Any]] = {}
    for name, value in target.items():
        group = Targets
        if isinstance(value, RawTensor):
            value = value.data
        if torch and isinstance(value, torch.Tensor):
            group = TorchTensors
        elif paddle and isinstance(value, paddle.Tensor):
            group = PaddleTensors
        groups.setdefault(group, {})[name] = value
    return [group(values) for group, values in groups.items()]


def _raw_types_of(target: Any, stored: StoredModel) -> dict[str, str]:
    """Those of its RawTensors. Their shapes are checked here, since the load sees only bytes."""
    values = target.items() if isinstance(target, Mapping) else ()
    raw = {name: value for name, value in values if isinstance(value, RawTensor)}
    for name, value in raw.items():
        record = stored.records.get(name)
        if record and record.dtype == value.dtype and [*record.element_shape] != [*value.shape]:
            shapes = f"{[*record.element_shape]}, but the target's is {[*value.shape]}"
            raise error_of("mismatched", f"{name!r}: its shape is {shapes}", "INVALID_ARGUMENT")
    return {name: value.dtype for name, value in raw.items()}


class _NativeTargets:
    """Keeps alive all that the native list borrows."""

    def __init__(self, targets: Mapping[str, Target], raw_types: Mapping[str, str]) -> None:
        """`raw_types` has those of the targets that are the bytes of a RawTensor."""
        self._targets = targets
        self._devices: dict[int | None, _native.Device] = {
            gpu: _native.Device("cuda", gpu, None, None) for gpu in gpus_of(targets)
        }
        self.list = _native.TargetList()
        for name, (dtype, shape, strides, address, gpu, _) in targets.items():
            raw_type = raw_types.get(name, "")
            if dtype in RAW_TYPES:
                dtype, raw_type = "uint8", RAW_TYPES[dtype]
            try:
                device = self._devices.get(gpu)
                self.list.add(
                    to_bytes(name), dtype, shape, strides, address, device, to_bytes(raw_type)
                )
            except TypeError as error:
                raise refusal(name, error) from None


def load_into(
    target: Any,
    path: Source,
    *,
    strict: bool = True,
    rename: Path | None = None,
    keep_heads: bool | None = None,
    shard: Shard | None = None,
    only: str | Iterable[str] | None = None,
    device: DeviceLike | None = None,
    ignore_loaders: bool = False,
    mode: Mode = "auto",
    program: Program = None,
    entry: str | None = None,
    layer_names: bool | None = None,
    verify: Verify = True,
    threads: int = 0,
    progress: Callable[[int, int | None], object] | None = None,
    limits: Limits | None = None,
    storage_options: Mapping[str, Any] | None = None,
    use_io_uring: bool = True,
    group: Any = None,
) -> Filled:
    """Reads a model straight into the target's tensors. Arguments not listed are those of `load`.

    Floating values are rounded to each tensor's dtype, and any other cast must keep every value.
    Tied tensors need only one of their names in the model. Nothing else may use the tensors
    meanwhile.

    Every header, name, shape and dtype is checked first, and a failure there changes nothing. After
    a later one, such as a failed read, checksum or hash, or Ctrl-C, the tensors that were to be
    filled may hold anything. Meta and lazy ones get their memory only on success.

    Args:
        target: A torch Module, a paddle Layer, or a mapping from names to writable arrays or
            tensors of NumPy, PyTorch, Paddle or any library with DLPack, on the CPU or on GPUs.
        strict: Whether a missing or an unexpected name is an error.
        rename: A preset's name, "auto" for the preset of the model's config, or a file of rules.
            `only` and `shard` go by the new names and shapes.
        keep_heads: Keeps or drops the pre-training heads, whatever the rules say.
        device: The CPU or a GPU, named as for `load`, for the tensors that have no memory yet. By
            default that is the CPU for a meta tensor, its own device for a lazy one, and the
            current one in Paddle.
        ignore_loaders: Fill a module or a layer that has loading code or load pre-hooks of its own,
            without running them. Most only rename or drop the keys of old checkpoints.
        mode: "map" reads as "auto" does.
        layer_names: By default true for a module or a layer. A Paddle parameter that the model
            lacks by that name is also looked for by its own, such as "linear_0.w_0".

    Raises:
        loadcombine.Error: As for `load`. Its kind is "mismatched" if the model does not fit.
        TypeError, ValueError: A tensor or a module cannot be filled in place. The message names it.
    """
    with ranks_of(group) as ranks:
        if keep_heads is not None and rename is None:
            raise ValueError("keep_heads goes with rename")
        if device is not None:
            gpu_of(device, "numpy")  # A mistake shows even if every tensor has memory.
        settings = Settings(mode=mode, verify=verify, threads=threads, use_io_uring=use_io_uring)
        options = Options(settings)
        selection = selection_of(only, shard)
        parts = _split(target, ignore_loaders)
        if layer_names is None:
            layer_names = any(part.has_layer_names for part in parts)
        framework = "paddle" if any(part.framework == "paddle" for part in parts) else "numpy"

        def mark_written(missing: list[str]) -> None:
            for part in parts:
                part.mark_written(set(missing))

        opening = Opening(program, entry, layer_names, limits, storage_options, framework)
        opening = ranks.opening(opening.for_reading(strict and shard is None))
        hashes = HashCheck(settings)
        with opened(path, opening, checker=hashes.checker) as model, hashes:
            if rename is not None:
                known = len(model.warnings)
                is_whole = len(parts) == 1 and shard is None
                wanted = parts[0].describe() if is_whole else None
                wanted = ranks.targets_for_renaming((rename, keep_heads), wanted)
                model = model.renamed(rename, keep_heads, wanted)
                warn_each(model.warnings[known:], stacklevel=2)

            stored = StoredModel(model, selection)
            located: dict[str, Target] = {}
            for part in parts:
                located |= part.locate(stored, device)
            if len(parts) > 1:
                located = {name: located[name] for name in target}
            targets = _NativeTargets(located, _raw_types_of(target, stored))
            shared = ranks.share(
                model, Request(options, selection, hashes, targets.list, bool(strict))
            )
            watch = ranks.watching(progress)
            missing, unexpected, fields, total = shared.load_into(
                targets.list, bool(strict), options.native, selection, watch, mark_written
            )
            ranks.finish_reading()
        report = ranks.confirm(replace(Report(*fields), hashes=hashes.files))

        if progress is not None:
            progress(total, total)
        uninitialized = [name for part in parts for name in part.finish(missing, unexpected)]
        return Filled(missing, unexpected, uninitialized, report)
