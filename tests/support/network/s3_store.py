"""SeaweedFS as S3 on the loopback address, behind the link of http_store.py.

with s3_store(delay=0.03, rate=50e6) as store:
    url = store.upload(folder_or_file, "bert")  # s3://models/bert
    loadcombine.load(url, storage_options=store.options)

It takes 3 s to start, so share one. A file of 8 MiB waits until it has run for 15 s.
Raises UnavailableError without SeaweedFS or s3fs.
"""

import contextlib
import http.client
import importlib.util
import json
import os
import shutil
import socket
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from unittest import mock
from urllib.parse import quote

from support.network.http_store import http_store
from support.network.link import Link, UnavailableError
from support.paths import ROOT

BUCKET, KEY, SECRET, REGION = "models", "dummy-key", "dummy-secret", "us-east-1"
PARTS = ("s3", "master", "volume", "filer")
CHUNK_MIB = 8  # As its S3 gateway cuts objects.
START_SECONDS = 60
WARM_UP_SECONDS = 15


def _options(endpoint):
    return {
        "endpoint_url": endpoint,
        "key": KEY,
        "secret": SECRET,
        "client_kwargs": {"region_name": REGION},
    }


def _environment(endpoint):
    return {
        "AWS_ENDPOINT_URL": endpoint,
        "AWS_ENDPOINT_URL_S3": endpoint,
        "FSSPEC_S3_ENDPOINT_URL": endpoint,
        "AWS_ACCESS_KEY_ID": KEY,
        "AWS_SECRET_ACCESS_KEY": SECRET,
        "AWS_DEFAULT_REGION": REGION,
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
    }


@dataclass
class S3Store:
    """While it runs, this process's AWS variables lead to it, and to no real account.

    Attributes:
        url: The endpoint, which only reads.
        direct: An s3fs file system that bypasses the link, and can write.
    """

    url: str
    link: Link
    direct: object
    _filer_port: int
    _warm_at: float
    bucket_url = f"s3://{BUCKET}"

    @property
    def options(self):
        """fsspec's `storage_options`."""
        return _options(self.url)

    def upload(self, path, key):
        """Stores a file as `key`, or a folder's files under it. Returns the URL."""
        path = Path(path)
        for file in sorted(path.rglob("*")) if path.is_dir() else [path]:
            if file.is_file():
                self._put(file, Path("/buckets", BUCKET, key, file.relative_to(path)))
        return f"{self.bucket_url}/{key}"

    def _put(self, file, place):
        """Through SeaweedFS's own interface, which keeps a small file in its index. By S3 each
        needs a volume, which a master refuses while it warms up."""
        size = file.stat().st_size
        if size >= CHUNK_MIB << 20:
            time.sleep(max(0, self._warm_at - time.monotonic()))
        connection = http.client.HTTPConnection("127.0.0.1", self._filer_port, blocksize=1 << 20)
        with contextlib.closing(connection), file.open("rb") as body:
            headers = {"Content-Length": size}
            connection.request("PUT", quote(str(place)), body, headers)
            response = connection.getresponse()
            if response.status != 201:
                raise RuntimeError(f"cannot store {place}: {response.read()}")


def _free_ports():
    """By the names of their flags."""
    with contextlib.ExitStack() as stack:
        return {
            name: stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1]
            for part in PARTS
            for name in (f"{part}.port", f"{part}.port.grpc")
        }


def _command(weed, folder, ports):
    identity = {
        "name": "tests",
        "credentials": [{"accessKey": KEY, "secretKey": SECRET}],
        "actions": ["Admin", "Read", "Write", "List"],
    }
    (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
    flags = ports | {
        "dir": folder,
        "ip": "127.0.0.1",
        "ip.bind": "127.0.0.1",
        "master.telemetry": "false",
        "master.peers": "none",  # One master needs no election.
        "master.volumeSizeLimitMB": 30000,
        "volume.max": 64,
        "filer": "true",
        "filer.maxMB": CHUNK_MIB,
        "filer.saveToFilerLimit": CHUNK_MIB << 20,
        "filer.localSocket": folder / "filer.sock",
        "s3": "true",
        "s3.config": folder / "s3.json",
        "s3.localSocket": folder / "s3.sock",
        "s3.port.iceberg": 0,
    }
    arguments = [f"-{name}={value}" for name, value in flags.items()]
    # setpriv makes the kernel end the server if this process dies.
    return ["setpriv", "--pdeathsig", "KILL", weed, f"-logdir={folder}", "server", *arguments]


def _remove_sockets(ports):
    """No flag moves these."""
    for part in PARTS:
        Path(f"/tmp/seaweedfs-{part}-grpc-{ports[f'{part}.port.grpc']}.sock").unlink(
            missing_ok=True
        )


def _await_port(port, process, log):
    deadline = time.monotonic() + START_SECONDS
    while process.poll() is None and time.monotonic() < deadline:
        with socket.socket() as probe:
            if probe.connect_ex(("127.0.0.1", port)) == 0:
                return
        time.sleep(0.05)
    raise RuntimeError(f"SeaweedFS did not start:\n{log.read_text()[-2000:]}")


@contextlib.contextmanager
def s3_store(**settings):
    """The settings are the fields of `Link`, and all are 0 unless given."""
    weed = shutil.which("weed", path=ROOT / ".cache/seaweedfs/bin") or shutil.which("weed")
    if not weed:
        raise UnavailableError("SeaweedFS is not installed")
    if not importlib.util.find_spec("s3fs"):
        raise UnavailableError("s3fs is not installed")
    import s3fs

    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="seaweedfs-")))
        ports = _free_ports()
        command, port = _command(weed, folder, ports), ports["s3.port"]
        stack.callback(_remove_sockets, ports)
        log = stack.enter_context((folder / "log").open("w"))
        # With an environment of its own, it finds none of the user's settings or credentials.
        bare = {
            "PATH": os.environ["PATH"],
            "HOME": str(folder),
            "AWS_EC2_METADATA_DISABLED": "true",
            "WEED_MASTER_VOLUME_GROWTH_COPY_1": "1",  # A new master waits before a second volume.
        }
        process = subprocess.Popen(
            command, cwd=folder, env=bare, stdout=log, stderr=log, start_new_session=True
        )
        stack.enter_context(process)
        stack.callback(process.kill)
        relay = stack.enter_context(http_store(port, **settings))

        stack.enter_context(mock.patch.dict(os.environ))
        for name in [name for name in os.environ if name.startswith(("AWS_", "FSSPEC_S3"))]:
            del os.environ[name]
        os.environ.update(_environment(relay.url))

        _await_port(port, process, folder / "log")
        direct = s3fs.S3FileSystem(**_options(f"http://127.0.0.1:{port}"), use_listings_cache=False)
        direct.mkdir(BUCKET)
        warm_at = time.monotonic() + WARM_UP_SECONDS
        yield S3Store(relay.url, relay.link, direct, ports["filer.port"], warm_at)
