"""The presets and users' own tables. scripts/check-presets runs the results as models."""

import json

import numpy as np
import pytest
from safetensors import safe_open
from safetensors.numpy import save_file
from support.indexed import indexed_file
from support.records import Tensor, tensors_of

POSITIONS = "embeddings.position_embeddings.weight"
TYPES = "embeddings.token_type_embeddings.weight"


def arrays_named(names):
    return {n: Tensor.random("float32", [6, 4], seed=i).array() for i, n in enumerate(names)}


@pytest.fixture
def renamed(read, tmp_path):
    def tensors_after(arrays, table, *arguments):
        save_file(arrays, tmp_path / "in.safetensors", {"format": "pt"})
        if "\n" in table:
            (tmp_path / "my.rules").write_text(table)
            table = "my.rules"
        return read("in.safetensors", converting=["--rename", table, *arguments])

    return tensors_after


def expected_for(arrays, new_names):
    return tensors_of({new_names[old]: array for old, array in arrays.items() if new_names[old]})


BERT = {
    "embeddings.LayerNorm.gamma": "bert.embeddings.LayerNorm.weight",
    "bert.encoder.layer.0.output.LayerNorm.beta": "bert.encoder.layer.0.output.LayerNorm.bias",
    "encoder.layer.0.output.dense.bias": "bert.encoder.layer.0.output.dense.bias",
    "pooler.dense.weight": "bert.pooler.dense.weight",
    "embeddings.position_ids": None,
    "cls.predictions.bias": None,
    "cls_token": "cls_token",
    "classifier.weight": "classifier.weight",
}


@pytest.mark.parametrize("preset", ["bert", "unilm", "minilm"])
def test_bert(renamed, preset):
    arrays = arrays_named(BERT)
    assert renamed(arrays, preset) == expected_for(arrays, BERT)
    with_heads = {**BERT, "cls.predictions.bias": "cls.predictions.bias"}
    assert renamed(arrays, preset, "--keep-heads") == expected_for(arrays, with_heads)


def test_layoutlm(renamed):
    table = "embeddings.x_position_embeddings.weight"
    names = {f"layoutlm.{table}": f"bert.{table}", "layoutlmv2.x": "layoutlmv2.x", "cls.x": None}
    arrays = arrays_named(names)
    assert renamed(arrays, "layoutlm") == expected_for(arrays, names)


@pytest.mark.parametrize("preset", ["roberta", "xlm-roberta"])
@pytest.mark.parametrize("prefix", ["roberta.", ""])
def test_roberta(renamed, read, preset, prefix):
    heads = {
        "lm_head.dense.weight": "cls.predictions.transform.dense.weight",
        "lm_head.layer_norm.bias": "cls.predictions.transform.LayerNorm.bias",
        "lm_head.bias": "cls.predictions.bias",
    }
    names = {
        **heads,
        **{prefix + name: f"bert.{name}" for name in (POSITIONS, TYPES, "encoder.layer.0.w")},
        prefix + "embeddings.position_ids": None,
        "roberta2.x": "roberta2.x",
    }
    arrays = arrays_named(names)
    row = arrays[prefix + TYPES] = arrays[prefix + TYPES][:1]
    changed = {prefix + POSITIONS: arrays[prefix + POSITIONS][2:], prefix + TYPES: row.repeat(2, 0)}
    expected = expected_for({**arrays, **changed}, names)
    assert renamed(arrays, preset) == expected
    assert read("read.out", converting=["--rename", preset]) == expected
    assert set(renamed(arrays, preset, "--drop-heads")) == set(expected) - set(heads.values())


def test_distilbert(renamed):
    layer = {
        "attention.q_lin": "attention.self.query",
        "attention.k_lin": "attention.self.key",
        "attention.v_lin": "attention.self.value",
        "attention.out_lin": "attention.output.dense",
        "sa_layer_norm": "attention.output.LayerNorm",
        "output_layer_norm": "output.LayerNorm",
        "ffn.lin1": "intermediate.dense",
        "ffn.lin2": "output.dense",
    }
    names = {
        f"distilbert.transformer.layer.11.{old}.bias": f"bert.encoder.layer.11.{new}.bias"
        for old, new in layer.items()
    } | {
        f"distilbert.{POSITIONS}": f"bert.{POSITIONS}",
        "vocab_transform.weight": "cls.predictions.transform.dense.weight",
        "vocab_layer_norm.bias": "cls.predictions.transform.LayerNorm.bias",
        "vocab_projector.weight": "cls.predictions.decoder.weight",
        "vocab_projector.bias": "cls.predictions.bias",
    }
    arrays = arrays_named(names)
    zeros = {f"bert.{TYPES}": Tensor.of(np.zeros((2, 4), np.float32))}
    assert renamed(arrays, "distilbert") == expected_for(arrays, names) | zeros


def test_auto_goes_by_the_config_which_travels_along(renamed, refusal, run, tmp_path):
    arrays = arrays_named(["roberta.x"])
    renamed(arrays, "bert")
    assert "no config.json" in refusal("in.safetensors", "--rename", "auto")
    (tmp_path / "config.json").write_text('{"model_type": "gpt2"}')
    assert 'no preset for its model_type, "gpt2"' in refusal("in.safetensors", "--rename", "auto")
    (tmp_path / "config.json").write_text('{"model_type": "roberta", "pad_token_id": 0}')
    (tmp_path / "own.rules").write_text("include roberta")
    for table in ("auto", "own.rules"):
        assert "pad_token_id is 0" in refusal("in.safetensors", "--rename", table)
    config = '{"model_type": "roberta", "layer_norm_eps": 1e-05}'
    (tmp_path / "config.json").write_text(config)
    assert list(renamed(arrays, "auto")) == ["bert.x"]
    (tmp_path / "config.json").unlink()
    metadata = json.loads(run("inspect", "read.out", "--json").stdout)["metadata"]
    assert (metadata["config"], metadata["linear_layout"]) == (config, "out_in")
    run("convert", "read.out", "out.safetensors")
    with safe_open(tmp_path / "out.safetensors", "numpy") as file:
        assert file.metadata() == {"config": config, "format": "pt", "renamed_from": "roberta"}
    assert b"out by in" in run("convert", "read.out", "out.pdparams").stderr


def test_a_table_of_ones_own(renamed):
    qkv, conv = (Tensor.random("float32", s).array() for s in ([6, 5], [2, 3, 4, 5]))
    arrays = {"module.h.0.qkv": qkv, "module.conv": conv, "module.bn.steps": np.array(1)}
    table = """
        rename module.**  **     # From DataParallel.
        drop **.steps
        copy h.*.qkv  layer_*.q
        rename h.*.qkv  layer_*.v
        slice *.q  :2
        slice *.v  -2:,1::2
        transpose layer_*.*
        transpose conv 2,3,1,0
    """
    expected = {"layer_0.q": qkv[:2].T, "layer_0.v": qkv[-2:, 1::2].T}
    expected["conv"] = conv.transpose(2, 3, 1, 0)
    for text in (table, "\ufeff" + table.replace("\n", "\r\n").rstrip()):
        assert renamed(arrays, text) == tensors_of(expected)


def test_a_part_of_an_indexed_tensor_is_still_checked(refusal, read, tmp_path):
    weights = Tensor.random("float32", [6, 4])
    file = indexed_file([(b"w", weights)])
    (tmp_path / "my.rules").write_text("slice w 2:")
    found = read("-", converting=["--rename", "my.rules"], input=file)
    assert found == tensors_of({"w": weights.array()[2:]})
    damaged = file[:-1] + bytes([file[-1] ^ 1])
    assert "checksum" in refusal(damaged, "--rename", "my.rules")


def test_a_dry_run_tells_all_and_writes_nothing(run, tmp_path):
    save_file(arrays_named([f"roberta.{POSITIONS}", "lm_head.bias", "x"]), tmp_path / "in")
    arguments = "convert", "in", "out", "--rename", "roberta", "--drop-heads", "--dry-run"
    text = run(*arguments).stdout.decode()
    assert f"bert.{POSITIONS}" in text
    assert "Would write out" in text
    changes = {c["from"]: c for c in json.loads(run(*arguments, "--json").stdout)["changes"]}
    assert changes.pop("lm_head.bias")["to"] is None
    assert [(c["steps"], c["after"]) for c in changes.values()] == [(["slice"], [4, 4])]
    assert not (tmp_path / "out").exists()


def test_rules_that_match_nothing_are_pointed_out(run, tmp_path):
    save_file(arrays_named(["w"]), tmp_path / "in")
    (tmp_path / "my.rules").write_text("\ndrop typo\n")
    assert b"my.rules: line 2: no name" in run("convert", "in", "o", "--rename", "my.rules").stderr
    assert b"another kind of model" in run("convert", "in", "o", "--rename", "bert").stderr


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        ("rename a b", "a and b would both be named b"),
        ("\nremove a", 'my.rules: line 2: "remove" is none of'),
        ("rename a", "line 1: expected rename PATTERN NEW"),
        ("rename a *", "that the pattern does not"),
        ("drop a**", "stand alone"),
        ("slice a 2", "expected slice"),
        ("slice a 2:9", "a [6, 4]: the ranges do not lie within it"),
        ("slice a :,:,:", "fewer axes"),
        ("transpose a 0,0", "expected transpose"),
        ("transpose a 0,2,1", "list its 2 axes"),
        ("slice a :1\nbroadcast a 9000000000000000000", "line 2"),
        ("include gpt", "expected include and one of bert"),
        ("heads maybe", "expected heads keep"),
        ("# Nothing.", "has no rule"),
        ("d\0r\0o\0p\0", "UTF-8"),
    ],
)
def test_a_bad_table(refusal, tmp_path, table, cause):
    save_file(arrays_named("ab"), tmp_path / "in")
    (tmp_path / "my.rules").write_text(table)
    assert cause in refusal("in", "--rename", "my.rules")


def test_the_most_lines_of_a_table(renamed, refusal, tmp_path):
    table = "\n" * 999_999 + "drop a\n"
    assert list(renamed(arrays_named("ab"), table)) == ["b"]
    (tmp_path / "my.rules").write_text("\n" + table)
    assert "at most 1000000 lines" in refusal("in.safetensors", "--rename", "my.rules")


def test_a_misspelt_preset(refusal, tmp_path):
    save_file(arrays_named("a"), tmp_path / "in")
    assert "nor one of bert, unilm" in refusal("in", "--rename", "Bert")
