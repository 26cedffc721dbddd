"""Command lines written for 8bf92d9: every subcommand and flag, exit statuses and JSON."""

import json
import pickle
import re
import shlex
from pathlib import Path

import numpy as np
import pytest
import sentencepiece
from safetensors.numpy import load_file, save_file
from support.indexed import digest
from support.paths import ROOT, packaged
from support.records import Tensor

NAMES = ["embeddings.weight", "encoder.bias"]
OPENING_FLAGS = [
    "model --limit records=9 --limit memory=1G",
    "model/m.pdiparams --program model/m.pdmodel",
    "model/m.pdiparams --no-program",
    "model --layer-names",
    "model --variable-names",
    "last.ckpt --entry ema",
]


@pytest.fixture
def run(command):
    def run(line, **options):
        return command(*shlex.split(line), text=True, **options).stdout

    return run


@pytest.fixture
def report(run):
    return lambda line, **options: json.loads(run(f"{line} --json", **options))


def assert_has(printed, **expected):
    """Later versions may add keys."""
    assert {key: printed[key] for key in expected} == expected


def column(printed, key):
    return [entry[key] for entry in printed["entries"]]


def test_version_help_and_completion(run):
    assert re.search(r"\d+\.\d+\.\d+", run("--version"))
    for name in ("inspect", "verify", "load", "convert", "diff", "tokenize", "condition", "tag"):
        assert name in run("--help")
        assert "--json" in run(f"{name} --help")
    for shell in ("bash", "zsh", "fish"):
        assert "loadcombine" in run(f"completion {shell}")


def test_inspect(report):
    printed = report("inspect indexed.pdiparams")
    assert_has(printed, program=None, records=6, bytes=16465, format="indexed")
    assert printed["metadata"] == {"licence": "Apache-2.0", "note": "café"}
    vocab, _, tensor, unnamed, *_ = printed["entries"]
    assert_has(vocab, name="a.vocab", kind="vocab", offset=142, bytes=45, tokens=3, mode="exact")
    assert_has(tensor, name="c.lod", kind="dense", offset=16832, bytes=12)
    assert_has(tensor, dtype="float32", shape=[3, 1], lod=[[0, 1, 3]])
    assert unnamed["name"] is None


@pytest.mark.parametrize(
    ("model", "format", "names"),
    [
        ("model", "plain", NAMES),
        ("model/m", "plain", NAMES),
        ("model/m.pdmodel", "plain", NAMES),
        ("model/m.pdiparams --no-program", "plain", [None, None]),
        ("model --layer-names", "plain", ["layer.0", "layer.1"]),
        ("m.safetensors", "safetensors", NAMES),
        ("last.ckpt --entry ema", "torch", NAMES),
    ],
)
def test_ways_to_name_a_model(report, model, format, names):
    printed = report(f"inspect {model}")
    assert (printed["format"], column(printed, "name")) == (format, names)


@pytest.mark.parametrize("model", OPENING_FLAGS)
def test_every_subcommand_for_models_takes_the_opening_flags(report, model):
    for line in (f"inspect {model}", f"verify {model}", f"load {model}", f"convert {model} out"):
        assert_has(report(line), records=2, bytes=56)
    assert_has(report(f"diff {model} {model.split()[0]}"), pairs=2, differences=[])


def test_standard_input_and_output(command):
    plain = Path("model/m.pdiparams").read_bytes()
    assert command("convert", "-", "-", "--plain", input=plain).stdout == plain


def test_verify(report, weights):
    expected = digest([(None, Tensor.of(array)) for array in weights.values()])
    printed = report("verify model --threads 1")
    assert_has(printed, program="model/m.pdmodel", format="plain", digest=expected)


@pytest.mark.parametrize("subcommand", ["verify", "load"])
def test_exact_vocab(report, subcommand):
    report("convert indexed.pdiparams plain --plain")
    Path("vocab").write_bytes(Path("plain").read_bytes()[:53])
    assert report(f"{subcommand} vocab")["dropped_tokens"] == 2
    assert report(f"{subcommand} vocab --exact-vocab")["dropped_tokens"] == 0
    report("convert vocab exact --exact-vocab")
    assert column(report("inspect exact"), "mode") == ["exact"]


def test_load(report):
    printed = report("load indexed.pdiparams --device cpu --mode copy --threads 1")
    assert_has(printed, device="cpu", method="buffered", threads=1, records=6, overflows=0)
    assert_has(printed, tensor_bytes=16420, checked_bytes=16465, mapped_bytes=0, direct_bytes=0)
    assert isinstance(printed["reason"], str)
    times = [printed[key] for key in ("seconds", "page_seconds", "bytes_per_second")]
    assert min(times + [printed["step_seconds"][key] for key in ("index", "plan", "move")]) >= 0

    assert_has(report("load model --fp16 --mode auto"), tensor_bytes=28)
    assert_has(report("load model --only 'enc*' --mode direct"), records=1, tensor_bytes=8)
    assert_has(report("load damaged.pdiparams --no-verify"), checked_bytes=0)
    assert report("load indexed.pdiparams --mode map")["mapped_bytes"] >= 16400


def test_convert_to_each_format(report, weights):
    assert_has(report("convert m.safetensors plain --plain"), output="plain", overflows=0)
    assert Path("plain").read_bytes() == Path("model/m.pdiparams").read_bytes()

    report("convert model out.safetensors --variable-names")
    np.testing.assert_equal(load_file("out.safetensors"), weights)

    report("convert m.safetensors out.pdparams")
    pickled = pickle.loads(Path("out.pdparams").read_bytes())
    np.testing.assert_equal({name: pickled[name] for name in weights}, weights)

    report("convert m.safetensors for.pdiparams --for model/m.pdmodel --plain")
    assert Path("for.pdiparams").read_bytes() == Path("model/m.pdiparams").read_bytes()


@pytest.mark.parametrize(
    "dtype", ["float64", "float32", "float16", "bfloat16", "float8_e4m3fn", "float8_e5m2"]
)
def test_convert_casts(report, dtype):
    report(f"convert m.safetensors out --dtype {dtype} --keep-dtype '*.bias'")
    assert column(report("inspect out"), "dtype") == [dtype, "float32"]


def test_convert_adds_metadata_a_vocabulary_and_a_tokenizer(report, run):
    report("convert m.safetensors out --metadata a=b --metadata c=d --vocab words=vocab.txt")
    printed = report("inspect out")
    assert_has(printed["metadata"], a="b", c="d")
    assert_has(printed["entries"][-1], name="words", tokens=8)
    assert run("tokenize out --vocabulary words hello") == "2 4 3\n"

    report("convert m.safetensors all --tokenizer vocab.txt")
    assert run("tokenize all hello") == "2 4 3\n"


def test_convert_renames(report):
    transposed, renamed = report("convert m.safetensors out --rename rules --dry-run")["changes"]
    assert_has(transposed, before=[4, 3], after=[3, 4], steps=["transpose"])
    assert (renamed["from"], renamed["to"]) == ("encoder.bias", "decoder.bias")
    assert not Path("out").exists()

    save_file({"cls.bias": np.float32([1]), "pooler.dense.bias": np.float32([2])}, "bert")
    assert report("convert bert out --rename bert --keep-heads")["records"] == 2
    assert report("convert bert out --rename bert --drop-heads")["records"] == 1


def test_convert_exports_a_slovnet_pack(report):
    report("convert ner.tar ner.pdiparams --navec navec.tar")
    (span,) = report("tag ner.pdiparams 'Он живёт в Москве.'")["spans"]
    assert_has(span, text="Москве", start=11, stop=17, type="LOC")


def test_convert_exports_a_state_dict(report, run):
    export = "convert morph.safetensors out --vocab word=word --vocab shape=shape --vocab tag=tag"
    report(f"{export} --eps 1e-5 --padding 1 --navec-id own")
    (token,) = report("tag out да")["tokens"]
    assert_has(token, text="да", pos="NOUN", feats={"Case": "Nom"})
    run(f"{export} --padding 2", status=1)


def test_diff(report, weights):
    assert_has(report("diff model m.safetensors"), paired_by="name", pairs=2, differences=[])
    save_file({"encoder.bias": np.float32([0.5, 1]), "more": np.float32([])}, "other")
    found = {each["kind"]: each for each in report("diff model other", status=1)["differences"]}
    assert_has(found["missing"], name="embeddings.weight")
    assert_has(found["surplus"], name="more")
    assert_has(found["values"], name="encoder.bias", count=1, total=2, largest=2)


@pytest.mark.parametrize(
    ("arguments", "printed"),
    [
        ("bpe.pdiparams 'Ab ab<s>'", "1 7 3 8 1"),
        ("unigram.pdiparams 'Ab ab<s>' --threads 1 --limit memory=1G", "1 6 3 6 1"),
        ("vocab.txt hello world", "2 4 3\n2 5 3"),
        ("vocab.txt 'hello worlds' --no-special", "4 5 6"),
        ("vocab.txt 'hello worlds' --max-length 3", "2 4 3"),
        ("vocab.txt hello --max-length 5 --pad", "2 4 3 0 0"),
        ("vocab.txt 'hello\tworld' --pairs", "2 4 3 5 3"),
        ("vocab.txt Hello --lowercase", "2 4 3"),
        ("vocab.txt Hello --cased", "2 1 3"),
        ("vocab.txt Hello --cased --clean lower", "2 4 3"),
        ("vocab.txt '2 4 5 6 3' --decode --no-special", "hello worlds"),
    ],
)
def test_tokenize(run, arguments, printed):
    assert run(f"tokenize {arguments}") == printed + "\n"


def test_tokenize_json(report):
    printed = report("tokenize vocab.txt 'hello\tworld' --pairs --explain")
    assert_has(printed, ids=[2, 4, 3, 5, 3], type_ids=[0, 0, 0, 1, 1])
    assert (printed["tokens"][1], printed["offsets"][1]) == ("hello", [0, 5])
    printed = report("tokenize vocab.txt 'hello worlds' --max-length 4 --pad")
    assert_has(printed, mask=[1, 1, 1, 1], excess=1)
    assert_has(report("tokenize vocab.txt --decode 4"), text="hello")
    printed = report("tokenize vocab.txt --info")
    assert_has(printed, size=8, start=2, end=3, pad=0, unknown=1, comma=7)


def test_tokenize_saves_and_reads_lines(run):
    run("tokenize vocab.txt --save stored")
    assert run("tokenize stored", input="hello\nworld\n") == "2 4 3\n2 5 3\n"
    assert "NAME: ClipTokenizer" in run("tokenize ClipTokenizer --template")


def test_condition(report, run):
    reference = sentencepiece.SentencePieceProcessor("llama.model")
    tokens = "llama.model --added-tokens tokens.yaml --type-tokens tokens.yaml --keep-han"
    printed = report(f"condition {tokens} 'hi 好' --explain --threads 1 --limit memory=1G")
    assert printed["ids"] == [1, *reference.encode("hi 好")]
    assert printed["tokens"][0] == "<s>"
    assert_has(report(f"condition {tokens} --info"), size=32001, pad=2, type_token_ids=[32000])

    for flag, piece in {"--legacy": "▁hi", "--no-legacy": "hi"}.items():
        run(f"condition {tokens} {flag} --save stored")
        assert report("condition stored '[verse]hi'")["ids"] == [1, 32000, reference[piece]]

    pinyin = f"--pinyin '{packaged('pypinyin', 'pypinyin')}'"
    assert "hao" in "".join(report(f"condition llama.model {pinyin} 好 --explain")["tokens"])

    too_long = "condition llama.model 'a b c' --max-len 2 --overflow"
    assert len(report(f"{too_long} warn")["ids"]) == 4
    assert len(report(f"{too_long} truncate")["ids"]) == 2
    run(f"{too_long} fail", status=1)


@pytest.mark.parametrize("mode", ["auto", "copy", "direct", "map"])
def test_tag(report, run, mode):
    line = f"tag tagger.pdiparams 'да нет a.' --mode {mode} --threads 1 --limit memory=1G"
    assert_has(report(line)["tokens"][1], text="нет", start=3, stop=6, head=3, rel="a")
    rows = [row.split("\t") for row in run(f"{line} --conllu").splitlines() if row[:1].isdigit()]
    assert [(row[6], row[7]) for row in rows] == [("3", "a"), ("3", "a"), ("0", "c"), ("3", "a")]


@pytest.mark.parametrize(
    ("status", "line"),
    [
        (1, "inspect absent"),
        (1, "inspect cut.pdiparams"),
        (1, "verify damaged.pdiparams"),
        (1, "load damaged.pdiparams"),
        (1, "load model --limit records=1"),
        (1, "load model --only absent"),
        (1, "load model --device cuda:1000"),
        (1, "convert damaged.pdiparams out"),
        (1, "tokenize absent text"),
        (1, "tag indexed.pdiparams text"),
        (2, "inspect"),
        (2, "unknown"),
        (2, "load model --unknown"),
        (2, "load model --mode unknown"),
        (2, "load model --limit unknown=1"),
        (2, "load model --program model/m.pdmodel --no-program"),
        (2, "convert model out --dtype int8"),
        (2, "convert model out --keep-dtype '*'"),
        (2, "convert model out --plain --metadata a=b"),
        (2, "tokenize vocab.txt text --pad"),
    ],
)
def test_a_failure_has_its_exit_status_and_prints_only_to_stderr(command, status, line):
    result = command(*shlex.split(line), status=status)
    assert result.stderr
    assert not result.stdout
    assert not Path("out").exists()


def test_this_file_uses_every_released_flag():
    listed = (ROOT / "tests/release/8bf92d9/interface/command.txt").read_text()
    flags, used = (
        set(re.findall(r"--[a-z0-9-]+", s)) for s in (listed, Path(__file__).read_text())
    )
    assert flags <= used
