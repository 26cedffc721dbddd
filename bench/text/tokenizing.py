"""Beside `tokenizers` 1.0."""

import sys
from pathlib import Path

from huggingface_hub import hf_hub_download

import loadcombine
from text.measure import medians, sayings, worker, write_parts

MODELS = {
    "WordPiece, BERT": "google-bert/bert-base-uncased",
    "BPE, GPT-2": "openai-community/gpt2",
    "Unigram, XLM-R": "FacebookAI/xlm-roberta-base",
}
LANGUAGES = {"en": "English", "ru": "Russian", "zh": "Chinese"}
CALLS = {"each": "A call for each", "one": "Batch, one thread", "all": "Batch, all threads"}
PIECE_CHARACTERS = 2000


def run(prose: Path, scratch: Path, peer_python: str, rounds: int) -> None:
    megabytes = {}
    for language in LANGUAGES:
        text = "\n".join(sayings(prose, language))
        pieces = [text[at : at + PIECE_CHARACTERS] for at in range(0, len(text), PIECE_CHARACTERS)]
        cut = write_parts(pieces, scratch / language)
        megabytes[language] = len("".join(pieces[cut:]).encode()) / 1e6

    print("MB/s, ours / the peer's\n")
    print("| Model | Text |", " | ".join(CALLS.values()), "|\n|---|---|" + "---:|" * len(CALLS))
    starts = []
    for label, name in MODELS.items():
        source, stored = hf_hub_download(name, "tokenizer.json"), scratch / "stored"
        loadcombine.Tokenizer.load(source).save(stored)
        for language, size in megabytes.items():
            cells = []
            for calls in CALLS:
                texts = scratch / language
                ours, peer = medians(
                    [
                        worker(sys.executable, "our_tokenizer", texts, stored, calls),
                        worker(peer_python, "peer_tokenizer", texts, source, calls),
                    ],
                    rounds,
                )
                speeds = f"{size / ours['work']:.0f} / {size / peer['work']:.0f}"
                cells.append(f"{speeds} = {peer['work'] / ours['work']:.1f}x")
            print(f"| {label} | {LANGUAGES[language]} |", " | ".join(cells), "|", flush=True)
        (from_json,) = medians(
            [worker(sys.executable, "our_tokenizer", texts, source, "one")], rounds
        )
        starts.append((label, peer["ready"], from_json["ready"], ours["ready"]))

    print(
        "\n| Ready in | The peer, JSON | Ours, JSON | Ours, combined file |\n|---|---:|---:|---:|"
    )
    for label, theirs, *own in starts:
        cells = [f"{1000 * seconds:.1f} ms = {theirs / seconds:.1f}x" for seconds in own]
        print(f"| {label} | {1000 * theirs:.0f} ms |", " | ".join(cells), "|")
