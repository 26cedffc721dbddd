"""The examples of 8bf92d9, built against today's libraries."""

import subprocess
from pathlib import Path

import pytest
from support.paths import BIN


def run(example, *arguments):
    return subprocess.run([BIN / f"release_{example}", *arguments], capture_output=True, text=True)


def lines(example, *arguments):
    result = run(example, *arguments)
    assert result.returncode == 0, result.stderr
    return result.stdout.splitlines()


def test_list_names():
    assert lines("list_names", "model") == ["embeddings.weight: 48 bytes", "encoder.bias: 8 bytes"]


def test_list_tensors():
    assert lines("list_tensors", "model") == ["[4, 3]", "[2]"]
    assert lines("list_tensors", "indexed.pdiparams") == ["[8200]", "[3, 1]", "[]", "[0, 3]"]


def test_load_encrypted(weights):
    for name in ("m.pdmodel", "m.pdiparams"):
        Path(name).write_bytes(bytes(byte ^ 0x5A for byte in Path("model", name).read_bytes()))
    assert lines("load_encrypted", "m.pdmodel", "m.pdiparams") == list(weights)


def test_own_device():
    assert lines("own_device", "model") == ["npu:0"]


def test_encode_text():
    assert lines("encode_text", "bpe.pdiparams", "Ab ab<s>") == ["1", "7", "3", "8", "1"]


def test_weights_and_ids(command):
    command("convert", "m.safetensors", "all.pdiparams", "--tokenizer", "vocab.txt")
    assert lines("weights_and_ids", "all.pdiparams", "hello worlds") == ["2 tensors, 5 ids"]


def test_tag_text():
    assert lines("tag_text", "tagger.pdiparams", "да нет a.") == ["да a", "нет a", "a c", ". a"]


@pytest.mark.parametrize("example", ["list_names", "list_tensors", "encode_text", "tag_text"])
def test_a_missing_file_is_reported(example):
    result = run(example, "absent", "absent")
    assert (result.returncode, result.stdout) == (1, "")
    assert "absent" in result.stderr
