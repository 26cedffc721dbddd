"""fsspec URLs, on servers that these tests start on the loopback address."""

import io
import re
import socket
import tarfile
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
import pytest
from support.indexed import indexed_file, plain_file
from support.records import Tensor, program

import loadcombine

pytest.importorskip("fsspec")

VALUES = {"b": np.float32([1, 2]), "w": np.arange(3 << 20, dtype=np.float32).reshape(-1, 1024)}
RECORDS = [(name.encode(), Tensor.of(array)) for name, array in VALUES.items()]
PROGRAM = program({name: tensor.shape for name, tensor in RECORDS})


@pytest.fixture(autouse=True)
def _few_retries(monkeypatch):
    monkeypatch.setenv("LOADCOMBINE_RETRY_SECONDS", "0.05")


class RangeHandler(SimpleHTTPRequestHandler):
    """Serves ranges, and calls the server's `on_range` before each. That may give an error code."""

    def log_message(self, *_):
        pass

    def send_head(self):
        if self.path in self.server.unavailable:
            return self.send_error(503)
        return super().send_head()

    def do_GET(self):
        wanted = re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers.get("Range", ""))
        if not wanted or self.server.on_range is None:
            return super().do_GET()
        first, last = map(int, wanted.groups())
        if code := self.server.on_range(first, last + 1 - first):
            return self.send_error(code)
        with Path(self.translate_path(self.path)).open("rb") as file:
            file.seek(first)
            data = file.read(last + 1 - first)
        self.send_response(206)
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)


@pytest.fixture
def server(tmp_path):
    (tmp_path / "model").mkdir()
    (tmp_path / "model/m.pdiparams").write_bytes(plain_file(RECORDS))
    (tmp_path / "model/m.pdmodel").write_bytes(PROGRAM)
    (tmp_path / "indexed").write_bytes(indexed_file(RECORDS))
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(RangeHandler, directory=tmp_path)) as http:
        http.url, http.sizes = f"http://127.0.0.1:{http.server_port}", []
        http.unavailable = []
        http.on_range = lambda _, size: http.sizes.append(size)
        threading.Thread(target=http.serve_forever, args=[0.01]).start()
        yield http
        http.shutdown()


@pytest.mark.parametrize("path", ["model/m.pdiparams", "model/m", "model/", "model", "indexed"])
def test_a_url_names_a_model_as_a_path_does(server, path):
    np.testing.assert_equal(loadcombine.load(f"{server.url}/{path}"), VALUES)


def test_ranges_are_read_in_parallel(server):
    # Six requests must be open together before any is answered.
    together = threading.Barrier(6, timeout=20)
    server.on_range = lambda _, size: size > 1 << 20 and together.wait() < 0
    np.testing.assert_equal(loadcombine.load(f"{server.url}/indexed"), VALUES)


def test_a_slice_fetches_little_more_than_itself(server):
    with loadcombine.open(f"{server.url}/indexed") as reader:
        assert np.array_equal(reader.slice("w")[1000:1100], VALUES["w"][1000:1100])
    # Opening asks for 64 KiB, and twice for 32 KiB of what may be a program.
    assert sum(server.sizes) <= 100 * 4096 + (128 << 10)


def test_a_tar_is_read_in_place(server, tmp_path):
    with tarfile.open(tmp_path / "m.tar", "w") as archive:
        archive.add(tmp_path / "model", "model")
    assert loadcombine.load(f"{server.url}/m.tar", only="b")["b"].tolist() == [1, 2]
    assert sum(server.sizes) < 300_000


def test_a_server_without_ranges(server):
    server.on_range = None
    np.testing.assert_equal(loadcombine.load(f"{server.url}/model/m.pdiparams"), VALUES)


def test_failures_name_the_url_and_the_cause_but_no_secret(server, tmp_path):
    with pytest.raises(loadcombine.NotFoundError, match="/absent: cannot open") as raised:
        loadcombine.load(f"{server.url}/absent")
    assert raised.value.kind == "missing"
    server.on_range = lambda first, count: 503 if first + count > 5 << 20 else None
    with pytest.raises(loadcombine.Error, match=r"/indexed: record 1 \(w\).*503") as raised:
        loadcombine.load(f"{server.url}/indexed?signature=hunter2")
    assert "hunter2" not in str(raised.value)
    assert raised.value.kind == "other"

    def grow(first, count):
        with (tmp_path / "indexed").open("ab") as file:
            file.write(b"x" if first + count > 5 << 20 else b"")

    server.on_range = grow
    with pytest.raises(loadcombine.Error, match="changed while it was being read") as raised:
        loadcombine.load(f"{server.url}/indexed")
    assert raised.value.kind == "changed"

    with socket.socket() as unanswered:
        unanswered.bind(("127.0.0.1", 0))
        with pytest.raises(loadcombine.Error, match="Cannot connect") as raised:
            loadcombine.load(f"http://127.0.0.1:{unanswered.getsockname()[1]}/m")
    assert not isinstance(raised.value, FileNotFoundError)


def test_a_short_answer_is_a_truncation(monkeypatch):
    memory = pytest.importorskip("fsspec.implementations.memory").MemoryFileSystem
    monkeypatch.setattr(memory, "store", {})
    memory().pipe("/short", plain_file(RECORDS))
    whole = memory.cat_file
    monkeypatch.setattr(memory, "cat_file", lambda *args, **kwargs: whole(*args, **kwargs)[:-1])
    with pytest.raises(loadcombine.Error, match="asked for") as raised:
        loadcombine.load("memory://short")
    assert raised.value.kind == "truncated"


def test_a_program_that_cannot_be_reached_is_not_taken_for_absent(server):
    server.unavailable = ["/model/m.pdmodel"]
    with pytest.raises(loadcombine.Error, match=r"m\.pdmodel.*503"):
        loadcombine.load(f"{server.url}/model/m.pdiparams")


def test_a_program_can_be_a_url(server):
    source = io.BytesIO(plain_file(RECORDS))
    assert list(loadcombine.load(source, program=f"{server.url}/model/m.pdmodel")) == ["b", "w"]


@pytest.mark.parametrize("name", [b"%2e%2e/indexed", b"x?y", b"../indexed"])
def test_a_variables_name_reaches_nothing_outside_the_model(server, tmp_path, name):
    (tmp_path / "apart").mkdir()
    (tmp_path / "apart/__model__").write_bytes(program({name: [2]}))
    with pytest.raises(loadcombine.Error, match="not a file inside"):
        loadcombine.load(f"{server.url}/apart/__model__")
