"""The command under failing system calls, and without permission or room."""

import ctypes
import itertools
import os
import resource
import subprocess

import pytest
from support import faults
from support.indexed import digest, indexed_file, plain_file
from support.paths import BIN
from support.records import Tensor, program

RECORDS = [(b"b", Tensor.random("float32", [2])), (b"w", Tensor.random("float32", [700_000]))]
PLAIN, INDEXED = plain_file(RECORDS), indexed_file(RECORDS)


@pytest.fixture
def parameters(tmp_path):
    (tmp_path / "m.pdmodel").write_bytes(program({name: t.shape for name, t in RECORDS}))
    (tmp_path / "m.pdiparams").write_bytes(PLAIN)
    return tmp_path / "m.pdiparams"


def results(arguments, calls, effect):
    for count in faults.counts_for(effect):
        for first in itertools.count():
            fault = f"{calls} {first} {count} {effect}"
            env = {"LD_PRELOAD": faults.LIBRARY, "LOADCOMBINE_TEST_FAULT": fault}
            result = subprocess.run(
                [BIN / "loadcombine", *arguments], env=env, capture_output=True, text=True
            )
            if "[fault]" not in result.stderr:
                assert result.returncode == 0
                assert first > 0 or "pthread" in calls
                break
            yield result


@pytest.mark.parametrize(("calls", "effect", "cause"), faults.READS)
def test_verify_under_any_fault(parameters, calls, effect, cause):
    for result in results(["verify", parameters], calls, effect):
        if result.returncode == 0:
            assert digest(RECORDS) in result.stdout
            assert "m.pdmodel" in result.stdout
        else:
            assert (result.returncode, result.stdout) == (1, "")
            assert cause in result.stderr


@pytest.mark.parametrize(("calls", "effect", "cause"), faults.READS[:3] + faults.WRITES)
def test_convert_in_place_under_any_fault(parameters, calls, effect, cause):
    def restoring():
        for result in results(["convert", parameters, parameters], calls, effect):
            yield result, parameters.read_bytes()
            parameters.write_bytes(PLAIN)

    for result, left in restoring():
        assert result.returncode == 0 or cause in result.stderr
        assert left in ([INDEXED] if result.returncode == 0 else [PLAIN, INDEXED])
        assert sorted(os.listdir(parameters.parent)) == ["m.pdiparams", "m.pdmodel"]


def without_privileges():
    """Has root's next program obey permissions."""
    drop_from_bounding_set, overrides = 24, (1, 2)
    for capability in overrides if os.geteuid() == 0 else ():
        if ctypes.CDLL(None).prctl(drop_from_bounding_set, capability, 0, 0, 0) != 0:
            raise OSError


def test_no_permission_is_given_as_the_reason(command, parameters, tmp_path):
    def error_of(path, mode, *arguments):
        before = path.stat().st_mode
        path.chmod(mode)
        try:
            return command(*arguments, status=1, preexec_fn=without_privileges).stderr
        except subprocess.SubprocessError:
            pytest.skip("root cannot give up its privileges here")
        finally:
            path.chmod(before)

    for path in (parameters, parameters.with_suffix(".pdmodel"), tmp_path):
        assert b"Permission denied" in error_of(path, 0, "load", parameters)
    assert b"cannot list the folder: Permission" in error_of(tmp_path, 0o100, "load", tmp_path)
    for path, mode in ((parameters, 0o400), (tmp_path, 0o500)):
        assert b"Permission denied" in error_of(path, mode, "convert", parameters, parameters)
    assert parameters.read_bytes() == PLAIN
    assert len(os.listdir(tmp_path)) == 2

    parameters.with_suffix(".pdmodel").rename(tmp_path / "model").chmod(0)
    warning = command("load", parameters, preexec_fn=without_privileges).stderr
    assert b"may be the model's program" in warning


def test_writing_under_a_cap_on_file_size(command, parameters, tmp_path):
    def cap():
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))

    result = command("convert", parameters, tmp_path / "new/out", status=1, preexec_fn=cap)
    assert b"File too large" in result.stderr
    assert len(os.listdir(tmp_path)) == 2
