"""loadcombine bench: what it reports, and what it does to the page cache. No time is asserted."""

import json
import mmap
import os
import pty
import signal
import statistics
import struct
import subprocess
import tarfile

import numpy as np
import pytest
from safetensors.numpy import save_file
from support.page_cache import cached_share
from support.paths import BIN
from support.records import Tensor, dense_record, program

MODES = ["auto", "copy", "direct", "map"]
LIMITS = ["plain read", "plain direct read"]
STATES = ["cold", "first", "repeated"]
WEIGHTS = np.arange(1 << 18, dtype=np.float32)


def drop(path):
    with path.open("rb") as file:
        os.fsync(file.fileno())
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    if cached_share(path) > 0:
        pytest.skip("the temporary folder is always in memory")


@pytest.fixture
def model(tmp_path):
    save_file({"w": WEIGHTS}, tmp_path / "model.safetensors")
    return tmp_path / "model.safetensors"


@pytest.fixture
def bench(command):
    def run(*arguments, runs=1, **options):
        arguments = "--json", "--rest", "0", "--runs", str(runs), *arguments
        report = json.loads(command("bench", *arguments, **options).stdout)
        return report | {"methods": {method["name"]: method for method in report["methods"]}}

    return run


def test_each_method_is_timed_in_each_state_and_the_advice_follows_the_times(bench, model):
    save_file({"w": np.tile(WEIGHTS, 16)}, model)
    drop(model)
    report = bench(model, runs=4)
    methods = report["methods"]
    assert list(methods) == MODES + LIMITS
    assert [name for name in methods if methods[name]["is_limit"]] == LIMITS
    assert (report["records"], report["bytes"]) == (1, 16 * WEIGHTS.nbytes)
    assert (report["files"], report["file_bytes"]) == ([str(model)], model.stat().st_size)
    assert methods["map"]["mapped_bytes"] == report["bytes"]
    assert methods["plain direct read"]["first"] is None
    for times in (methods[name][state] for name in [*MODES, LIMITS[0]] for state in STATES):
        assert len(times["seconds"]) == 4
        assert times["median"] == pytest.approx(statistics.median(times["seconds"]))

    def wins(name, other):
        pairs = [(methods[name][state], methods[other][state]) for state in ("cold", "first")]
        return any(
            max(a["seconds"]) < min(b["seconds"])
            and b["median"] >= max(1.1 * a["median"], a["median"] + 1e-3)
            for a, b in pairs
        )

    is_distinct = {"copy": True, "direct": methods["direct"]["direct_bytes"] > 0, "map": True}
    winners = [name for name in is_distinct if is_distinct[name] and wins(name, "auto")]
    named = [reason.split()[2] for reason in report["reasons"] if reason.startswith("Beside auto")]
    assert named == winners
    assert report["mode"] == ("copy" if "copy" in winners and not wins("auto", "copy") else "auto")


def test_the_table(command, model):
    result = command("bench", "--runs", "1", "--", model, text=True)
    assert "page cache" in result.stderr
    assert "\r" not in result.stderr
    lines = result.stdout.splitlines()
    assert lines[0].startswith("1 record, 1.05 MB in 1 file")
    assert [line.split("  ")[0] for line in lines[2:9]] == ["ms", *MODES, *LIMITS]
    assert lines[-2:] == [
        "Use --mode auto, the default.",
        "Fewer than 3 runs cannot tell a gain from noise.",
    ]


def test_only_the_models_files_are_dropped_and_each_is_left_as_it_was(bench, tmp_path):
    cached, cold, other = (tmp_path / name for name in ("a.safetensors", "b.safetensors", "c.bin"))
    save_file({"a": WEIGHTS}, cached)
    save_file({"b": np.tile(WEIGHTS, 8)}, cold)
    other.write_bytes(WEIGHTS.tobytes())
    index = {"weight_map": {"a": cached.name, "b": cold.name}}
    (tmp_path / "model.safetensors.index.json").write_text(json.dumps(index))
    drop(cold)

    report = bench(tmp_path)
    assert report["files"] == [str(cached), str(cold)]
    assert report["methods"]["auto"]["cold"]
    assert [cached_share(path) for path in (cached, cold, other)] == [1, 0, 1]


def test_a_paddle_model_is_its_parameters_or_its_archive(bench, tmp_path):
    folder = tmp_path / "m"
    folder.mkdir()
    (folder / "m.pdiparams").write_bytes(dense_record(Tensor.of(WEIGHTS)))
    (folder / "m.pdmodel").write_bytes(program({b"w": [len(WEIGHTS)]}))
    assert bench(folder)["files"] == [str(folder / "m.pdiparams")]
    for name, mode in ("m.tar", "w"), ("m.tar.gz", "w:gz"):
        with tarfile.open(tmp_path / name, mode) as archive:
            archive.add(folder, "m")
        assert bench(tmp_path / name / "m")["files"] == [str(tmp_path / name)]


def test_a_model_of_the_hubs_cache(bench, model, tmp_path):
    repository = tmp_path / "hub/models--org--name"
    snapshot = repository / "snapshots" / ("a" * 40)
    snapshot.mkdir(parents=True)
    (repository / "refs").mkdir()
    (repository / "refs/main").write_text(snapshot.name)
    (snapshot / model.name).symlink_to(model)
    report = bench("org/name", env=os.environ | {"HF_HUB_CACHE": str(repository.parent)})
    assert report["files"] == [str(snapshot / model.name)]


def test_a_file_that_stays_cached_gets_no_cold_times(bench, model):
    with model.open("rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as view:
        view.read()
        report = bench(model)
    assert [method["cold"] for method in report["methods"].values()] == [None] * 6
    assert report["methods"]["auto"]["first"]
    assert any("100% of the model stayed in the page cache" in note for note in report["notes"])


def test_the_options_reach_each_load(bench, command, model):
    report = bench(model, "--dtype", "bfloat16")
    assert report["methods"]["map"]["mapped_bytes"] == 0
    assert any(note.startswith("map had to copy 1.05 MB") for note in report["notes"])

    failed = command("bench", model, "--limit", "memory=1000", status=1)
    assert command("load", model, "--limit", "memory=1000", status=1).stderr in failed.stderr
    assert not failed.stdout


def test_pipes_are_refused_without_being_opened(command, model, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    for arguments in ["-"], [tmp_path / "pipe"], [model, "--program", tmp_path / "pipe"]:
        assert b"not a pipe" in command("bench", *arguments, status=1, timeout=60).stderr


def test_a_model_larger_than_memory_is_refused(command, model):
    size = 1 << 43
    header = json.dumps({"w": {"dtype": "U8", "shape": [size], "data_offsets": [0, size]}}).encode()
    model.write_bytes(struct.pack("<Q", len(header)) + header)
    os.truncate(model, 8 + len(header) + size)
    error = command("bench", model, status=1).stderr
    model.unlink()
    assert b"a load takes 8.80 TB" in error
    assert b"dropping" not in error


def test_a_terminal_shows_progress_and_ctrl_c_restores_the_cache(model):
    drop(model)
    model.read_bytes()
    screen, terminal = pty.openpty()
    arguments = [BIN / "loadcombine", "bench", model, "--runs", "1000"]
    with subprocess.Popen(
        arguments,
        stdout=subprocess.PIPE,
        stderr=terminal,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        os.close(terminal)
        shown = b""
        while b"loads, round 1 of 1000: direct" not in shown:
            shown += os.read(screen, 4096)
        process.send_signal(signal.SIGINT)
        assert process.communicate()[0] == b""
    os.close(screen)
    assert process.returncode == -signal.SIGINT
    assert cached_share(model) == 1


@pytest.mark.parametrize("option", [["--runs", "0"], ["--rest", "-1"], ["--keep-dtype", "w"]])
def test_wrong_usage(command, model, option):
    command("bench", model, *option, status=2)
