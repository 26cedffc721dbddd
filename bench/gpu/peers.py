"""Times the installed peers on the benchmark's tensors: MODEL, with `inspect --json` on stdin.

Prints rows for the table of gpu_bench. Only the standard library is required.
"""

import importlib.util
import json
import statistics
import struct
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

ROUNDS = 3


def write_safetensors(model: Path, entries: list[dict[str, Any]], path: Path) -> None:
    header, end = {}, 0
    for number, entry in enumerate(entries):
        span = [end, end := end + entry["bytes"]]
        header[f"t{number}"] = {"dtype": "F32", "shape": entry["shape"], "data_offsets": span}
    text = json.dumps(header).encode()
    text += b" " * (-(8 + len(text)) % 512)
    with model.open("rb") as source, path.open("wb") as out:
        out.write(struct.pack("<Q", len(text)) + text)
        for entry in entries:
            source.seek(entry["offset"])
            out.write(source.read(entry["bytes"]))


def by_safetensors(path: Path) -> object:
    from safetensors.torch import load_file

    return load_file(path, device="cuda:0")


def by_fastsafetensors(path: Path) -> object:
    from fastsafetensors import fastsafe_open

    with fastsafe_open(filenames=[str(path)], nogds=True, device="cuda:0") as file:
        return [file.get_tensor(key).shape for key in file.keys()]  # noqa: SIM118


PEERS: dict[str, Callable[[Path], object]] = {
    "safetensors": by_safetensors,
    "fastsafetensors": by_fastsafetensors,
}


def seconds_for(load: Callable[[Path], object], path: Path) -> float:
    import torch

    torch.cuda.empty_cache()  # Our rows pay for their device memory too.
    start = time.perf_counter()
    _kept = load(path)
    torch.cuda.synchronize()
    return time.perf_counter() - start


def main() -> None:
    model, index = Path(sys.argv[1]), json.load(sys.stdin)
    installed = [name for name in PEERS if all(map(importlib.util.find_spec, (name, "torch")))]
    if not installed:
        print("| no peer is installed | | | | |")
        return
    path = model.with_suffix(".safetensors")
    write_safetensors(model, index["entries"], path)
    for name in installed:
        times = [seconds_for(PEERS[name], path) for _ in range(1 + ROUNDS)][1:]
        rates = sorted(index["bytes"] / seconds / 1e9 for seconds in times)
        cell = f"{statistics.median(rates):.1f} ({rates[0]:.1f} to {rates[-1]:.1f})"
        print(f"| {name} | {cell} | | | |", flush=True)


if __name__ == "__main__":
    main()
