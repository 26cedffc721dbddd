"""The wheel's `loadcombine` program finds its package wherever an installer has put the two."""

import os
import shutil
import subprocess
import sysconfig
from pathlib import Path

import pytest
from support.paths import ROOT

import loadcombine
from loadcombine._files import PACKAGE

LAUNCHER = PACKAGE / "bin/loadcombine"
MODEL = ROOT / "tests/golden/indexed-v1.pdiparams"

pytestmark = pytest.mark.skipif(not LAUNCHER.exists(), reason="the package is not from a wheel")


def install(prefix, site, version=loadcombine.__version__, package=PACKAGE):
    (prefix / site / f"loadcombine-{version}.dist-info").mkdir(parents=True)
    (prefix / site / "loadcombine").symlink_to(package)
    (prefix / "bin").mkdir(exist_ok=True)
    return Path(shutil.copy(LAUNCHER, prefix / "bin"))


def run(program, *arguments):
    environment = os.environ | {"PATH": "/absent"}
    return subprocess.run([program, *arguments], env=environment, capture_output=True, text=True)


def assert_works(program):
    result = run(program, "inspect", MODEL)
    assert result.returncode == 0, result.stderr
    assert "b.two_blocks" in result.stdout


def test_the_command_on_path_is_native_and_so_is_the_one_in_the_package():
    for program in (Path(sysconfig.get_path("scripts"), "loadcombine"), LAUNCHER):
        assert program.read_bytes().startswith(b"\x7fELF")
        assert_works(program)
        assert run(program, "inspect", "absent").returncode == 1
        assert run(program, "--no-such-option").returncode == 2


@pytest.mark.parametrize(
    "site",
    [
        "lib/python3.11/site-packages",  # Virtual environments, conda and --user.
        "lib64/python3.13/site-packages",  # Fedora.
        "lib/python3.11/dist-packages",  # Debian's /usr/local.
        "lib/python3/dist-packages",  # Debian's /usr.
        ".",  # pip install --target.
    ],
)
def test_each_layout_and_a_link_to_it_as_pipx_makes(site, tmp_path):
    program = install(tmp_path / "模型 [a]*\\", site)
    assert_works(program)
    (tmp_path / "link").symlink_to(program)
    assert_works(tmp_path / "link")


def test_another_pythons_older_release_is_passed_over(tmp_path):
    (tmp_path / "older").mkdir()
    for module in PACKAGE.glob("_native*.so"):
        (tmp_path / "older" / module.name).write_text("not a library")
    install(tmp_path, "lib/python3.12/site-packages", "0.0.1", tmp_path / "older")
    assert_works(install(tmp_path, "lib/python3.13/site-packages"))


def test_an_unknown_layout_goes_through_python(tmp_path):
    program = install(tmp_path, "somewhere/else")
    result = run(program, "inspect", MODEL)
    assert result.returncode == 127
    assert "python -m loadcombine" in result.stderr

    shutil.copy(Path(sysconfig.get_path("scripts"), "loadcombine-python"), program.parent)
    assert_works(program)
