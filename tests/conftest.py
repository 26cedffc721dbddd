"""Fixtures for the tests that drive the built programs. LOADCOMBINE_BUILD names the build."""

import difflib
import json
import subprocess
from pathlib import Path

import pytest
from support.paths import BIN, ROOT, SHARED_MODELS


@pytest.fixture(scope="session")
def command():
    """Runs the loadcombine command and checks its exit status."""

    def run(*arguments, status=0, **options):
        result = subprocess.run([BIN / "loadcombine", *arguments], capture_output=True, **options)
        assert result.returncode == status, result.stderr
        return result

    return run


@pytest.fixture(scope="session")
def inspect(command):
    return lambda *arguments: json.loads(command("inspect", "--json", *arguments).stdout)["entries"]


@pytest.fixture(scope="session")
def shared_models():
    if not SHARED_MODELS.is_dir():
        pytest.skip("the folder of real models is absent; set LOADCOMBINE_MODELS")
    return SHARED_MODELS


@pytest.fixture(scope="session")
def assert_pinned(request):
    """Holds an interface, given as lines, to its list in tests/interface."""

    def check(name, lines):
        path = ROOT / "tests/interface" / name
        if request.config.getoption("--pin"):
            path.write_text("".join(line + "\n" for line in lines))
        pinned = path.read_text().splitlines()
        changes = "\n".join(difflib.unified_diff(pinned, lines, lineterm="", n=1))
        assert not changes, f"A lost line can break users. If none does, run --pin.\n{changes}"

    return check


def pytest_addoption(parser):
    parser.addoption("--all-floats", action="store_true", help="cast all 2^32 float32 inputs")
    parser.addoption("--mutants", type=int, default=1500, help="how many to compare with Paddle")
    parser.addoption("--strings", type=int, default=3000, help="how many for each tokenizer")
    parser.addoption("--pin", action="store_true", help="write the lists of the interfaces anew")
    parser.addoption("--corpus", type=Path, help="a folder of more inputs to compare with Paddle")
