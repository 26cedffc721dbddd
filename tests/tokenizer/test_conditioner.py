"""The conditioner on Mistral's v1 model, against transformers 4.44.2 with pypinyin."""

import json
import random
import subprocess

import pytest
import yaml
from pypinyin.constants import PHRASES_DICT
from support.paths import ROOT, mistral_model, packaged

import loadcombine
from loadcombine import Conditioner, registry

EXAMPLES = ROOT / "examples" / "conditioner"
ADDED = ["[verse]", "[chorus]", "<ni2>", "<hao3>"]
PYTHON = ROOT / ".cache" / "venv-llama" / "bin" / "python"


def lyrics(strings):
    """With tags, with phrases whole and cut, and with every Han character."""
    rng = random.Random(3)
    phrases = sorted(PHRASES_DICT)
    texts = ["".join(map(chr, range(p, min(p + 40, 0x9FB0)))) for p in range(0x4DF0, 0x9FB0, 40)]
    for text in strings:
        for _ in range(rng.randrange(4)):
            phrase = rng.choice(phrases)
            part = rng.choice(
                [phrase, phrase + rng.choice(phrases)[:-1], "[verse]", " [chorus] ", "ing"]
            )
            at = rng.choice([0, len(text), rng.randint(0, len(text))])
            text = text[:at] + part + text[at:]
        texts.append(text)
    return texts


@pytest.mark.skipif(not PYTHON.exists(), reason="scripts/test installs the reference")
def test_equals_transformers_with_legacy_on_and_off(strings, tmp_path):
    added = [*yaml.safe_load((EXAMPLES / "added_tokens.yaml").read_text()), "ing", "[verse]"]
    texts = lyrics(strings)
    job = json.dumps({"model": str(mistral_model()), "added": added, "texts": texts})
    script = ROOT / "tests" / "support" / "llama_reference.py"
    run = subprocess.run(
        [PYTHON, "-I", script], input=job, stdout=subprocess.PIPE, text=True, check=True
    )
    for legacy, expected in json.loads(run.stdout).items():
        made = Conditioner(mistral_model(), added_tokens=added, legacy=legacy == "true")
        made.save(tmp_path / "stored")
        for ours in (made, Conditioner(tmp_path / "stored")):
            assert ours.vocab_size == expected["size"]
            for text, row, ids in zip(
                texts, ours.encode_batch(texts), expected["ids"], strict=True
            ):
                assert row.tolist() == ids, (legacy, ascii(text))


def test_a_batch_is_padded_with_the_end_token_and_masked_by_length():
    batch = Conditioner(mistral_model(), added_tokens=ADDED)(
        ["[verse]hi</s>", None, "[verse] hi你好"]
    )
    assert batch.ids.tolist() == [
        [1, 32000, 12014, 2, 2, 2, 2, 2, 2],
        [1, 2, 2, 2, 2, 2, 2, 2, 2],
        [1, 32000, 28705, 12014, 28705, 32002, 259, 32003, 259],
    ]
    assert batch.mask.sum(axis=1).tolist() == [4, 1, 9]


@pytest.mark.parametrize(
    ("text", "spelt"),
    [
        ("今天我很开心", "<jin1> <tian1> <wo2> <hen3> <kai1> <xin1>"),
        ("我很好", "<wo2> <hen2> <hao3>"),
        ("银行，音乐", "<yin2> <hang2> ， <yin1> <yue4>"),
        ("绿色的了", "<lv4> <se4> <de5> <le5>"),
        ("好兙好", "<hao3> 兙 <hao3>"),
    ],
)
def test_pinyin(text, spelt):
    ours = Conditioner(mistral_model())
    assert ours.decode(ours.encode(text)).strip() == spelt


def test_type_and_structure_ids():
    with pytest.warns(loadcombine.LoadWarning, match='type token "nowhere to be found"'):
        ours = Conditioner(
            mistral_model(),
            added_tokens=ADDED,
            type_tokens=["<hao3>", "nowhere to be found", "▁hi"],
        )
    assert (ours.type_token_ids, ours.structure_ids) == ([32003, 12014], [2, 32000, 32001])
    assert ours.vocab_size == 32004
    assert ours.decode(ours.encode("[verse]")) == "[verse]"
    with pytest.warns(loadcombine.LoadWarning, match="can never match"):
        assert Conditioner.load(mistral_model(), added_tokens=["[副歌]"]).encode(None) == [1]


def test_max_len_warns_cuts_or_fails():
    text = "im ok today"
    with pytest.warns(loadcombine.LengthWarning, match="text 1 is 1 tokens too long"):
        assert Conditioner(mistral_model(), max_len=3)(["", text]).ids[1].tolist() == [
            1,
            503,
            3614,
            3154,
        ]
    assert Conditioner(mistral_model(), max_len=3, overflow="truncate").encode(text) == [
        1,
        503,
        3614,
    ]
    with pytest.raises(loadcombine.Error, match="text 1: the text has 4 tokens, and at most 3"):
        Conditioner(mistral_model(), max_len=3, overflow="fail")(["", text])


def test_lists_as_people_write_them(tmp_path):
    text = "# Tags\r\n\r\n- [verse]  # one\r\n- \"[chorus]\"\r\n- '<ni2>'\r\n\r\n- <hao3>"
    (tmp_path / "added.yaml").write_text(text, "utf-8-sig")
    ours = Conditioner(mistral_model(), added_tokens=tmp_path / "added.yaml")
    assert [ours.token_of(32000 + i) for i in range(4)] == ADDED
    for bad in (
        "- a\n- null",
        "- a\n- [b, c]",
        "- a\n- !b",
        "- a\n- b: c",
        "- a\n---\n- b",
        "- a\n- b\n  - c",
        "- я\n- &b c",
        "- a\n- [ b ]",
        "\n[verse]",
    ):
        (tmp_path / "added.yaml").write_text(bad)
        with pytest.raises(loadcombine.Error, match=r"added\.yaml: line 2"):
            Conditioner(mistral_model(), added_tokens=tmp_path / "added.yaml")


def test_the_command_and_the_registry_agree(command, tmp_path):
    lists = {
        "ADDED_TOKENS": EXAMPLES / "added_tokens.yaml",
        "TYPE_TOKENS": EXAMPLES / "type_tokens.yaml",
    }
    ours = registry.build(
        {"NAME": "PromptConditioner", "PRETRAINED_PATH": mistral_model(), **lists}
    )
    flags = ["--added-tokens", lists["ADDED_TOKENS"], "--type-tokens", lists["TYPE_TOKENS"]]
    failure = command("condition", mistral_model(), "[verse] 你好", *flags, status=1)
    assert b"no pinyin tables" in failure.stderr
    tables = packaged("pypinyin", "pypinyin")
    command("condition", mistral_model(), *flags, "--pinyin", tables, "--save", tmp_path / "stored")
    printed = command("condition", tmp_path / "stored", "--json", input="[verse] 你好\n".encode())
    assert json.loads(printed.stdout) == {"ids": ours.encode("[verse] 你好")}
    info = json.loads(command("condition", tmp_path / "stored", "--info", "--json").stdout)
    assert (info["type_token_ids"], info["structure_ids"]) == (
        ours.type_token_ids,
        ours.structure_ids,
    )
    assert len(ours.structure_ids) == 8
