"""The command in Python's process, and the native one's handing over to it."""

import json
import os
import shutil
import signal
import subprocess
import sys
import threading

import numpy as np
import pytest
from safetensors.numpy import load_file, save
from support.indexed import plain_file
from support.paths import BIN
from support.records import Tensor, program
from support.scripted_server import serving

import loadcombine

pytest.importorskip("aiohttp")
pytest.importorskip("fsspec")

VALUES = {"b": np.float32([1, 2]), "w": np.arange(1 << 16, dtype=np.float32)}
RECORDS = [(name.encode(), Tensor.of(array)) for name, array in VALUES.items()]
PYTHON = [sys.executable, "-m", "loadcombine"]


@pytest.fixture
def server():
    files = {
        "/m.safetensors": save(VALUES),
        "/plain": plain_file(RECORDS),
        "/program": program({name: tensor.shape for name, tensor in RECORDS}),
    }
    with serving(files) as started:
        yield started


@pytest.fixture
def here(capfd):
    """Runs the command in this process, which is far quicker than starting Python."""
    from loadcombine.__main__ import _open_url

    def run(*words, status=0):
        code = loadcombine._native.run_command(
            [b"loadcombine"], [*map(os.fsencode, words)], _open_url
        )
        out, err = capfd.readouterr()
        assert code == status, err
        assert "hunter2" not in out + err
        return out + err

    return run


def test_a_url_gives_what_its_file_does(here, server, tmp_path):
    url, path = f"{server.url}/m.safetensors?signature=hunter2", tmp_path / "m.safetensors"
    path.write_bytes(server.files["/m.safetensors"])
    for subcommand, field in ("inspect", "entries"), ("verify", "digest"), ("load", "bytes"):
        remote, local = (json.loads(here(subcommand, each, "--json")) for each in (url, path))
        assert remote[field] == local[field]
    assert here("diff", path, url).startswith("The same")
    here("convert", url, tmp_path / "out.safetensors")
    np.testing.assert_equal(load_file(tmp_path / "out.safetensors"), VALUES)


def test_urls_that_differ_only_in_their_queries_are_two_models(here, server):
    server.files["/other"] = save({name: array + 1 for name, array in VALUES.items()})
    server.script = lambda each: each.target.endswith("?2") and each.refuse(302, Location="/other")
    url = f"{server.url}/m.safetensors"
    assert "Not the same" in here("diff", f"{url}?1", f"{url}?2", status=1)


def test_a_program_at_a_url(here, server, tmp_path):
    arguments = ["--program", f"{server.url}/program?signature=hunter2"]
    here("convert", f"{server.url}/plain", tmp_path / "out.safetensors", *arguments)
    np.testing.assert_equal(load_file(tmp_path / "out.safetensors"), VALUES)


def test_a_stored_tokenizer_at_a_url(here, server, tmp_path):
    (tmp_path / "vocab.txt").write_text("[PAD]\n[UNK]\n[CLS]\n[SEP]\n[MASK]\nhello\n")
    here("tokenize", tmp_path / "vocab.txt", "--save", tmp_path / "t")
    server.files["/t"] = (tmp_path / "t").read_bytes()
    assert here("tokenize", f"{server.url}/t", "hello") == "2 5 3\n"


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["load", "URL"], "/absent: cannot open: there is no such file"),
        (["tag", "URL", "text"], "/absent: cannot open: there is no such file"),
        (["bench", "URL"], "bench times local files"),
        (["condition", "URL", "text"], "reads no URLs"),
        (["convert", "m", "URL"], "a URL cannot be written to"),
        (["verify", "m", "--sums", "URL"], "--sums takes a local file"),
        (["load", "unheard-of://m"], "Protocol not known"),
    ],
)
def test_what_cannot_be_done_is_named(here, server, words, message):
    url = f"{server.url}/absent?signature=hunter2"
    assert message in here(*(url if word == "URL" else word for word in words), status=1)


@pytest.mark.parametrize("place", ["beside", "on the PATH", "nowhere"])
def test_the_native_program_hands_over(tmp_path, server, place):
    for folder in "bin", "path":
        (tmp_path / folder).mkdir()
    environment = os.environ | {"PATH": str(tmp_path / "path")}
    native = shutil.copy(BIN / "loadcombine", tmp_path / "bin")
    if place != "nowhere":
        script = tmp_path / ("bin" if place == "beside" else "path") / "loadcombine-python"
        script.write_text('#!/bin/sh\nprintf "%s|" "$@"\nexit 7\n')
        script.chmod(0o755)

    words = ["diff", "a b", f"{server.url}/m?signature=hunter2", "--json"]
    result = subprocess.run([native, *words], env=environment, capture_output=True, text=True)
    if place == "nowhere":
        assert (result.returncode, result.stderr.count("\n")) == (1, 1)
        assert "pip install 'loadcombine[urls]'" in result.stderr
        assert "hunter2" not in result.stderr
    else:
        assert (result.returncode, result.stdout) == (7, "|".join(words) + "|")
    assert not server.log


def test_options_come_from_the_environment_and_ctrl_c_ends_it(server):
    is_waiting = threading.Event()
    server.script = lambda _: (is_waiting.set(), server.has_ended.wait(60))
    options = {"FSSPEC_HTTP": json.dumps({"headers": {"Authorization": "Bearer token"}})}
    with subprocess.Popen(
        [*PYTHON, "load", f"{server.url}/m.safetensors"],
        env=os.environ | options,
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        assert is_waiting.wait(60)
        process.send_signal(signal.SIGINT)
        assert (process.wait(20), process.stderr.read()) == (-signal.SIGINT, b"")
    assert server.log[0].request_headers["Authorization"] == "Bearer token"


def test_a_closed_pipe_ends_it_in_silence(server):
    reading, writing = os.pipe()
    os.close(reading)
    command = [*PYTHON, "inspect", f"{server.url}/m.safetensors"]
    result = subprocess.run(command, stdout=writing, stderr=subprocess.PIPE)
    os.close(writing)
    assert (result.returncode, result.stderr) == (-signal.SIGPIPE, b"")


@pytest.mark.parametrize("call", [loadcombine.verify, loadcombine.load])
def test_python_refuses_a_url_for_sums_too(call):
    with pytest.raises(ValueError, match=r"^sums takes a local file; download the list first$"):
        call("m", sums="http://127.0.0.1/sums?signature=hunter2")
