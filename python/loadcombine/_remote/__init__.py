"""fsspec's file systems, in the form that the native readers call from their threads.

`tree` finds files, and `file` reads one. A store makes each request once: `web` for HTTP, `s3`, and
`store` for any other. `replay` is the fast way for the first two. `retries` repeats requests,
`versions` checks their answers, and `waiting` keeps Ctrl-C working meanwhile.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from loadcombine._remote.urls import is_url

if TYPE_CHECKING:
    from loadcombine._remote.tree import RemoteTree

__all__ = ["is_url", "open_tree"]


def open_tree(url: str, storage_options: Mapping[str, Any] | None) -> RemoteTree:
    """Makes no request. fsspec and asyncio are imported only now, since that takes long."""
    try:
        import fsspec  # noqa: F401
    except ImportError as error:
        raise ImportError("reading a URL needs fsspec: `pip install 'fsspec[http]'`") from error
    from loadcombine._remote.tree import RemoteTree

    return RemoteTree(url, storage_options or {})
