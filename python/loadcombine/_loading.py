"""Loading a model, or a part of it, in one call."""

from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

from loadcombine import _native
from loadcombine._adapters.tensors import Framework, to_numpy
from loadcombine._devices import CudaDevice
from loadcombine._errors import warn_each
from loadcombine._hashes import HashCheck
from loadcombine._nested_loading import Builder
from loadcombine._nested_nodes import Kind
from loadcombine._options import (
    Limits,
    Mode,
    Options,
    Settings,
    Shard,
    Verify,
    VocabMode,
    selection_of,
)
from loadcombine._ranks import ranks_of
from loadcombine._ranks.alone import Request
from loadcombine._report import Report
from loadcombine._sources import Opening, Path, Program, Source, open_nested, opened


def _structure_of(
    nodes: list[Any], pairs: list[Any], options: Options, framework: Framework, source: str
) -> Any:
    arrays = {node[1] for node in nodes if node[0] == Kind.ARRAY}
    values = [
        to_numpy(value) if position in arrays else options.finish(record, value)
        for position, (record, value) in enumerate(pairs)
    ]
    builder = Builder(nodes, values, framework, source)
    structure = builder.build()
    warn_each(builder.warnings(), stacklevel=3)
    return structure


def load(
    path: Source,
    *,
    dtype: Any = None,
    keep_dtype: str | Iterable[str] = (),
    fp16: bool = False,
    device: str | CudaDevice = "cpu",
    mode: Mode = "auto",
    framework: Framework = "numpy",
    only: str | Iterable[str] | None = None,
    shard: Shard | None = None,
    program: Program = None,
    entry: str | None = None,
    layer_names: bool = False,
    vocab: VocabMode = "auto",
    verify: Verify = True,
    threads: int = 0,
    progress: Callable[[int, int | None], object] | None = None,
    report: Callable[[Report], object] | None = None,
    limits: Limits | None = None,
    storage_options: Mapping[str, Any] | None = None,
    use_io_uring: bool = True,
    use_reload_history: bool = True,
    map_lazily: bool = False,
    nested: bool = False,
    sums: Path | None = None,
    group: Any = None,
) -> dict[str, Any]:
    """Loads all that is asked for, or raises. Other threads run meanwhile, and Ctrl-C stops it.

    Any number of loads may run at once. A buffer or file that is passed must not change meanwhile.

    Args:
        path: The parameter file, the program, their prefix, a safetensors, PyTorch or .pdparams
            checkpoint, an ONNX or GGUF model, a folder or archive of them, or a NumPy file, as a
            path or an fsspec URL; a Hugging Face name such as "org/name", which is downloaded if it
            is not cached and huggingface_hub is installed; "-" for standard input; a bytes-like
            object; or a binary file object, which is read from its position to its end.
        dtype: Cast floating-point tensors to this floating type as they are read. It is a name such
            as "bfloat16", or a dtype of NumPy, PyTorch or Paddle. An overflow gives a warning.
        keep_dtype: Names or patterns of the tensors that are not cast. Each must match one.
        fp16: As `dtype="float16"`.
        device: "cpu", "cuda:N", or a `CudaDevice` with a stream and an allocator of your own. A GPU
            needs a framework other than NumPy. Vocabularies stay on the host.
        mode: "copy" reads through the page cache, "direct" around it, and "auto" chooses; with all
            three the tensors own their memory. "map" gives copy-on-write views of the file where it
            can, and the process can crash if the file is rewritten in place while they live.
        framework: What tensors come back as. "dlpack" gives objects that any `from_dlpack` takes.
        only: Names, or patterns with *, ? and [...], of the values to load. Each must match one.
        shard: Load only this rank's part of each tensor.
        program: The program that names the records, as a path or as bytes. By default one is
            looked for beside a path; False uses none.
        entry: Of a pickled checkpoint, read what lies under this key, such as "ema", or with "."
            all of it. By default that is its "state_dict", "model_state_dict" or "model", if any.
        layer_names: Name an exported model's tensors by its .pdiparams.info, where it has one.
        vocab: "nfd" normalises tokens as Paddle does, and "exact" keeps them as stored. "auto"
            does as an indexed file says, and otherwise as Paddle.
        verify: Verify what is copied against an indexed file's checksums or a zip's CRCs. "all"
            also verifies what is mapped or sliced, and hashes the model's files as they are read,
            to compare them with the hashes that `verify` finds. It warns if the weights have none.
        threads: At most this many; 0 chooses by the source and the CPUs that the process may use.
        progress: Called as `progress(done, total)` with bytes, about every 50 ms and at the end.
            For a stream, `total` is None until then. It runs on the calling thread, and what it
            raises ends the load.
        report: Called once, after the reading, with a `Report` of how that was done.
        limits: Changes to what a file may ask for, such as `{"memory": "8G", "records": 5000}`.
        storage_options: For fsspec, such as credentials.
        use_io_uring: False makes direct reads with threads alone.
        map_lazily: Leave a mapped file that is not cached to page faults, and do not read it in.
        use_reload_history: A load soon after large tensors were freed counts as a reload, and keeps
            huge pages even if they are slow to get. False neither reads nor adds to that history.
        nested: Give a PyTorch or Paddle checkpoint whole, as `torch.load` or `paddle.load` would,
            but run nothing. An object of a class that is not known is a `Placeholder`, with a
            warning. Patterns go by a tensor's path, such as "model.fc.weight". `entry` may choose
            a part, and `only` and `program` may not. Other formats load as without it.
        sums: As for `verify`. It implies `verify="all"`.
        group: A process group of torch.distributed or paddle.distributed, all of whose ranks make
            this call on the same model. Each reads a share of what several want, and gets the rest
            by the group's collectives. If one rank fails, the others raise its error.

    Returns:
        The values in file order, under their names or else under "0", "1" and so on. Tensors are
        writable and outlive the source. A vocabulary is a `dict[str, int]`, and a tensor of a type
        that the framework lacks may be a `RawTensor`. With `nested`, it is whatever was saved,
        which need not be a dict.

    Raises:
        loadcombine.Error: The model is missing, damaged, or not what its program describes.
        ImportError: A URL, a framework or a dtype needs a package that is not installed.
        MemoryError: It does not fit.
    """
    with ranks_of(group) as ranks:
        if sums is not None and not verify:
            raise ValueError("sums cannot go with verify=False")
        settings = Settings(
            dtype=dtype,
            keep_dtype=keep_dtype,
            fp16=fp16,
            device=device,
            mode=mode,
            framework=framework,
            vocab=vocab,
            verify=verify if sums is None else "all",
            threads=threads,
            use_io_uring=use_io_uring,
            use_reload_history=use_reload_history,
            map_lazily=map_lazily,
        )
        ranks.check_mode(mode)
        options = Options(settings)
        selection = selection_of(only, shard)
        prefetch = _native.prefetch_bytes_for(options.native, selection)
        opening = Opening(program, entry, layer_names, limits, storage_options, framework, prefetch)
        opening = ranks.opening(opening)
        hashes = HashCheck(settings, sums, keeps_structure=nested)
        request, watch = Request(options, selection, hashes), ranks.watching(progress)
        nodes = None
        if not nested:
            with opened(path, opening, checker=hashes.checker) as model, hashes:
                pairs, fields = ranks.share(model, request).load(options.native, selection, watch)
                ranks.finish_reading()
        else:
            with ExitStack() as cleanup:
                checkpoint = open_nested(path, opening, cleanup, hashes.checker)
                model = checkpoint.model
                warn_each(model.warnings, stacklevel=2)
                with hashes:
                    if checkpoint.has_tree:
                        shared = ranks.share_nested(checkpoint, request)
                        nodes, pairs, fields = shared.load(options.native, selection, watch)
                    else:
                        pairs, fields = ranks.share(model, request).load(
                            options.native, selection, watch
                        )
                    ranks.finish_reading()
        summary = ranks.confirm(replace(Report(*fields), hashes=hashes.files))
        if progress is not None:
            total = sum(record.nbytes for record, _ in pairs)
            progress(total, total)
        if report is not None:
            report(summary)

        if nodes is not None:
            structure: dict[str, Any] = _structure_of(
                nodes, pairs, options, framework, model.first_file
            )
            return structure

        # Each record is freed in turn, since Ctrl-C would have to wait for all of them at once.
        values = {}
        pairs.reverse()
        while pairs:
            record, value = pairs.pop()
            values[record.key] = options.finish(record, value)
        return values
