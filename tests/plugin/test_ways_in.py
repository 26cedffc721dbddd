"""Programs that know nothing of the plugin, and how the plugin gets built."""

import ast
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
import pytest
from support.cpp_program import compile_unit, link, needs_libpython
from support.launching import copying_compiler, python
from support.paths import OCR_MODELS, ocr_model

import loadcombine.paddle as plugin


def test_rapidocr_unchanged_reads_the_same_text(tmp_path):
    picture = np.full((120, 640, 3), 255, np.uint8)
    cv2.putText(
        picture, "Load every byte 2048", (20, 75), cv2.FONT_HERSHEY_SIMPLEX, 1.4, (0, 0, 0), 3
    )
    cv2.imwrite(str(tmp_path / "text.png"), picture)
    script = tmp_path / "read.py"
    script.write_text(
        "import sys\nfrom rapidocr_paddle import RapidOCR\nprint(RapidOCR()(sys.argv[1])[0])\n"
    )
    stock = python(script, tmp_path / "text.png")
    ours = python("-m", "loadcombine.paddle", "--stats", script, tmp_path / "text.png")
    assert "Loadeverybyte2048" in stock.stdout.replace(" ", "")
    assert ours.stdout == stock.stdout
    assert ast.literal_eval(re.findall(r"loadcombine: (\{.*\})", ours.stderr)[0])["loads"] == 3
    assert len(re.findall(r"loadcombine: process \d+ loaded \d+ records", ours.stderr)) == 3


def test_a_command_on_the_path_is_served(tmp_path):
    (tmp_path / "serve").write_text(
        f"#!{sys.executable}\nimport paddle, sys; print('loadcombine.paddle' in sys.modules)"
    )
    (tmp_path / "serve").chmod(0o755)
    path = f"{tmp_path}:{os.environ['PATH']}"
    assert python("-m", "loadcombine.paddle", "serve", PATH=path).stdout == "True\n"


def test_a_script_keeps_its_arguments_imports_flags_and_status(tmp_path):
    (tmp_path / "sibling.py").write_text("import os\nos.environ['FLAGS_enable_pir_api'] = '0'\n")
    (tmp_path / "script.py").write_text(
        "import sys, sibling, paddle\n"
        "print(__name__, sys.argv[1:], paddle.get_flags('FLAGS_enable_pir_api'))\n"
        "sys.exit(7)\n"
    )
    result = python("-m", "loadcombine.paddle", tmp_path / "script.py", "--stats", "-m", status=7)
    assert result.stdout == "__main__ ['--stats', '-m'] {'FLAGS_enable_pir_api': False}\n"


def test_the_launcher_maps_only_when_asked(tmp_path):
    folder = shutil.copytree(ocr_model(OCR_MODELS[2]), tmp_path / "model")
    python("-m", "loadcombine", "convert", folder, folder)
    (tmp_path / "script.py").write_text(
        "from paddle import inference\n"
        f"config = inference.Config('{folder}/inference.pdmodel', '{folder}/inference.pdiparams')\n"
        "predictor = inference.create_predictor(config)\n"
        "print('inference.pdiparams' in open('/proc/self/maps').read())\n"
    )
    for options, is_mapped in (([], "False"), (["--mode", "map"], "True")):
        result = python("-m", "loadcombine.paddle", *options, tmp_path / "script.py")
        assert result.stdout.split()[-1] == is_mapped


def test_a_child_process_is_served_and_the_users_sitecustomize_still_runs(tmp_path):
    (tmp_path / "sitecustomize.py").write_text("print('customised')")
    child = "import paddle, sys; print('loadcombine.paddle' in sys.modules)"
    (tmp_path / "parent.py").write_text(
        f"import subprocess, sys; subprocess.run([sys.executable, '-c', {child!r}])"
    )
    result = python("-m", "loadcombine.paddle", "--stats", "-m", "parent", PYTHONPATH=str(tmp_path))
    assert result.stdout.split().count("customised") >= 2
    assert "True" in result.stdout.split()
    assert "'loads': 0" in result.stderr


@needs_libpython
def test_a_cpp_predictor_program_links_or_preloads_it(tmp_path):
    library, unit = plugin.library_path(), tmp_path / "program.o"
    compile_unit("tests/plugin/predictor_program.cc", unit)
    link(unit, tmp_path / "plain")
    link(unit, tmp_path / "linked", library)

    detector, recogniser = (ocr_model(name) / "inference" for name in OCR_MODELS[:2])

    def run(name, parameters=detector, **variables):
        command = [tmp_path / name, f"{detector}.pdmodel", f"{parameters}.pdiparams"]
        return subprocess.check_output(command, env={**os.environ, **variables}, text=True)

    assert run("plain") == "Paddle's error"
    assert run("linked") == "Paddle's error, 1 served, 1 delegated"
    assert run("plain", LD_PRELOAD=library) == "Paddle's error, 1 served, 1 delegated"
    assert run("linked", recogniser) == "our error, 0 served, 0 delegated"


def test_processes_that_start_at_once_build_it_once(tmp_path):
    environment = {**os.environ, **copying_compiler(tmp_path, plugin.library_path())}
    command = [sys.executable, "-c", "import loadcombine; loadcombine.paddle.enable()"]
    processes = [subprocess.Popen(command, env=environment) for _ in range(3)]
    assert [process.wait() for process in processes] == [0, 0, 0]
    assert (tmp_path / "calls").read_text() == "\n"


def test_without_the_shape_hook_it_still_serves_and_warns_once(tmp_path):
    # A copy of the plugin that asks for a symbol which Paddle lacks.
    built = Path(plugin.library_path()).read_bytes()
    assert b"7VarDesc8GetShapeEv" in built
    (tmp_path / "patched.so").write_bytes(built.replace(b"7VarDesc8GetShape", b"7VarDesc8GetShope"))
    model = ocr_model(OCR_MODELS[2]) / "inference"
    script = (
        "import loadcombine.paddle as plugin; from paddle import inference\n"
        "plugin.enable(); plugin.disable(); plugin.enable()\n"
        f"config = inference.Config('{model}.pdmodel', '{model}.pdiparams')\n"
        "config.switch_ir_optim(False)\n"
        "inference.create_predictor(config)\n"
        "print(plugin.stats()['loads'])\n"
    )
    result = python("-c", script, **copying_compiler(tmp_path, tmp_path / "patched.so"))
    assert result.stdout.split()[-1] == "1"
    assert len(re.findall("loadcombine: warning: .*VarDesc::GetShope", result.stderr)) == 1


ENABLE_UNTRIED = (
    "import paddle, loadcombine; paddle.__version__ = '9.9'; loadcombine.paddle.enable()"
)


def test_an_untried_version_is_served_if_a_trial_passes(tmp_path):
    python("-c", ENABLE_UNTRIED, **copying_compiler(tmp_path, plugin.library_path()))
    assert len(list(tmp_path.glob("cache/paddle-9.9-*/*.so"))) == 1


UNSOUND_PLUGINS = {
    "crashed": "__attribute__((constructor)) void crash() { __builtin_trap(); }",
    "does not go through the plugin": 'extern "C" { void* loadcombine_paddle_enable() { return 0; }'
    "void loadcombine_paddle_disable() {} void loadcombine_paddle_set_mode() {}"
    "void loadcombine_paddle_declare() {} long loadcombine_paddle_count() { return 0; } }",
}


@pytest.mark.parametrize("reason", UNSOUND_PLUGINS)
def test_an_untried_version_is_refused_if_a_trial_fails(tmp_path, reason):
    (tmp_path / "unsound.cc").write_text(UNSOUND_PLUGINS[reason])
    subprocess.run(
        ["c++", "-shared", "-fPIC", "unsound.cc", "-o", "unsound.so"], cwd=tmp_path, check=True
    )
    result = python(
        "-c", ENABLE_UNTRIED, status=1, **copying_compiler(tmp_path, tmp_path / "unsound.so")
    )
    assert "cannot serve Paddle 9.9" in result.stderr
    assert reason in result.stderr
    assert not list(tmp_path.glob("cache/*/*.so"))
