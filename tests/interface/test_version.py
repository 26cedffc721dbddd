"""A new version number must not turn away what was built for an earlier release."""

import re
import subprocess

import pytest
from support.paths import BUILD, ROOT


@pytest.fixture(scope="module")
def version(command):
    return command("--version", text=True).stdout.split()[1]


def find_package(folder, wanted):
    """The version that CMake accepts for `wanted`, going by the build's version file, or None."""
    (folder / "loadcombine-config.cmake").touch()
    (folder / "loadcombine-config-version.cmake").symlink_to(
        BUILD / "loadcombine-config-version.cmake"
    )
    (folder / "CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.22)\n"
        "project(user NONE)\n"
        f"find_package(loadcombine {wanted} PATHS {folder} NO_DEFAULT_PATH)\n"
        "if(loadcombine_FOUND)\n"
        '  message(STATUS "accepted ${loadcombine_VERSION}")\n'
        "endif()\n"
    )
    configure = ["cmake", "-G", "Ninja", "-S", folder, "-B", folder / "build"]
    printed = subprocess.run(configure, capture_output=True, text=True, check=True).stdout
    accepted = re.search(r"accepted (\S+)", printed)
    return accepted and accepted[1]


@pytest.mark.parametrize("wanted", ["0.1", "0.1.0", "0.2"])
def test_find_package_accepts_a_request_for_any_release(tmp_path, version, wanted):
    assert find_package(tmp_path, wanted) == version


def test_find_package_refuses_a_request_for_a_later_version(tmp_path):
    assert find_package(tmp_path, "99") is None


def test_the_c_library_keeps_the_soname_of_the_first_release():
    library = BUILD / "lib/libloadcombine_c.so.1"
    dynamic = subprocess.run(["readelf", "-d", library], capture_output=True, text=True, check=True)
    assert re.search(r"\(SONAME\).*\[libloadcombine_c\.so\.1\]", dynamic.stdout)


@pytest.mark.parametrize("name", ["indexed", "bpe", "unigram", "tagger"])
def test_files_that_the_first_release_wrote_pass_their_checksums(command, name):
    command("verify", ROOT / f"tests/golden/{name}-v1.pdiparams")


def test_the_changelog_starts_with_this_version(version):
    assert re.search(r"^## (\S+)", (ROOT / "CHANGELOG.md").read_text(), re.M)[1] == version
