"""Real models in the predictor."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import paddle
import pytest
from support.inference import predict, predictor_for
from support.paths import OCR_MODELS, ocr_model


def files_of(name):
    return ocr_model(name) / "inference.pdmodel", ocr_model(name) / "inference.pdiparams"


def image(height, width):
    return np.random.default_rng(1).standard_normal((1, 3, height, width), np.float32)


@pytest.mark.parametrize("from_memory", [False, True], ids=["files", "set_model_buffer"])
@pytest.mark.parametrize("name", OCR_MODELS)
def test_pp_ocr_outputs_are_bit_identical(name, from_memory, served):
    data = image(64 if "det" in name else 48, 192)
    expected = predict(predictor_for(*files_of(name), from_memory), data)
    with served(loads=1):
        found = predict(predictor_for(*files_of(name), from_memory), data)
    assert found.tobytes() == expected.tobytes()
    assert np.isfinite(expected).all()


@pytest.mark.skipif(paddle.__version__ < "3", reason="Paddle 2 does not read .json programs")
def test_a_public_json_model_is_bit_identical(shared_models, served):
    files = (
        shared_models / "textline/inference.json",
        shared_models / "textline/inference.pdiparams",
    )
    expected = predict(predictor_for(*files), image(80, 160))
    with served(loads=1):
        assert predict(predictor_for(*files), image(80, 160)).tobytes() == expected.tobytes()


@pytest.mark.parametrize("from_memory", [False, True], ids=["files", "set_model_buffer"])
def test_crossed_models_that_paddle_accepts_are_refused(from_memory, served):
    detector, recogniser = map(files_of, OCR_MODELS[:2])
    for program, parameters in [(detector[0], recogniser[1]), (recogniser[0], detector[1])]:
        predictor_for(program, parameters, from_memory)
        with served(errors=1), pytest.raises(ValueError, match="may belong to another model"):
            predictor_for(program, parameters, from_memory)


@pytest.mark.parametrize("name", OCR_MODELS)
def test_an_indexed_file_serves_stock_paddle_and_a_mapping_plugin(name, served, tmp_path):
    (program, plain), indexed = files_of(name), tmp_path / "inference.pdiparams"
    subprocess.run([sys.executable, "-m", "loadcombine", "convert", program, indexed], check=True)
    data = image(64 if "det" in name else 48, 192)
    # On these models, stock Paddle 2's own passes crash on some CPUs.
    for optimise in (False, True) if paddle.__version__ >= "3" else (False,):
        expected = predict(predictor_for(program, plain, optimise=optimise), data).tobytes()
        assert (
            predict(predictor_for(program, indexed, optimise=optimise), data).tobytes() == expected
        )
        with served(loads=1, mode="map"):
            mapped = predictor_for(program, indexed, optimise=optimise)
        assert predict(mapped, data).tobytes() == expected
        assert optimise or str(indexed) in Path("/proc/self/maps").read_text()
