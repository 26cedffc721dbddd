"""The package under failing system calls, limits and other trouble."""

import os
import warnings

import numpy as np
import pytest
from support import faults
from support.records import Tensor, dense_record, program

import loadcombine

VALUES = {"b": np.float32([1, 2]), "w": np.arange(700_000, dtype=np.float32)}
FILE = b"".join(dense_record(Tensor.of(array)) for array in VALUES.values())


@pytest.fixture
def model(tmp_path):
    (tmp_path / "m.pdmodel").write_bytes(program({b"b": [2], b"w": [700_000]}))
    (tmp_path / "m.pdiparams").write_bytes(FILE)
    return tmp_path


def descriptors():
    return len(os.listdir("/proc/self/fd"))


def test_any_fault_gives_the_values_or_its_cause(model, request):
    if not faults.is_preloaded():
        return faults.run_preloaded(request)

    def fill():
        target = {name: np.zeros_like(value) for name, value in VALUES.items()}
        loadcombine.load_into(target, model)
        return target

    before = descriptors()
    for work in (
        lambda: loadcombine.load(model),
        lambda: dict(loadcombine.open(model)),
        lambda: dict(loadcombine.stream(model, buffer="1M")),
        fill,
    ):
        for calls, effect, cause in faults.READS:
            for outcome in faults.outcomes(work, calls, effect):
                if isinstance(outcome, loadcombine.Error):
                    assert cause in str(outcome)
                    outcome = work()
                assert {k: v.tobytes() for k, v in outcome.items()} == {
                    k: v.tobytes() for k, v in VALUES.items()
                }

    out = model / "out/w"
    loadcombine.save({"old": np.int8(1)}, out)
    old = out.read_bytes()
    for calls, effect, cause in faults.WRITES:
        for outcome in faults.outcomes(
            lambda: loadcombine.save(VALUES, out, indexed=False), calls, effect
        ):
            assert outcome is None or cause in str(outcome)
            assert out.read_bytes() in ([FILE] if outcome is None else [old, FILE])
            assert os.listdir(out.parent) == ["w"]
            out.write_bytes(old)
    assert descriptors() == before


def test_limits_are_per_call(model, tmp_path):
    with pytest.raises(loadcombine.Error, match="too many records: the limit is 1"):
        loadcombine.load(model, limits={"records": 1})
    with pytest.raises(MemoryError, match=r"m\.pdiparams.*the limit is 1048576"):
        loadcombine.open(model, limits={"memory": "1M"})["w"]
    with pytest.raises(ValueError, match="no limit"):
        loadcombine.load(model, limits={"colour": 1})
    deep = {"x": np.ones([1] * 10)}
    with pytest.raises(loadcombine.Error, match="rank 10"):
        loadcombine.save(deep, tmp_path / "deep")
    loadcombine.save(deep, tmp_path / "deep", limits={"rank": 10})
    assert loadcombine.load(tmp_path / "deep", limits={"rank": 10})["x"].ndim == 10


def test_an_overflowing_cast_warns_its_caller(model):
    overflows = np.count_nonzero(VALUES["w"] >= 65520)
    with pytest.warns(loadcombine.LoadWarning, match=f"{overflows} of its values") as caught:
        loadcombine.load(model, fp16=True)
    assert caught[0].filename == __file__
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        loadcombine.load(model, fp16=True, only="b")


def test_a_buffer_from_decryption_gets_its_likely_cause():
    for data, cause in [
        (FILE + b"\4" * 4, "PKCS#7"),
        (np.random.default_rng(0).bytes(len(FILE)), "wrong key"),
        (FILE.split(b"\0")[0], "C string"),
    ]:
        with pytest.raises(loadcombine.Error, match=cause):
            loadcombine.load(data)


def test_limits_reach_a_tokenizer_through_its_settings(tmp_path):
    tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "a", "b"]
    (tmp_path / "vocab.txt").write_text("\n".join(tokens) + "\n")
    settings = tmp_path / "settings.yaml"
    settings.write_text("NAME: HuggingfaceTokenizer\nPRETRAINED_PATH: vocab.txt\nLENGTH: null\n")
    assert loadcombine.Tokenizer.load(settings, limits={"tokens": 6}).encode("b") == [2, 5, 3]
    with pytest.raises(loadcombine.Error, match="tokens"):
        loadcombine.Tokenizer.load(settings, limits={"tokens": 5})
