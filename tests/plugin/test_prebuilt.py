"""A prebuilt plugin is chosen only for exactly the Paddle that it was built for.

release/checks/plugins runs the real ones.
"""

import paddle
import pytest

import loadcombine
from loadcombine._adapters.paddle import build, recipe

# As in paddle/version/__init__.py of PyPI's paddlepaddle 3.3.1.
RELEASE = {
    "full_version": "3.3.1",
    "commit": "7688495538f4d6c1893f084dd238a402e8f68ab6",
    "cuda_version": "False",
    "hip_version": None,
    "xpu_xre_version": "False",
    "with_mkl": "ON",
    "with_hml": "",
    "cinn_version": "False",
}


@pytest.fixture
def installed(tmp_path):
    """Describes a Paddle that differs from the release by these settings."""

    def describe(**changes):
        file = tmp_path / "paddle/version/__init__.py"
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text("".join(f"{k} = {v!r}\n" for k, v in (RELEASE | changes).items()))
        return recipe.read_wheel(tmp_path / "paddle")

    return describe


@pytest.fixture
def prebuilt(tmp_path, monkeypatch, installed):
    """The package's only plugin, which is for the release. There is no compiler."""
    library = tmp_path / "plugins" / installed().plugin_name
    library.parent.mkdir()
    library.touch()
    monkeypatch.setattr(build, "PREBUILT", library.parent)
    monkeypatch.setenv("CXX", "/absent")
    monkeypatch.setenv("LOADCOMBINE_CACHE", str(tmp_path / "cache"))
    monkeypatch.delenv("LOADCOMBINE_PADDLE_PREBUILT", raising=False)
    return library


def test_an_exact_match_needs_no_compiler_and_no_cache(prebuilt, installed, tmp_path):
    assert build.build(installed()) == prebuilt
    assert not (tmp_path / "cache").exists()


@pytest.mark.parametrize(
    ("changes", "described"),
    [
        ({"full_version": "3.3.0"}, "3.3.0 (cpu-mkl, commit 7688495538)"),
        ({"commit": "0" * 40}, "3.3.1 (cpu-mkl, commit 0000000000)"),
        ({"cuda_version": "12.6"}, "(cuda12.6-mkl, "),
        ({"hip_version": "6.2"}, "(hip6.2-mkl, "),
        ({"xpu_xre_version": "5.0"}, "(xre5.0-mkl, "),
        ({"cinn_version": "0.3.0"}, "(cinn0.3.0-mkl, "),
        ({"with_mkl": "OFF"}, "(cpu-nomkl, "),
    ],
)
def test_any_other_paddle_takes_a_compiler_and_is_told_why(prebuilt, installed, changes, described):
    with pytest.raises(loadcombine.Error, match="install g") as raised:
        build.build(installed(**changes))
    assert "prebuilt only for PyPI's paddlepaddle 3.3.1," in str(raised.value)
    assert described in str(raised.value)


def test_a_package_without_plugins_says_so(prebuilt, installed):
    prebuilt.unlink()
    prebuilt.parent.rmdir()
    with pytest.raises(loadcombine.Error, match="has no prebuilt plugins"):
        build.build(installed())


def test_the_user_can_ask_for_a_compiled_one(prebuilt, installed, monkeypatch):
    monkeypatch.setenv("LOADCOMBINE_PADDLE_PREBUILT", "0")
    with pytest.raises(loadcombine.Error, match="since LOADCOMBINE_PADDLE_PREBUILT is 0"):
        build.build(installed())


def test_the_launcher_and_enable_see_the_same_paddle():
    assert build.find_paddle() == build.import_paddle()
    assert build.find_paddle().commit == paddle.version.commit
