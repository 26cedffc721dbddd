"""The presets on the real models. Too large for CI: scripts/check-presets runs this."""

import json

import pytest
import torch
from huggingface_hub import try_to_load_from_cache
from safetensors.numpy import load_file
from support.records import Tensor
from transformers import AutoModelForMaskedLM, BertConfig, BertForMaskedLM

import loadcombine

MODELS = [
    "google-bert/bert-base-uncased",
    "FacebookAI/roberta-base",
    "FacebookAI/xlm-roberta-base",
    "distilbert/distilbert-base-uncased",
]


@pytest.mark.parametrize("name", MODELS)
def test_tensors_equal_those_of_safetensors(name):
    loaded = loadcombine.load(name)
    expected = load_file(try_to_load_from_cache(name, "model.safetensors"))
    assert loaded.keys() == expected.keys()
    assert [key for key in expected if Tensor.of(loaded[key]) != Tensor.of(expected[key])] == []


@pytest.mark.parametrize("name", MODELS)
def test_the_converted_model_is_the_same_function(name, tmp_path):
    loadcombine.convert(name, tmp_path / "bert.pdiparams", rename="auto", keep_heads=True)
    with loadcombine.open(tmp_path / "bert.pdiparams", framework="torch") as reader:
        config, weights = json.loads(reader.metadata["config"]), dict(reader)
    as_bert = BertConfig(  # The other sizes of all four are the defaults.
        vocab_size=config["vocab_size"],
        num_hidden_layers=config.get("num_hidden_layers") or config["n_layers"],
        layer_norm_eps=config.get("layer_norm_eps", 1e-12),
    )
    bert = BertForMaskedLM(as_bert).eval()
    missing, unused = bert.load_state_dict(weights, strict=False)
    assert all(key.startswith("cls.predictions.decoder.") for key in missing)  # They are tied.
    assert all(key.startswith(("bert.pooler.", "cls.seq_relationship.")) for key in unused)

    original = AutoModelForMaskedLM.from_pretrained(name).eval()
    torch.manual_seed(0)
    ids = torch.randint(1000, 30000, (1, 512))  # Every position.
    with torch.no_grad():
        ours, theirs = (model(ids, output_hidden_states=True) for model in (bert, original))
    hidden = (torch.stack(ours.hidden_states) - torch.stack(theirs.hidden_states)).abs().max()
    logits = (ours.logits - theirs.logits).abs().max()
    print(f"\n{name}: hidden states differ by at most {hidden:.1e}, and logits by {logits:.1e}")
    assert hidden < 1e-4
    assert logits < 1e-3
