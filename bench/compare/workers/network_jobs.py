"""loadcombine and the limits on a store. The model is a URL, or a path on a mount."""

import json
import os
import sys
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

import loadcombine
from compare.workers import digest_of, serve, serve_loads, serve_streams, warm_up
from compare.workers.parallel_reads import read_file, request_ranges

STORAGE_OPTIONS = json.loads(os.environ.get("STORAGE_OPTIONS", "null"))


def load(location: str) -> list[Any]:
    return [*loadcombine.load(location, storage_options=STORAGE_OPTIONS).values()]


def look_up(location: str) -> list[Any]:
    with loadcombine.open(location, storage_options=STORAGE_OPTIONS) as reader:
        return [reader[name] for name in reader]


def stream(location: str) -> Iterator[Any]:
    # Half of the model's size is allowed, and the loop's own tensor needs room beside the buffer.
    buffer = int(os.environ["MODEL_BYTES"]) // 5
    pairs = loadcombine.stream(location, buffer=buffer, storage_options=STORAGE_OPTIONS)
    return (tensor for _, tensor in pairs)


def plain_url(location: str) -> str:
    """For S3 it is signed beforehand, so that the limit has no client's work to do."""
    if not location.startswith("s3://"):
        return location
    import s3fs

    options = STORAGE_OPTIONS | {"config_kwargs": {"signature_version": "s3v4"}}
    return str(s3fs.S3FileSystem(**options).url(location))


def digest_of_safetensors(file: memoryview) -> int:
    end = 8 + int.from_bytes(file[:8], "little")
    header = json.loads(bytes(file[8:end]))
    header.pop("__metadata__", None)
    payloads = np.frombuffer(file[end:], np.uint8)
    return digest_of(payloads[slice(*entry["data_offsets"])] for entry in header.values())


def limit(job: str, location: str) -> Callable[[], memoryview]:
    depth = int(os.environ["DEPTH"])
    if job == "ranges":
        return partial(request_ranges, plain_url(location), depth)
    return partial(read_file, location, depth, os.environ["DIRECT"] == "1")


def main() -> None:
    job, location, count = sys.argv[1:]
    if job in ("ranges", "reads"):
        warm_up(partial(limit, job))
        serve(partial(limit, job, location), digest_of_safetensors)
        return

    warm_up(lambda tiny: partial(load, tiny))
    if job == "stream":
        serve_streams(partial(stream, location))
    else:
        serve_loads(partial({"load": load, "look_up": look_up}[job], location), int(count))


if __name__ == "__main__":
    main()
