"""Fills the Hugging Face cache, where native code looks, with the files of one model."""

import importlib.util
import json
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Literal, TypeVar

from loadcombine import _native
from loadcombine._errors import NotFoundError

T = TypeVar("T")
Wanted = Literal["weights", "tokenizer", "sentencepiece"]

INDEX_SUFFIX = ".index.json"
SENTENCEPIECE_NAMES = ("tokenizer.model", "spiece.model", "sentencepiece.bpe.model")
TOKENIZER_CONFIGS = (
    "tokenizer_config.json",
    "special_tokens_map.json",
    "added_tokens.json",
    "config.json",
)


class _Repository:
    def __init__(self, name: str, revision: str) -> None:
        self._name, self._revision = name, revision

    def fetch(self, file: PurePosixPath) -> Path | None:
        """None if the repository has no such file."""
        from huggingface_hub import hf_hub_download
        from huggingface_hub.errors import EntryNotFoundError, LocalEntryNotFoundError

        try:
            cache = _native.hub_cache_folder()  # Its own is fixed when it is imported.
            return Path(
                hf_hub_download(self._name, str(file), revision=self._revision, cache_dir=cache)
            )
        except LocalEntryNotFoundError:  # The hub was not reached, so it is not known.
            raise
        except EntryNotFoundError:
            return None

    def fetch_model(self, file: PurePosixPath) -> bool:
        """Takes the file, and what is read along with it."""
        found = self.fetch(file)
        if found is None:
            return False
        if file.suffix == ".pdiparams":
            beside = [file.stem + suffix for suffix in (".json", ".pdmodel", ".pdiparams.info")]
        else:
            beside = ["config.json", *(_shards_of(found) if file.suffix == ".json" else ())]
        for name in beside:
            self.fetch(file.parent / name)
        return True


def _shards_of(index: Path) -> list[str]:
    """What is wrong with an index is for the loader to report."""
    try:
        names = set(json.loads(index.read_bytes())["weight_map"].values())
    except (ValueError, LookupError, TypeError, AttributeError):
        return []
    return sorted(name for name in names if isinstance(name, str) and _native.stays_in_folder(name))


def _fetch_weights(repository: _Repository, inside: str) -> list[PurePosixPath]:
    usual = [each + end for each in _native.USUAL_CHECKPOINT_NAMES for end in ("", INDEX_SUFFIX)]
    files = [PurePosixPath(inside, each) for each in (*usual, "inference.pdiparams")]
    if inside:
        files.insert(0, PurePosixPath(inside))
    return [] if any(map(repository.fetch_model, files)) else files


def _fetch_tokenizer(
    repository: _Repository, inside: str, usual: Sequence[str]
) -> list[PurePosixPath]:
    files = [PurePosixPath(inside, each) for each in usual]
    if inside:
        files.insert(0, PurePosixPath(inside))
    found = next(filter(repository.fetch, files), None)
    if found is None:
        return files
    for name in (*TOKENIZER_CONFIGS, *(("merges.txt",) if found.name == "vocab.json" else ())):
        repository.fetch(found.parent / name)
    return []


# Each gives the files that it tried in vain, or none if it found one.
FETCHERS: dict[Wanted, Callable[[_Repository, str], list[PurePosixPath]]] = {
    "weights": _fetch_weights,
    "tokenizer": partial(
        _fetch_tokenizer, usual=("tokenizer.json", "vocab.txt", "vocab.json", *SENTENCEPIECE_NAMES)
    ),
    "sentencepiece": partial(_fetch_tokenizer, usual=SENTENCEPIECE_NAMES),
}


def with_download(
    path: str, wanted: Wanted, load: Callable[[], T], *, needs_owner: bool = True
) -> T:
    """`load()`, and if `path` is a hub name that the cache lacks, once more after a download.

    With `needs_owner`, a single word is taken for a mistyped path, and the hub never hears of it.
    """
    try:
        return load()
    except NotFoundError as error:
        absence = error
    parts = _native.parse_hub_name(path)
    if parts is None:
        raise absence
    name, revision, inside = parts
    if needs_owner and path == name and "/" not in name:
        raise _extended(absence, f'a name with no owner is downloaded only as "hf:{name}"')
    if importlib.util.find_spec("huggingface_hub") is None:
        raise _extended(absence, "with huggingface_hub installed, this call would do that")
    try:
        missing = FETCHERS[wanted](_Repository(name, revision), inside)
    except Exception as error:  # Its HTTP client, and so these types, differ between versions.
        raise _extended(absence, f"huggingface_hub could not: {error}") from error
    if missing:
        tried = ", ".join(map(str, missing))
        raise _extended(absence, f"the hub has none of {tried}; name the file after a colon")
    return load()


def _extended(error: NotFoundError, more: str) -> NotFoundError:
    extended = NotFoundError(f"{error}; {more}")
    extended.code = error.code
    return extended
