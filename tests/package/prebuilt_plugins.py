"""Each real Paddle is served by its prebuilt plugin. release/checks/plugins runs this file.

Paddle is not in loadcombine's site-packages here, which is the harder case for the dynamic linker.
"""

import json
import os
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

HERE = Path(__file__).parent
PADDLES = Path(os.environ["PADDLES"])
SITE_PACKAGES = Path(os.environ["SITE_PACKAGES"]).resolve()
TENSORS = 4  # In predict.py's model.


class Paddle:
    """One release, and a folder of models, to which it adds one."""

    def __init__(self, version, folder):
        self.version = version
        self.folder = folder
        self.stock = self.predict("stock")

    def run(self, *command, **variables):
        """The last line that a command prints, where there is no compiler and no cache."""
        environment = {
            "HOME": str(self.folder),
            "PATH": "/absent",
            "LOADCOMBINE_CACHE": "/dev/null/cache",
            "PYTHONPATH": f"{SITE_PACKAGES}:{PADDLES / self.version}",
        }
        result = subprocess.run(
            command, cwd=self.folder, env=environment | variables, capture_output=True, text=True
        )
        assert result.returncode == 0, result.stderr
        assert "loadcombine: warning" not in result.stderr
        return result.stdout.splitlines()[-1]

    def predict(self, way, *launcher):
        return json.loads(self.run(sys.executable, *launcher, HERE / "predict.py", way))

    def plugin(self):
        (path,) = (SITE_PACKAGES / "loadcombine/plugins").glob(f"*-{self.version}-*")
        return str(path)


@pytest.fixture(scope="module")
def exported_by_paddle_2(tmp_path_factory):
    return Paddle("2.6.2", tmp_path_factory.mktemp("old")).folder


@pytest.fixture(scope="module", params=os.environ["PADDLE_VERSIONS"].split())
def paddle(request, tmp_path_factory, exported_by_paddle_2):
    """With two models, since Paddle 3 loads .json and .pdmodel programs in different ways."""
    folder = tmp_path_factory.mktemp("models")
    for suffix in ("pdmodel", "pdiparams"):
        shutil.copy(exported_by_paddle_2 / f"model.{suffix}", folder / f"old.{suffix}")
    return Paddle(request.param, folder)


@pytest.mark.parametrize(
    "way", [("enable",), ("launched", "-m", "loadcombine.paddle")], ids=lambda way: way[0]
)
def test_a_predictor_gives_stock_output_and_refuses_a_truncated_file(paddle, way):
    report = paddle.predict(*way)
    assert report["outputs"] == paddle.stock["outputs"]
    assert report["plugins"] == [paddle.plugin()]
    counts = [report[name] for name in ("loads", "tensors", "errors", "delegated")]
    assert counts == [2, 2 * TENSORS, 2, 0]
    for message in report["messages"]:
        assert "loadcombine: " in message
        assert "cut.pdiparams" in message


@pytest.mark.skipif(
    not sysconfig.get_config_var("Py_ENABLE_SHARED"), reason="Paddle's libraries need libpython"
)
def test_a_cpp_host_preloads_it(paddle):
    wheel = PADDLES / paddle.version / "paddle"
    names = ("base/libpaddle.so", "libs/libphi_core.so", "libs/libcommon.so")
    libraries = [wheel / name for name in names if (wheel / name).exists()]
    libraries.append(Path(*sysconfig.get_config_vars("LIBDIR", "INSTSONAME")))
    host = paddle.folder / "host"
    run_path = [f"-Wl,-rpath,{library.parent}" for library in libraries]
    subprocess.run(
        [
            "c++",
            HERE / "predictor_host.cc",
            "-o",
            host,
            "-Wl,--no-as-needed",
            *libraries,
            *run_path,
        ],
        check=True,
    )

    program = next(paddle.folder.glob("model.json"), "model.pdmodel")
    served = paddle.run(host, program, "model.pdiparams", LD_PRELOAD=paddle.plugin())
    assert served == f"{TENSORS} tensors served"
