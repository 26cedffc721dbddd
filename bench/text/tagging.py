"""Beside slovnet, on one thread."""

import importlib.metadata
import os
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

import razdel

import loadcombine
from text.measure import ONE_BLAS_THREAD, Figures, medians, sayings, worker, write_parts

KINDS = {"ner": "NER", "morph": "Morph", "syntax": "Syntax"}
SENTENCES = 5000
FIRST = "Кошка спит на диване ."
PEER_FIRST = """
import sys, navec, slovnet
kind, pack, embeddings, text = sys.argv[1:]
model = getattr(slovnet, kind).load(pack).navec(navec.Navec.load(embeddings))
print(model(text if kind == "NER" else text.split()))
"""


def whole_process(*command: object) -> Callable[[], Figures]:
    """GNU time is the parent, since a child's peak counts the memory of what it was forked from."""

    def run() -> Figures:
        timed = ["/usr/bin/time", "-f", "%M", *map(str, command)]
        start = time.perf_counter()
        done = subprocess.run(timed, capture_output=True, check=True, env=ONE_BLAS_THREAD)
        return {"seconds": time.perf_counter() - start, "megabytes": int(done.stderr) / 1000}

    return run


def run(prose: Path, scratch: Path, rounds: int) -> None:
    data = Path(str(importlib.metadata.distribution("natasha").locate_file("natasha/data")))
    navec = data / "emb/navec_news_v1_1B_250K_300d_100q.tar"
    texts = [
        s.text for saying in sayings(prose, "ru")[:SENTENCES] for s in razdel.sentenize(saying)
    ]
    split = [[token.text for token in razdel.tokenize(text)] for text in texts[:SENTENCES]]
    write_parts(texts[:SENTENCES], scratch / "texts")
    words = sum(map(len, split[write_parts(split, scratch / "words") :]))
    command = Path(loadcombine.__file__).parent / "bin" / "loadcombine"
    one_cpu = ["taskset", "-c", min(os.sched_getaffinity(0))]

    print("Ours / slovnet's\n")
    print("| Model | Thousands of words a second | First answer, ms | Peak memory, MB |")
    print("|---|---:|---:|---:|")
    for kind, name in KINDS.items():
        pack, stored = data / f"model/slovnet_{kind}_news_v1.tar", scratch / kind
        loadcombine.convert(pack, stored, navec=navec)
        given = scratch / ("texts" if kind == "ner" else "words")
        ours, *peers, our_first, peer_first = medians(
            [
                worker(sys.executable, "our_tagger", given, stored),
                *(
                    worker(sys.executable, "peer_tagger", given, name, pack, navec, n)
                    for n in (8, 64)
                ),
                whole_process(*one_cpu, command, "tag", stored, FIRST),
                whole_process(
                    *one_cpu, sys.executable, "-I", "-c", PEER_FIRST, name, pack, navec, FIRST
                ),
            ],
            rounds,
        )
        own, theirs = words / ours["work"], words / min(peer["work"] for peer in peers)
        cells = [f"{own / 1000:.0f} / {theirs / 1000:.0f} = {own / theirs:.1f}x"]
        own, theirs = 1000 * our_first["seconds"], 1000 * peer_first["seconds"]
        cells.append(f"{own:.0f} / {theirs:.0f} = {theirs / own:.0f}x sooner")
        own, theirs = our_first["megabytes"], peer_first["megabytes"]
        cells.append(f"{own:.0f} / {theirs:.0f} = {own / theirs:.0%}")
        print(f"| {name} |", " | ".join(cells), "|", flush=True)
