"""Puts the inputs on the stores of tests/support/network, which start when first needed."""

import json
import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from enum import Enum
from pathlib import Path
from typing import Any

from support.network.fuse_mount import fuse_mount
from support.network.http_store import http_store
from support.network.link import UnavailableError as UnavailableError
from support.network.s3_store import s3_store


class Protocol(Enum):
    HTTP = "HTTP"
    S3 = "S3"
    MOUNT = "a FUSE mount"


@dataclass(frozen=True)
class Store:
    protocol: Protocol
    delay: float  # Seconds for each request.
    rate: float  # Bytes a second for each connection. A mount has one.

    def __str__(self) -> str:
        cap = "in all" if self.protocol is Protocol.MOUNT else "a connection"
        return f"{self.protocol.value}, {self.delay * 1e3:g} ms, {self.rate / 1e6:g} MB/s {cap}"


@dataclass(frozen=True)
class Served:
    """An input on a store."""

    location: str
    variables: dict[str, str]  # What its workers need.
    _store: Store
    _link: Any
    _make_cold: Callable[[], None]

    @contextmanager
    def slowed(self, failure_share: float, seed: int) -> Iterator[Any]:
        """Gives the link, with its counters at 0. Outside of this it is fast and never fails."""
        link = self._link
        self._make_cold()
        link.reset()
        link.delay, link.rate = self._store.delay, self._store.rate
        link.failure_share, link.seed = failure_share, seed
        try:
            yield link
        finally:
            link.delay = link.rate = link.failure_share = 0


def _write_tiny_safetensors(path: Path) -> None:
    header = json.dumps({"w": {"dtype": "U8", "shape": [8], "data_offsets": [0, 8]}}).encode()
    path.write_bytes(len(header).to_bytes(8, "little") + header + bytes(8))


class Stores:
    def __init__(self, scratch: Path) -> None:
        self._root = scratch / "served"  # Has a folder of symbolic links for each input.
        self._stack = ExitStack()
        self._servers: dict[Protocol, Any] = {}
        self._folders: dict[Path, Path] = {}
        self._uploaded: set[Path] = set()

    def close(self) -> None:
        self._stack.close()

    def serve(self, store: Store, path: Path) -> Served:
        """Raises UnavailableError if this machine cannot run the store."""
        tiny = self._root / "tiny" / "model.safetensors"
        tiny.parent.mkdir(parents=True, exist_ok=True)
        _write_tiny_safetensors(tiny)
        server, folder = self._server(store.protocol), self._folder_for(path)
        key = folder.name if path.is_dir() else f"{folder.name}/{path.name}"

        if store.protocol is Protocol.MOUNT:
            return Served(str(server.path / key), {}, store, server.link, server.drop_cache)
        base, variables = server.url, {}
        if store.protocol is Protocol.S3:
            base = server.bucket_url
            self._upload(server, tiny.parent)
            self._upload(server, folder)
            variables["STORAGE_OPTIONS"] = json.dumps(server.options)
            variables["RUNAI_STREAMER_S3_USE_VIRTUAL_ADDRESSING"] = "0"
        variables["WARM_UP"] = f"{base}/tiny/{tiny.name}"
        return Served(f"{base}/{key}", variables, store, server.link, lambda: None)

    def _server(self, protocol: Protocol) -> Any:
        if protocol not in self._servers:
            if protocol is Protocol.S3:
                server = s3_store()
            else:
                server = (http_store if protocol is Protocol.HTTP else fuse_mount)(self._root)
            self._servers[protocol] = self._stack.enter_context(server)
        return self._servers[protocol]

    def _folder_for(self, path: Path) -> Path:
        """It has a folder's files, or a file and those with its stem, such as its program."""
        if path not in self._folders:
            folder = self._folders[path] = self._root / f"input-{len(self._folders)}"
            folder.mkdir()
            siblings = [other for other in path.parent.iterdir() if other.stem == path.stem]
            for file in path.iterdir() if path.is_dir() else siblings:
                (folder / file.name).symlink_to(file.resolve())
        return self._folders[path]

    def _upload(self, server: Any, folder: Path) -> None:
        if folder not in self._uploaded:
            server.upload(folder, folder.name)
            self._uploaded.add(folder)
            os.sync()  # Or the store would write it back during a load.
