"""One measurement in a process of its own, so that no cache has seen the text. Prints seconds."""

import json
import sys
import time
from collections.abc import Callable
from typing import Any

Work = Callable[[list[Any]], object]


def our_tokenizer(path: str, calls: str) -> Work:
    import loadcombine

    tokenizer = loadcombine.Tokenizer.load(path)
    if calls == "each":
        return lambda texts: sum(len(tokenizer.encode(text)) for text in texts)
    return lambda texts: tokenizer.encode_batch(texts, threads=1 if calls == "one" else 0)


def peer_tokenizer(path: str, calls: str) -> Work:
    import tokenizers

    if calls != "all":
        tokenizers.set_max_threads(1)
    tokenizer = tokenizers.Tokenizer.from_file(path).compile()
    if calls == "each":
        return lambda texts: sum(len(tokenizer.encode(text).ids) for text in texts)
    return lambda texts: tokenizer.encode_batch(texts)


def our_tagger(path: str) -> Work:
    import loadcombine

    tagger = loadcombine.Tagger.load(path)
    tag = tagger.tag_batch if tagger.kind == "entities" else tagger.tag_words
    return lambda items: tag(items, threads=1)


def peer_tagger(kind: str, pack: str, embeddings: str, batch_size: str) -> Work:
    import navec
    import slovnet

    model = getattr(slovnet, kind).load(pack, int(batch_size)).navec(navec.Navec.load(embeddings))
    return lambda items: list(model.map(items))


# What each imports before its clock starts.
PACKAGES = {
    "our_tokenizer": "loadcombine",
    "peer_tokenizer": "tokenizers",
    "our_tagger": "loadcombine",
    "peer_tagger": "slovnet",
}


def main() -> None:
    name, texts_path, *arguments = sys.argv[1:]
    for package in ("numpy", PACKAGES[name]):
        __import__(package)
    start = time.perf_counter()
    work = globals()[name](*arguments)
    ready = time.perf_counter() - start

    with open(texts_path, encoding="utf-8") as file:
        warm_up, texts = json.load(file)
    work(warm_up)
    start = time.perf_counter()
    work(texts)
    print(json.dumps({"ready": ready, "work": time.perf_counter() - start}))


if __name__ == "__main__":
    main()
