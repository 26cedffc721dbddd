"""`loadcombine tokenize`, and `convert --tokenizer`."""

import json
import subprocess

import pytest
from support.paths import BIN, ROOT, ocr_model

GOLDEN = ROOT / "tests" / "golden"


@pytest.fixture
def vocab(tmp_path):
    path = tmp_path / "vocab.txt"
    path.write_text("[PAD]\n[UNK]\n[CLS]\n[SEP]\nhi\n##s\n,\ncafe\n\x1b[2J\n")
    return path


def test_texts_come_from_arguments_or_lines(command, vocab):
    assert command("tokenize", vocab, "His, Café", "").stdout == b"2 4 5 6 7 3\n2 3\n"
    assert command("tokenize", vocab, "[SEP]", "--", "-hi").stdout == b"2 3 3\n2 1 4 3\n"
    lines = command(
        "tokenize", vocab, "--json", input="\ufeffhi\r\n\nx".encode()
    ).stdout.splitlines()
    assert [json.loads(line) for line in lines] == [
        {"ids": i} for i in ([2, 4, 3], [2, 3], [2, 1, 3])
    ]
    assert command("tokenize", vocab, input=b"").stdout == b""
    assert (
        command("tokenize", vocab, input=b"hi his\n" * 200_000).stdout == b"2 4 4 5 3\n" * 200_000
    )


def test_each_line_is_answered_before_the_next_comes(vocab):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    with subprocess.Popen([BIN / "loadcombine", "tokenize", vocab], **pipes) as process:
        process.stdin.write(b"hi\n")
        assert process.stdout.readline() == b"2 4 3\n"


def test_a_bad_line_is_named_after_the_good_ones_are_printed(command, vocab):
    result = command("tokenize", vocab, input=b"hi\nhi\nca\xe9\nhi\n", status=1)
    assert result.stdout == b"2 4 3\n" * 2
    assert result.stderr == b"loadcombine: line 3: the text is not UTF-8 at byte 2\n"


def test_options(command, vocab):
    def printed(*arguments):
        return json.loads(command("tokenize", vocab, "--json", *arguments).stdout)

    assert printed("Café his", "--explain", "--no-special") == {
        "ids": [7, 4, 5],
        "tokens": ["cafe", "hi", "##s"],
        "offsets": [[0, 4], [5, 7], [7, 8]],
    }
    assert printed("hi\t,", "--pairs", "--max-length", "6", "--pad") == {
        "ids": [2, 4, 3, 6, 3, 0],
        "type_ids": [0, 0, 0, 1, 1, 0],
        "mask": [1, 1, 1, 1, 1, 0],
    }
    assert printed("hi hi hi", "--max-length", "3") == {"ids": [2, 4, 3], "excess": 2}
    assert printed("&#104;i,", "--clean", "canonicalize") == {"ids": [2, 4, 3]}
    assert printed("Hi", "--cased") == {"ids": [2, 1, 3]}
    assert printed("[2, 4, 5]", "--decode") == {"text": "[CLS] his"}
    assert printed("--info") == {
        "size": 9,
        "start": 2,
        "end": 3,
        "pad": 0,
        "unknown": 1,
        "comma": 6,
    }
    assert b"\x1b" not in command("tokenize", vocab, "8", "--decode").stdout
    assert b" 0   2  hi\n" in command("tokenize", vocab, "hi", "--explain").stdout
    command("tokenize", vocab, "--pad", status=2)


def test_convert_stores_a_tokenizer_beside_the_weights(command, inspect, vocab, tmp_path):
    model, out = GOLDEN / "indexed-v1.pdiparams", tmp_path / "out"
    command("convert", model, out, "--tokenizer", vocab)
    names = [entry["name"] for entry in inspect(out)]
    assert [n for n in names if not (n or "").startswith("tokenizer.")] == [
        e["name"] for e in inspect(model)
    ]
    assert command("verify", out).stderr == command("verify", model).stderr.replace(
        bytes(model), bytes(out)
    )
    assert command("tokenize", "-", "his", input=out.read_bytes()).stdout == b"2 4 5 3\n"
    command("convert", model, out, "--tokenizer", vocab, "--plain", status=2)


def test_a_program_is_not_left_with_a_file_that_it_cannot_read(command, vocab, tmp_path):
    for file in ocr_model("ch_ppocr_mobile_v2_cls_infer").iterdir():
        (tmp_path / file.name).write_bytes(file.read_bytes())
    refused = command("convert", tmp_path, tmp_path, "--tokenizer", vocab, status=1)
    assert b"would not fit it; write to another file" in refused.stderr
    warned = command("convert", tmp_path, tmp_path / "copy.pdiparams", "--tokenizer", vocab)
    assert b"does not fit it" in warned.stderr
    assert command("tokenize", tmp_path / "copy.pdiparams", "hi").stdout == b"2 4 3\n"


def test_files_of_version_1_still_work(command):
    """The ids are those of `tokenizers` for support.text_seeds, and the tags those of NumPy."""
    for name, ids in {"bpe": "1 7 3 8 1", "unigram": "1 6 3 6 1"}.items():
        assert (
            command("tokenize", GOLDEN / f"{name}-v1.pdiparams", "Ab ab<s>", text=True).stdout
            == f"{ids}\n"
        )
    tagged = json.loads(
        command("tag", GOLDEN / "tagger-v1.pdiparams", "да нет a.", "--json").stdout
    )
    assert [(t["head"], t["rel"]) for t in tagged["tokens"]] == [
        (3, "a"),
        (3, "a"),
        (0, "c"),
        (3, "a"),
    ]
