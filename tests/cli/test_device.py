"""--device, and the bundle for GPU machines."""

import json
import re
import subprocess

import pytest
from support.gpu import no_gpu, simulated_gpu
from support.paths import BIN, BUILD, ROOT
from support.records import Tensor, dense_record


@pytest.fixture
def model(tmp_path):
    (tmp_path / "w").write_bytes(dense_record(Tensor.random("float32", [1000, 1000])))
    return tmp_path / "w"


def test_load_goes_to_the_device_that_is_named(command, model):
    run = command("load", model, "--device", "cuda:1", "--fp16", "--json", env=simulated_gpu())
    result = json.loads(run.stdout)
    assert (result["device"], result["tensor_bytes"]) == ("cuda:1", 2_000_000)
    assert b"on cuda:0" in command("load", model, "--device", "cuda", env=simulated_gpu()).stdout


@pytest.mark.parametrize(
    ("device", "variables", "message"),
    [
        ("cuda:2", {}, b"there is no cuda:2: this process sees 2 GPUs"),
        ("cuda:0", {"SIMULATED_CUDA_DEVICES": "0"}, b"CUDA_VISIBLE_DEVICES"),
        ("cuda:0", {"SIMULATED_CUDA_BYTES": "1000"}, b"4000000 bytes with 1000 of 1000 free"),
    ],
)
def test_what_the_device_lacks_is_named(command, model, device, variables, message):
    run = command("load", model, "--device", device, status=1, env=simulated_gpu(**variables))
    assert message in run.stderr


def test_without_a_gpu_only_a_load_onto_one_fails(command, model):
    command("load", model, "--device", "cpu", env=no_gpu())
    assert b"no GPU" in command("load", model, "--device", "cuda", status=1, env=no_gpu()).stderr
    for wrong in ("gpu", "cuda:", "cuda:-1", "cuda:1x"):
        command("load", model, "--device", wrong, status=2)


@pytest.mark.skipif(not (BIN / "gpu_bench").exists(), reason="the benchmarks are not built")
def test_the_bundle_runs_from_an_empty_folder(tmp_path):
    simulated = simulated_gpu()
    subprocess.run([ROOT / "scripts/gpu-check", "--pack", "b.tar.gz"], cwd=tmp_path, check=True)
    assert (tmp_path / "b.tar.gz").stat().st_size < 64 << 20
    subprocess.run(["tar", "-xzf", "b.tar.gz"], cwd=tmp_path, check=True)

    carried = [library.name for library in (tmp_path / "gpu-check/lib").iterdir()]
    runtimes = ("libc.", "libm.", "libdl.", "librt.", "libpthread.", "libgcc_s.", "libstdc++.")
    for program in (tmp_path / "gpu-check/bin").iterdir():
        for name in re.findall(r"(\S+) =>", subprocess.check_output(["ldd", program], text=True)):
            assert name in carried or name.startswith((*runtimes, "/"))  # A path is the loader's.

    assert subprocess.run(["gpu-check/run"], cwd=tmp_path, env=no_gpu()).returncode == 77
    assert (tmp_path / "gpu-results/summary.txt").read_text().startswith("no GPU")

    subprocess.run(["gpu-check/run", "out", "0.02"], cwd=tmp_path, env=simulated)
    assert "tests: passed" in (tmp_path / "out/summary.txt").read_text()
    table = (tmp_path / "out/benchmark.md").read_text()
    assert all(row in table for row in ("simulated", "the limit", "baseline", "| loadcombine |"))


def test_a_driver_that_lacks_a_function_is_called_too_old(command, tmp_path):
    (tmp_path / "libcuda.so.1").symlink_to(BUILD / "lib/libloadcombine_c.so")
    arguments = ["load", ROOT / "tests/golden/indexed-v1.pdiparams", "--device", "cuda"]
    result = command(*arguments, env={"LD_LIBRARY_PATH": tmp_path}, status=1)
    assert b"driver is too old" in result.stderr
