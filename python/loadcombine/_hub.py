"""Fills the Hugging Face cache, where native code looks, with the files of one model."""

import importlib.util
import json
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Literal, TypeVar

from loadcombine import _native
from loadcombine._errors import Error, NotFoundError, error_of

T = TypeVar("T")
Wanted = Literal["weights", "tokenizer", "sentencepiece"]

INDEX_SUFFIX = ".index.json"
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
            cache = _native.hub_cache_folder()  # huggingface_hub fixes its default on import.
            return Path(
                hf_hub_download(self._name, str(file), revision=self._revision, cache_dir=cache)
            )
        except LocalEntryNotFoundError:  # The hub was not reached, so the file may exist.
            raise
        except EntryNotFoundError:
            return None

    def fetch_model(self, file: PurePosixPath) -> bool:
        """Downloads the file, and those that a load reads along with it."""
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
    """Empty for a malformed index, which the loader will report."""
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


# Each returns an empty list on success, and otherwise the files that it tried.
FETCHERS: dict[Wanted, Callable[[_Repository, str], list[PurePosixPath]]] = {
    "weights": _fetch_weights,
    "tokenizer": partial(
        _fetch_tokenizer,
        usual=("tokenizer.json", "vocab.txt", "vocab.json", *_native.SENTENCEPIECE_FILE_NAMES),
    ),
    "sentencepiece": partial(_fetch_tokenizer, usual=_native.SENTENCEPIECE_FILE_NAMES),
}


def with_download(
    path: str, wanted: Wanted, load: Callable[[], T], *, needs_owner: bool = True
) -> T:
    """Calls `load`. If `path` is a hub name that the cache lacks, downloads it and calls again.

    With `needs_owner`, a single word counts as a mistyped path, and is not sent to the hub.
    """
    try:
        return load()
    except NotFoundError as error:
        not_found = error
    parts = _native.parse_hub_name(path)
    if parts is None:
        raise not_found
    name, revision, inside = parts
    if needs_owner and path == name and "/" not in name:
        raise _extended(not_found, f'a name with no owner is downloaded only as "hf:{name}"')
    if importlib.util.find_spec("huggingface_hub") is None:
        raise _extended(not_found, "with huggingface_hub installed, this call would do that")
    try:
        missing = FETCHERS[wanted](_Repository(name, revision), inside)
    except Exception as error:  # Its HTTP client, and so these types, differ between versions.
        raise _extended(not_found, f"huggingface_hub could not: {error}") from error
    if missing:
        tried = ", ".join(map(str, missing))
        raise _extended(not_found, f"the hub has none of {tried}; name the file after a colon")
    return load()


def _extended(error: Error, more: str) -> Error:
    return error_of(error.kind, f"{error}; {more}", error.code)
