"""These run in a Python for Windows that has the wheel. release/checks/windows sets that up."""

import os
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest


@pytest.fixture(autouse=True, scope="session")
def samples():
    """The folder that samples.py has filled."""
    if sys.platform != "win32":
        pytest.skip("for Windows; release/checks/windows runs it under Wine")
    return Path(os.environ["LOADCOMBINE_SAMPLES"])


@pytest.fixture(scope="session")
def program(samples):
    return Path(sysconfig.get_path("scripts"), "loadcombine.exe")


@pytest.fixture(scope="session")
def command(program):
    def run(*arguments, status=0, **options):
        result = subprocess.run([program, *arguments], capture_output=True, **options)
        assert result.returncode == status, result.stderr
        return result

    return run


@pytest.fixture
def folder(tmp_path):
    """An empty one, with a name that no ANSI code page can spell."""
    path = tmp_path / "模型 Ж😀"
    path.mkdir()
    return path
