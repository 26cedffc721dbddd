"""The command and Python convert and export alike, through the one path under both."""

import io
import warnings

import numpy as np
import pytest
from safetensors.numpy import save_file
from support.indexed import plain_file
from support.records import Tensor, program
from support.taggers import navec_pack, pack_of, tiny_state_dict, tiny_vocabs, write_vocabs

import loadcombine

TAGS = ["<pad>", "O", "B-X", "I-X"]
RECORDS = [(b"w", Tensor.of(np.float32([1, 2])))]


@pytest.fixture
def vocabs(tmp_path):
    return write_vocabs({**tiny_vocabs(), "tag": TAGS}, tmp_path)


@pytest.fixture
def state(tmp_path):
    save_file(tiny_state_dict("ner", len(TAGS)), tmp_path / "state.safetensors")
    return tmp_path / "state.safetensors"


def flags_for(vocabs):
    return [f"--vocab={name}={path}" for name, path in vocabs.items()]


def test_every_spelling_of_an_export_writes_the_same_tagger(command, state, vocabs, tmp_path):
    expected = loadcombine.export_tagger(state, tmp_path / "new", vocabs=vocabs).path
    assert loadcombine.Tagger.load(expected).kind == "entities"
    loadcombine.convert(state, tmp_path / "0", vocabs=vocabs)
    loadcombine.convert(state, tmp_path / "1", vocabs=vocabs, eps=1e-5)
    command("export-tagger", state, tmp_path / "2", *flags_for(vocabs))
    command("convert", state, tmp_path / "3", *flags_for(vocabs))
    command("convert", state, tmp_path / "4", *flags_for(vocabs), "--padding", "1")
    command("convert", "-", tmp_path / "5", *flags_for(vocabs), input=state.read_bytes())
    for number in range(6):
        assert (tmp_path / str(number)).read_bytes() == expected.read_bytes(), number


@pytest.mark.parametrize("names", [["shape", "tag"], ["word", "shape", "tag"]])
def test_an_ordinary_model_may_have_a_taggers_vocabulary_names(command, vocabs, names, tmp_path):
    loadcombine.save({"w": np.ones(2), "z": {"a": 0}}, model := tmp_path / "m.pdiparams")
    chosen = {name: vocabs[name] for name in names}
    command("convert", model, tmp_path / "0", *flags_for(chosen))
    loadcombine.convert(model, tmp_path / "1", vocabs=chosen)
    loadcombine.convert(model.read_bytes(), tmp_path / "2", vocabs=chosen)
    for number in range(3):
        converted = loadcombine.load(tmp_path / str(number))
        assert set(converted) == {"w", "z", *names}
        assert converted["tag"] == {tag: id for id, tag in enumerate(TAGS)}


def test_an_export_takes_the_options_of_a_conversion(command, state, vocabs, tmp_path):
    options = {"dtype": "float16", "keep_dtype": "head.*", "metadata": {"by": "me"}}
    out = loadcombine.export_tagger(state, tmp_path / "out", vocabs=vocabs, **options).path
    with loadcombine.open(out) as file:
        assert file["emb.shape.weight"].dtype == np.float16
        assert file["head.proj.weight"].dtype == np.float32
        assert file.metadata["by"] == "me"
    command("export-tagger", state, tmp_path / "dry", *flags_for(vocabs), "--dry-run")
    assert not (tmp_path / "dry").exists()
    with pytest.raises(loadcombine.Error, match="the export reads this"):
        loadcombine.export_tagger(state, vocabs["tag"], vocabs=vocabs)
    with pytest.raises(TypeError):
        loadcombine.convert(io.BytesIO(state.read_bytes()), out, vocabs=vocabs, eps=1e-5)


def test_a_pack_points_to_the_export(command, tmp_path):
    for pack in (pack_of("ner"), navec_pack()):
        assert b"export-tagger" in command("convert", pack, tmp_path / "out", status=1).stderr
        with pytest.raises(loadcombine.Error, match="pack; `loadcombine export-tagger"):
            loadcombine.convert(pack, tmp_path / "out")


def test_advice_is_in_each_front_ends_spelling(command, tmp_path):
    (tmp_path / "m.pdiparams").write_bytes(plain_file(RECORDS))
    (tmp_path / "m.pdmodel").write_bytes(program({b"w": [3]}))
    model, out = tmp_path / "m", tmp_path / "out"
    assert b"(--no-program reads the file" in command("convert", model, out, status=1).stderr
    with pytest.raises(loadcombine.Error, match=r"\(program=False reads the file"):
        loadcombine.convert(model, out)
    assert loadcombine.convert(model, out, program=False).names == ["0"]


def test_a_warning_names_its_caller_and_as_an_error_stops_the_conversion(tmp_path):
    (tmp_path / "vocab.txt").write_text("a\na\n")
    source, vocabs = plain_file(RECORDS), {"v": tmp_path / "vocab.txt"}
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        with pytest.raises(loadcombine.LoadWarning):
            loadcombine.convert(source, tmp_path / "out", vocabs=vocabs)
    assert not (tmp_path / "out").exists()
    with pytest.warns(loadcombine.LoadWarning, match="dropped 1 token") as caught:
        loadcombine.convert(source, tmp_path / "out", vocabs=vocabs)
    assert caught[0].filename == __file__
