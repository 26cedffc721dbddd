"""The command on Windows."""

import hashlib
import json
import os
import shutil
import subprocess
import sys
import time

import numpy as np
import pytest
from support.records import Tensor, dense_record
from windows.samples import TEXTS, arrays

PLAIN_FILE = b"".join(dense_record(Tensor.of(array)) for array in arrays().values())


def test_chinese_arguments_and_output(command, samples, folder):
    output = folder / "新" / "权重.pdiparams"
    result = command("convert", samples / "模型.npz", output, "--plain")
    assert output.read_bytes() == PLAIN_FILE
    assert output.as_posix() in result.stdout.decode()
    assert b"\r" not in result.stdout

    missing = command("inspect", folder / "没有.pt", status=1)
    assert f"{folder.as_posix()}/没有.pt: cannot open: No such file" in missing.stderr.decode()


def test_standard_input_and_output_are_binary(command, program, folder):
    assert command("convert", "-", "-", "--plain", input=PLAIN_FILE).stdout == PLAIN_FILE

    (folder / "in").write_bytes(PLAIN_FILE)
    with (folder / "in").open("rb") as source, (folder / "out").open("wb") as sink:
        sink.write(b"head")
        sink.flush()
        arguments = [program, "convert", "-", "-", "--plain"]
        subprocess.run(arguments, stdin=source, stdout=sink, check=True)
    assert (folder / "out").read_bytes() == b"head" + PLAIN_FILE


@pytest.mark.parametrize("name", ["分词.json", "分词.model"])
def test_texts_from_arguments_and_from_lines(command, samples, name):
    expected = json.loads((samples / "ids.json").read_text())[name]
    lines = "".join(f"{text}\r\n" for text in TEXTS).encode()
    tokenize = ("tokenize", samples / name, "--no-special")
    for result in (command(*tokenize, *TEXTS), command(*tokenize, input=lines)):
        assert [[*map(int, line.split())] for line in result.stdout.splitlines()] == expected


def test_converting_in_place_replaces_the_open_input(command, folder):
    path = folder / "w.pdiparams"
    path.write_bytes(PLAIN_FILE)
    command("convert", path, path, "--dtype", "float16", "--plain")
    halved = [a.astype(np.float16) if a.dtype.kind == "f" else a for a in arrays().values()]
    assert path.read_bytes() == b"".join(dense_record(Tensor.of(array)) for array in halved)
    assert os.listdir(folder) == ["w.pdiparams"]


def test_a_failed_conversion_leaves_the_old_file(command, folder):
    (folder / "w").write_bytes(b"old")
    command("convert", "-", folder / "w", "--plain", input=PLAIN_FILE[:-1], status=1)
    assert (folder / "w").read_bytes() == b"old"
    assert os.listdir(folder) == ["w"]


def test_a_killed_conversion_leaves_the_old_file(program, folder):
    """Ctrl-C ends the command in the same way, with no chance to clean up."""
    (folder / "w").write_bytes(b"old")
    arguments = [program, "convert", "-", folder / "w", "--plain"]
    with subprocess.Popen(arguments, stdin=subprocess.PIPE) as child:
        while len(os.listdir(folder)) < 2:
            child.stdin.write(PLAIN_FILE)
            child.stdin.flush()
        child.kill()
    deadline = time.monotonic() + 10
    while os.listdir(folder) != ["w"] and time.monotonic() < deadline:
        time.sleep(0.05)
    assert os.listdir(folder) == ["w"]
    assert (folder / "w").read_bytes() == b"old"


def test_the_hub_cache_is_found_through_a_chinese_variable(command, samples, folder):
    repository = folder / ".cache/huggingface/hub/models--org--name"
    (repository / "refs").mkdir(parents=True)
    (repository / "refs/main").write_text("a" * 40)
    (snapshot := repository / "snapshots" / ("a" * 40)).mkdir(parents=True)
    shutil.copy(samples / "模型.safetensors", snapshot / "model.safetensors")

    clean = {k: v for k, v in os.environ.items() if not k.startswith(("HF_", "XDG_", "HUGGING"))}
    for variable, value in [("USERPROFILE", folder), ("HF_HUB_CACHE", repository.parent)]:
        result = command("inspect", "org/name", env={**clean, variable: str(value)})
        assert "权重" in result.stdout.decode()
    refused = command("convert", samples / "模型.npz", snapshot / "model.safetensors", status=1)
    assert b"Hugging Face cache" in refused.stderr
    assert b"hub name" not in command("inspect", "C:no-such-model", status=1).stderr


def test_sums_with_either_separator(command, samples, folder):
    shutil.copytree(samples / "分片", folder / "分片", copy_function=shutil.copyfile)  # For Wine.
    for separator in "/\\":
        sums = "".join(
            f"{hashlib.sha256(path.read_bytes()).hexdigest()} *分片{separator}{path.name}\r\n"
            for path in (folder / "分片").iterdir()
        )
        (folder / "SUMS").write_bytes(sums.encode())
        result = command("verify", "分片", "--sums", "SUMS", "--json", cwd=folder)
        assert {each["status"] for each in json.loads(result.stdout)["hashes"]} == {"matched"}


def test_bench_starts_its_trials(command, samples):
    result = command("bench", samples / "模型.safetensors", "--json", "--runs", "1", "--rest", "0")
    assert json.loads(result.stdout)["bytes"] == sum(a.nbytes for a in arrays().values())


def test_a_url_is_handed_over_to_python(command, samples):
    result = command("inspect", f"file://{(samples / '模型.safetensors').as_posix()}")
    assert "权重" in result.stdout.decode()
    command("inspect", f"file://{(samples / '没有').as_posix()}", status=1)


def test_python_runs_the_command_too(samples):
    arguments = [sys.executable, "-m", "loadcombine", "convert", "-", "-", "--plain"]
    assert subprocess.run(arguments, input=PLAIN_FILE, capture_output=True).stdout == PLAIN_FILE
    failed = subprocess.run([*arguments[:3], "inspect", samples / "没有"], capture_output=True)
    assert (failed.returncode, "没有" in failed.stderr.decode()) == (1, True)
