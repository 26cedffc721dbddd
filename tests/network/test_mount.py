"""Models on a FUSE mount that behaves as a network file system."""

import re
import subprocess

import numpy as np
import pytest
from support.indexed import indexed_file
from support.network.fuse_mount import fuse_mount
from support.paths import BIN
from support.records import Tensor, tensors_of

import loadcombine

safetensors = pytest.importorskip("safetensors.numpy")

MODES = ["auto", "copy", "direct", "map"]


@pytest.fixture(scope="module")
def mount(start, models):
    return start(fuse_mount(models[0]))


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    """A folder with a model that is large enough to be read as cold files are, and its arrays."""
    folder = tmp_path_factory.mktemp("large")
    arrays = {f"w{i}": np.arange(i, i + (1 << 20), dtype=np.int32) for i in range(10)}
    safetensors.save_file(arrays, folder / "model.safetensors")
    return folder, arrays


@pytest.mark.parametrize("mode", MODES)
def test_each_format_in_each_mode(mount, models, model_path, mode):
    mount.drop_cache()
    assert tensors_of(loadcombine.load(mount.path / model_path, mode=mode)) == tensors_of(models[1])
    assert mount.link.bytes_sent >= sum(array.nbytes for array in models[1].values())


def test_the_mount_is_recognised(mount, models):
    reports = []
    for folder in (mount.path, models[0]):
        mount.drop_cache()
        loadcombine.load(folder / "model.safetensors", report=reports.append)
    assert ["network" in report.reason for report in reports] == [True, False]


@pytest.mark.parametrize("mode", MODES)
def test_a_large_cold_file_crosses_the_link_about_once(start, large, mode):
    folder, arrays = large
    mount = start(fuse_mount(folder))
    np.testing.assert_equal(loadcombine.load(mount.path / "model.safetensors", mode=mode), arrays)
    assert 1 <= mount.link.bytes_sent / (folder / "model.safetensors").stat().st_size < 1.25


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("fault", ["fails", "dies"])
def test_a_fault_of_the_server_in_mid_load_is_an_error_and_no_signal(start, large, mode, fault):
    mount = start(fuse_mount(large[0]))
    path = mount.path / "model.safetensors"

    def fail():
        mount.link.failure_share = 1

    with mount.link.midway(8 << 20, fail if fault == "fails" else mount.server.kill):
        command = [BIN / "loadcombine", "load", path, "--mode", mode]
        result = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert result.returncode == 1
    assert str(path) in result.stderr
    assert re.search("Input/output error" if fault == "fails" else "abort|connected", result.stderr)


def test_a_fault_while_a_small_mapping_is_verified_is_an_error_and_no_signal(start, tmp_path):
    """It is too small to be prefetched."""
    name = "model.pdiparams"
    (tmp_path / name).write_bytes(indexed_file([(b"w", Tensor.of(np.ones(3 << 18, np.float32)))]))
    mount = start(fuse_mount(tmp_path))
    with mount.link.midway(1 << 20, lambda: setattr(mount.link, "failure_share", 1)):
        command = [BIN / "loadcombine", "load", mount.path / name, "--mode=map", "--verify-mapped"]
        result = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert result.returncode == 1
    assert "Input/output error" in result.stderr
