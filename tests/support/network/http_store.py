"""An HTTP store on the loopback address, in a process of its own.

with http_store(folder, delay=0.03, rate=50e6, failure_share=0.05) as store:
    loadcombine.load(f"{store.url}/model.safetensors")
    print(store.link.requests, store.link.bytes_sent, store.link.failures)
"""

import contextlib
import sys
from dataclasses import dataclass
from pathlib import Path

from support.network.link import Link, serving


@dataclass
class HttpStore:
    url: str  # Without a final slash.
    link: Link


@contextlib.contextmanager
def http_store(origin, **settings):
    """Serves a folder, or relays to the server at a port of the loopback address.

    The settings are the fields of `Link`, and all are 0 unless given. A request that fails gets a
    503, a closed connection, or half of its body.
    """
    kind = "port" if isinstance(origin, int) else "folder"
    server = Path(__file__).with_name("slow_server.py")
    with serving([sys.executable, "-S", server, kind, str(origin)], **settings) as (_, url, link):
        if not url:
            raise RuntimeError("the HTTP store did not start")
        yield HttpStore(url, link)
