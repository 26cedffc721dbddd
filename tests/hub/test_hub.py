"""A real model from the Hugging Face hub, and downloads from a small server in its place."""

import hashlib
import json
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest
from huggingface_hub import try_to_load_from_cache
from safetensors.numpy import load_file, save
from support.records import Tensor, dense_record, program, tensors_of

import loadcombine

MINILM = "sentence-transformers/all-MiniLM-L6-v2"


def test_minilm_equals_its_librarys_and_takes_berts_names(command, tmp_path):
    loaded = loadcombine.load(MINILM)
    expected = load_file(try_to_load_from_cache(MINILM, "model.safetensors"))
    assert len(expected) == 104
    assert tensors_of(loaded) == tensors_of(expected)

    command("convert", MINILM, tmp_path / "bert.safetensors", "--rename", "auto")
    del expected["embeddings.position_ids"]
    renamed = {f"bert.{name}": array for name, array in expected.items()}
    assert tensors_of(load_file(tmp_path / "bert.safetensors")) == tensors_of(renamed)
    with loadcombine.open(tmp_path / "bert.safetensors") as reader:
        assert json.loads(reader.metadata["config"])["hidden_size"] == 384


A, B = np.float32([1]), np.float32([2])
FILES = {
    "word/resolve/main/model.safetensors": save({"a": A}),
    "org/shards/resolve/v1/model.safetensors.index.json": b'{"weight_map": {"a": "1", "b": "2"}}',
    "org/shards/resolve/v1/1": save({"a": A}),
    "org/shards/resolve/v1/2": save({"b": B}),
    "org/shards/resolve/v1/pytorch_model.bin": b"not needed",
    "org/export/resolve/main/det/inference.pdiparams": dense_record(Tensor.of(A)),
    "org/export/resolve/main/det/inference.pdmodel": program({b"x": [1]}),
}


class Hub(BaseHTTPRequestHandler):
    def do_HEAD(self):
        data = FILES.get(self.path[1:], b"")
        self.send_response(200 if data else 404)
        self.send_header("X-Repo-Commit", "c" * 40)
        self.send_header("Content-Length", str(len(data)))
        if data:
            self.send_header("ETag", f'"{hashlib.sha1(data).hexdigest()}"')
        else:
            self.send_header("X-Error-Code", "EntryNotFound")
        self.end_headers()
        return data

    def do_GET(self):
        self.wfile.write(self.do_HEAD())


@pytest.fixture
def load_elsewhere(tmp_path):
    """What a load prints in a process with an empty cache, and the server as its hub."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        threading.Thread(target=server.serve_forever).start()

        def load(name, before="pass", **variables):
            code = f"import sys, loadcombine; {before}; print(loadcombine.load({name!r}))"
            env = {k: v for k, v in os.environ.items() if not k.startswith("HF_")} | variables
            env |= {"HF_HOME": tmp_path, "HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}"}
            result = subprocess.run(
                [sys.executable, "-c", code], env=env, capture_output=True, text=True
            )
            return result.stdout.strip() or result.stderr.splitlines()[-1]

        yield load
        server.shutdown()


def test_only_the_files_of_one_model_are_downloaded(load_elsewhere, tmp_path):
    assert load_elsewhere("org/shards@v1") == repr({"a": A, "b": B})
    assert not list(tmp_path.glob("hub/*/snapshots/*/pytorch_model.bin"))
    assert load_elsewhere("org/shards@v1", HF_HUB_OFFLINE="1") == repr({"a": A, "b": B})
    assert load_elsewhere("org/export:det") == repr({"x": A})


def test_a_single_word_is_downloaded_only_if_it_is_marked(load_elsewhere, tmp_path):
    assert 'downloaded only as "hf:word"' in load_elsewhere("word")
    assert not (tmp_path / "hub").exists()
    assert load_elsewhere("hf:word") == repr({"a": A})
    assert load_elsewhere("word") == repr({"a": A})


def test_every_sentencepiece_name_is_tried_and_the_error_keeps_its_kind(load_elsewhere):
    handler = "sys.excepthook = lambda _, error, __: print(error.kind, error)"
    message = load_elsewhere("org/export", f"{handler}; loadcombine.Tokenizer.load('org/export')")
    assert message.startswith("missing ")
    assert "tokenizer.model, spiece.model, sentencepiece.bpe.model, sentencepiece.model" in message


def test_a_failed_download_says_why(load_elsewhere):
    messages = {
        "the hub has none of model.safetensors": load_elsewhere("org/export"),
        "huggingface_hub could not": load_elsewhere("org/shards@v1", HF_HUB_OFFLINE="1"),
        "with huggingface_hub installed": load_elsewhere(
            "org/shards@v1", "sys.modules['huggingface_hub'] = None"
        ),
    }
    for cause, message in messages.items():
        assert "NotFoundError" in message
        assert "hf download org/" in message
        assert cause in message
