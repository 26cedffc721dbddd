"""The launcher checks the plugin before the program starts, and ends no process after that."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest
from support.launching import compiler, copying_compiler, python

import loadcombine.paddle as plugin

LAUNCHER = ("-m", "loadcombine.paddle")


@pytest.fixture(autouse=True)
def without_prebuilt_plugins(monkeypatch):
    monkeypatch.setenv("LOADCOMBINE_PADDLE_PREBUILT", "0")


@pytest.fixture
def script(tmp_path):
    (tmp_path / "script.py").write_text("print('started', flush=True)\n")
    return tmp_path / "script.py"


def refusal(script, **variables):
    script.write_text("print('started', flush=True)\nimport os, paddle\n")
    result = python(*LAUNCHER, script, status=1, **variables)
    assert not result.stdout
    assert result.stderr.startswith("loadcombine: ")
    assert "Traceback" not in result.stderr
    return result.stderr


@pytest.mark.parametrize(
    ("variables", "reason"),
    [
        ({}, "no such header"),
        ({"CXX": "/absent"}, "install g++"),
        ({"CXX": "'c++"}, "set CXX"),
        ({"LOADCOMBINE_CACHE": "/dev/null/cache"}, "LOADCOMBINE_CACHE says where"),
        ({"LOADCOMBINE_PADDLE_MODE": "fast"}, "LOADCOMBINE_PADDLE_MODE must be"),
    ],
)
def test_the_program_does_not_start_if_the_plugin_cannot_be_built(
    tmp_path, script, variables, reason
):
    failing = compiler(tmp_path, "echo 'no such header' >&2; exit 1")
    assert reason in refusal(script, **failing | variables)


def test_a_program_that_does_not_import_paddle_starts_without_a_compiler(tmp_path, script):
    result = python(*LAUNCHER, script, CXX="/absent", LOADCOMBINE_CACHE=str(tmp_path))
    assert result.stdout == "started\n"
    assert result.stderr.startswith("loadcombine: warning: ")
    assert "install g++" in result.stderr


def test_the_program_does_not_start_if_the_cached_plugin_cannot_be_enabled(tmp_path, script):
    library = Path(plugin.library_path())
    cached = shutil.copytree(library.parent, tmp_path / library.parent.name) / library.name
    built = library.read_bytes()
    for content, reason in [
        (b"", "too short"),
        (built[:8192], "crashed"),
        (built.replace(b"load_combine\0", b"load_combina\0"), "its kernel registry has no"),
    ]:
        cached.write_bytes(content)
        message = refusal(script, LOADCOMBINE_CACHE=str(tmp_path))
        assert str(cached) in message
        assert reason in message


def test_the_program_uses_the_launchers_build(tmp_path, script):
    script.write_text(
        "import os\n"
        "os.environ['CXX'] = '/absent'\n"
        "import paddle\n"
        "print('libloadcombine_paddle.so' in open('/proc/self/maps').read())\n"
    )
    result = python(*LAUNCHER, script, **copying_compiler(tmp_path, plugin.library_path()))
    assert result.stdout == "True\n"


def test_a_pool_finishes_if_its_workers_cannot_enable_the_plugin(tmp_path, script):
    script.write_text(
        "import multiprocessing, os\n"
        "def start():\n"
        "    import paddle\n"
        "def work(number):\n"
        "    import paddle\n"
        "    return int(paddle.to_tensor(number) * 2)\n"
        "if __name__ == '__main__':\n"
        f"    os.environ.update(CXX='/absent', LOADCOMBINE_CACHE='{tmp_path}')\n"
        "    with multiprocessing.get_context('spawn').Pool(1, start) as pool:\n"
        "        print(pool.map_async(work, [1, 2]).get(timeout=300))\n"
        "        pool.close(); pool.join()\n"
    )
    result = python(*LAUNCHER, script)
    assert result.stdout == "[2, 4]\n"
    assert result.stderr.count("uses Paddle's own loader: the Paddle plugin takes a C++") == 1


def test_a_program_starts_with_a_warning_if_the_launcher_finds_no_paddle(tmp_path, script):
    (tmp_path / "paddle.py").write_text("")
    path = os.pathsep.join(filter(None, [str(tmp_path), os.environ.get("PYTHONPATH")]))
    result = python(*LAUNCHER, script, PYTHONPATH=path)
    assert result.stdout == "started\n"
    assert "finds no Paddle" in result.stderr


def test_a_command_ignores_only_the_signals_that_it_would_alone():
    command = ["grep", "SigIgn", "/proc/self/status"]
    assert python(*LAUNCHER, *command).stdout == subprocess.check_output(command, text=True)
