"""The command as a person or a script meets it."""

import json
import os
import pty
import subprocess
import time
import unicodedata

import pytest
from support.paths import BIN, ROOT
from support.records import Tensor, dense_record, program, vocab_record

WEIGHTS = dense_record(Tensor.random("float32", [2, 3], [[0, 2]]))
STEP = dense_record(Tensor.random("int64", []))
VOCAB = vocab_record([("\u00e9".encode(), 0), ("e\u0301".encode(), 1), (b"\xff", 2)])


@pytest.fixture
def mixed(tmp_path):
    path = tmp_path / "mixed.pdiparams"
    path.write_bytes(WEIGHTS + VOCAB + STEP)
    return path


def test_help_and_version(command):
    assert b"Examples:" in command("--help").stdout
    assert b"--fp16" in command("load", "--help").stdout
    for name in command("__complete", "", text=True).stdout.split():
        page = command(name, "--help", text=True).stdout
        assert f"loadcombine {name} " in page.split("Examples:")[1]
        assert "{false}" not in page
    assert command("--version").stdout.startswith(b"loadcombine 0.")


@pytest.mark.parametrize(
    "arguments",
    [[], ["frobnicate"], ["load"], ["load", "x", "--threads", "-1"], ["inspect", "x", "y"]],
)
def test_wrong_usage_exits_with_2(command, arguments):
    result = command(*arguments, status=2)
    assert result.stderr
    assert not result.stdout


@pytest.mark.parametrize("name", ["inspect", "verify", "load"])
def test_bad_input_exits_with_1_and_prints_no_result(command, mixed, name):
    mixed.write_bytes(mixed.read_bytes()[:-1])
    result = command(name, mixed, status=1)
    assert b"mixed.pdiparams: record 2" in result.stderr
    assert not result.stdout


def test_inspect_json(inspect, mixed):
    vocab_at = len(WEIGHTS)
    assert inspect(mixed) == [
        {
            "name": None,
            "kind": "dense",
            "offset": 50,
            "bytes": 24,
            "dtype": "float32",
            "shape": [2, 3],
            "lod": [[0, 2]],
        },
        {
            "name": None,
            "kind": "vocab",
            "offset": vocab_at + 8,
            "bytes": len(VOCAB) - 8,
            "tokens": 3,
        },
        {
            "name": None,
            "kind": "dense",
            "offset": vocab_at + len(VOCAB) + 22,
            "bytes": 8,
            "dtype": "int64",
            "shape": [],
            "lod": [],
        },
    ]


def test_inspect_table(command, mixed):
    assert command("inspect", mixed, text=True).stdout.splitlines() == [
        "#  type     shape                size  name",
        "0  float32  [2, 3], 1 LoD level  24 B  -",
        "1  vocab    3 tokens             42 B  -",
        "2  int64    []                    8 B  -",
        "2 tensors and 1 vocabulary, 74 B; no program names them",
    ]


def test_names_from_a_file_stay_text(command, inspect, tmp_path):
    name = '\x1b[2J"世😀\n'.encode() + b"\xff"
    (tmp_path / "m.pdmodel").write_bytes(program({name: [2, 3]}))
    (tmp_path / "m.pdiparams").write_bytes(WEIGHTS)
    assert inspect(tmp_path)[0]["name"] == name.decode(errors="replace")
    table = command("inspect", tmp_path, env={"LC_ALL": "C"}).stdout.decode()
    assert '\\x1b[2J"世😀\\x0a\\xff' in table


def test_load_casts_floats_only_and_warns_of_dropped_tokens(command, mixed):
    result = command("load", mixed, "--fp16", "--json", "--threads", "1")
    report = json.loads(result.stdout)
    assert (report["tensor_bytes"], report["dropped_tokens"], report["threads"]) == (12 + 8, 2, 1)
    assert b'dropped 2 tokens: "\xc3\xa9" (id 0, collision) "\\xff" (id 2, invalid' in result.stderr
    assert command("verify", mixed, "--exact-vocab").stderr == b""


def test_load_says_what_it_chose_and_where_the_time_went(command, mixed):
    def report(*arguments, **options):
        return json.loads(command("load", "--json", *arguments, **options).stdout)

    chosen = report(mixed)
    assert (chosen["method"], chosen["reason"]) == ("buffered", "the load is small")
    assert 0 < sum(chosen["step_seconds"].values()) <= chosen["seconds"]
    assert report(mixed, "--mode=copy")["reason"] == "the mode is copy"
    piped = report("-", "--mode=direct", input=mixed.read_bytes())
    assert (piped["method"], piped["direct_bytes"]) == ("buffered", 0)


@pytest.mark.parametrize("name", ["inspect", "verify", "load"])
def test_standard_input_as_a_pipe_and_as_a_file(command, mixed, name):
    with mixed.open("rb") as file:
        for how in ({"input": mixed.read_bytes()}, {"stdin": file}):
            assert json.loads(command(name, "-", "--json", **how).stdout)["records"] == 3
    assert b"<stdin>" in command(name, "-", input=WEIGHTS[:-1], status=1).stderr


def test_an_unknown_cast_variant_is_an_error(command, mixed):
    result = command("load", mixed, "--fp16", env={"LOADCOMBINE_CAST": "abacus"}, status=1)
    assert b"portable" in result.stderr


def test_a_result_that_cannot_be_written_is_an_error(mixed):
    with open("/dev/full", "wb") as full:
        result = subprocess.run(
            [BIN / "loadcombine", "inspect", mixed], stdout=full, stderr=subprocess.PIPE
        )
    assert result.returncode == 1
    assert b"No space left" in result.stderr


def test_a_reader_that_stops_early_gets_no_complaint(tmp_path):
    (tmp_path / "many").write_bytes(WEIGHTS * 20_000)  # Its table is more than a pipe holds.
    line = ["sh", "-c", '"$0" inspect many | head -n 1', BIN / "loadcombine"]
    result = subprocess.run(line, cwd=tmp_path, capture_output=True, text=True)
    assert (result.stdout.split(), result.stderr) == (["#", "type", "shape", "size", "name"], "")


def test_columns_line_up_behind_wide_and_combining_characters(command):
    def columns(text):
        wide = sum(unicodedata.east_asian_width(c) == "W" for c in text)
        return len(text) + wide - sum(unicodedata.combining(c) > 0 for c in text)

    tagger = ROOT / "tests/golden/tagger-v1.pdiparams"
    lines = command("tag", tagger, "世 да\u0301 нет", text=True).stdout.strip("\n").splitlines()
    before_last_cell = [line.rpartition(" ")[0] for line in lines]
    assert len(lines) > 3
    assert len({columns(cells) for cells in before_last_cell}) == 1


def test_long_work_shows_progress_on_a_terminal():
    screen, terminal = pty.openpty()
    arguments = [BIN / "loadcombine", "verify", "-"]
    with subprocess.Popen(
        arguments, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=terminal
    ) as process:
        os.close(terminal)
        # More than a pipe holds, so that the pause starts only once the command is reading.
        process.stdin.write(WEIGHTS * 5000)
        process.stdin.flush()
        time.sleep(0.5)
        assert process.communicate(WEIGHTS)[0].startswith(b"OK: 5001 tensors")
    assert b"kB read" in os.read(screen, 4096)
    os.close(screen)


def test_a_real_model_cut_at_every_length(command, shared_models, tmp_path):
    folder = shared_models / "custom_gap"
    whole = (folder / "custom_gap.pdiparams").read_bytes()
    arguments = ["load", tmp_path / "cut", "--program", folder / "custom_gap.pdmodel"]
    for length in range(len(whole)):
        (tmp_path / "cut").write_bytes(whole[:length])
        assert b"cut: record" in command(*arguments, status=1).stderr


def test_stand_ins_for_a_model_are_named(command, shared_models):
    assert b"git lfs pull" in command("inspect", shared_models / "lfs_pointer", status=1).stderr


def test_io_uring_can_be_turned_off(command, tmp_path):
    (path := tmp_path / "large").write_bytes(dense_record(Tensor.random("uint8", [8 << 20])))

    def report(name, *flags):
        return json.loads(command(name, path, "--json", *flags).stdout)

    assert report("verify", "--no-io-uring") == report("verify")
    default, off = (report("load", "--mode", "direct", *flags) for flags in ([], ["--no-io-uring"]))
    assert default["is_reload"] is off["is_reload"] is False
    if default["method"] != "direct-io_uring":
        pytest.skip("this machine refuses io_uring or direct reads")
    assert off["method"] == "direct-threads"
