"""One rank of the case `ranks`: FOLDER ROUNDS RANKS RANK MODEL...

Rank 0 runs the store, and writes FOLDER/rows.json. A time lasts until every rank has its tensors.
"""

import json
import sys
import time
import urllib.request
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import safetensors.torch
import torch.distributed as dist
from support.network.http_store import http_store

import loadcombine
from compare.ranks import GROUP
from compare.workers import digest_of

DELAYS = (0.002, 0.03)
RATE = 50e6  # Bytes a second, for each connection.


def contenders(url: str) -> dict[str, Callable[[], dict[str, Any]]]:
    def download() -> dict[str, Any]:
        with urllib.request.urlopen(url) as answer:
            return dict(safetensors.torch.load(answer.read()))

    return {
        GROUP: lambda: loadcombine.load(url, framework="torch", group=dist.group.WORLD),
        "loadcombine, each rank alone": lambda: loadcombine.load(url, framework="torch"),
        **({"safetensors, each rank downloads": download} if url.endswith(".safetensors") else {}),
    }


def rows_of(model: Path, delay: float, rounds: int) -> Iterator[dict[str, Any]]:
    with ExitStack() as stack:
        store, url = None, [""]
        if dist.get_rank() == 0:
            store = stack.enter_context(http_store(model.parent, delay=delay, rate=RATE))
            url = [f"{store.url}/{model.name}"]
        dist.broadcast_object_list(url)
        loadcombine.open(url[0]).close()  # Imports the HTTP client.

        digests = set()
        for label, load in contenders(url[0]).items():
            row: dict[str, Any] = {"file": model.name, "file_bytes": model.stat().st_size}
            row |= {"delay": delay, "label": label, "seconds": [], "bytes_sent": []}
            for _ in range(rounds):
                dist.barrier()
                if store:
                    store.link.reset()
                dist.barrier()
                start = time.perf_counter()
                tensors = load()
                dist.barrier()
                row["seconds"].append(time.perf_counter() - start)
                row["bytes_sent"].append(store.link.bytes_sent if store else 0)
                digests.add(digest_of(tensors.values()))
                del tensors
            yield row
        if len(digests) > 1:
            raise SystemExit(f"the contenders loaded different values from {model}")


def main(folder: Path, rounds: int, ranks: int, rank: int, models: list[Path]) -> None:
    dist.init_process_group("gloo", f"file://{folder}/rendezvous", world_size=ranks, rank=rank)
    rows = [row for model in models for delay in DELAYS for row in rows_of(model, delay, rounds)]
    if rank == 0:
        (folder / "rows.json").write_text(json.dumps(rows))
    dist.destroy_process_group()


if __name__ == "__main__":
    count, size, own = map(int, sys.argv[2:5])
    main(Path(sys.argv[1]), count, size, own, [*map(Path, sys.argv[5:])])
