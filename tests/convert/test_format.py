"""The indexed format, against an implementation that shares no code with the library."""

import hashlib
import json

import numpy as np
import pytest
from support.indexed import digest, indexed_file, plain_file
from support.paths import ROOT
from support.records import CODES, Tensor, program

VOCAB = [("\u0120caf\u00e9".encode(), 0), (b"", 1), (b"\xff\0", -2)]

# Version 1 as released. Never rewrite this file: a later version gets a file of its own.
GOLDEN = ROOT / "tests/golden/indexed-v1.pdiparams"
GOLDEN_SHA256 = "5c57eb492ebfc9a3eac5e8ed2bd6047a4f890dc5e44e64430d57fb1ca6b76cae"
GOLDEN_METADATA = {b"licence": b"Apache-2.0", b"note": "caf\u00e9".encode()}
GOLDEN_RECORDS = [
    (b"a.vocab", VOCAB),
    (b"b.two_blocks", Tensor.of((np.arange(8200) % 251).astype(np.int16))),
    (b"c.lod", Tensor.of(np.float32([[1], [-2], [3.5]]), [[0, 1, 3]])),
    (None, Tensor.of(np.array(0.25, np.float64))),
    (b"e.empty", Tensor("uint8", [0, 3], b"")),
    (b"f.no_tokens", []),
]

MIXES = {
    "every dtype": [(None, Tensor.random(dtype, [3, 700])) for dtype in CODES],
    "one vocabulary": [(None, VOCAB)],
    "vocabularies only": [(None, []), (None, VOCAB)],
    "a vocabulary first": [(None, VOCAB), (None, Tensor.random("int8", [3], [[0, 3]]))],
    "chunks": [(None, Tensor.random("float32", shape)) for shape in ([5], [1200, 1001], [], [0])],
}


def test_the_golden_file_opens_whole(command, tmp_path):
    assert hashlib.sha256(GOLDEN.read_bytes()).hexdigest() == GOLDEN_SHA256
    index = json.loads(command("inspect", "--json", GOLDEN).stdout)
    assert [e["name"] for e in index["entries"]] == [n and n.decode() for n, _ in GOLDEN_RECORDS]
    assert index["metadata"] == {"licence": "Apache-2.0", "note": "caf\u00e9"}
    assert index["entries"][0]["mode"] == "exact"
    verified = json.loads(command("verify", "--json", GOLDEN).stdout)
    assert (verified["digest"], verified["dropped_tokens"]) == (digest(GOLDEN_RECORDS), 0)
    command("convert", GOLDEN, tmp_path / "plain", "--plain")
    assert (tmp_path / "plain").read_bytes() == plain_file(GOLDEN_RECORDS)
    command("convert", GOLDEN, tmp_path / "again")
    assert (tmp_path / "again").read_bytes() == indexed_file(GOLDEN_RECORDS, GOLDEN_METADATA)


@pytest.mark.parametrize("records", MIXES.values(), ids=MIXES)
def test_convert_writes_the_documented_bytes_and_goes_back(command, inspect, tmp_path, records):
    file = tmp_path / "model"
    for source, options in ((file, {}), ("-", {"input": plain_file(records)})):
        file.write_bytes(plain_file(records))
        plain_digest = json.loads(command("verify", "--json", source, **options).stdout)["digest"]
        command("convert", source, file, "--metadata", "k=v=w", **options)
        assert file.read_bytes() == indexed_file(records, {b"k": b"v=w"}, exact=False)
        assert digest(records) == plain_digest
    assert f"Digest: {digest(records)}".encode() in command("verify", file).stdout
    assert all(e["offset"] % 64 == 0 for e in inspect(file) if e["kind"] == "dense")
    command("convert", "-", file, "--plain", input=file.read_bytes())
    assert file.read_bytes() == plain_file(records)


def test_a_later_version_is_refused_and_a_later_field_is_skipped(command):
    for records in (MIXES["one vocabulary"], MIXES["every dtype"]):
        refused = command("inspect", "-", input=indexed_file(records, version=2), status=1)
        assert b"format version 2" in refused.stderr
        assert b"upgrade loadcombine" in refused.stderr
        command("verify", "-", input=indexed_file(records, extra=b"\x7a\x01x"))


def test_files_that_were_joined_or_spliced_are_refused(command):
    first, second = (Tensor.random("int8", [9], seed=seed) for seed in (1, 2))
    old, new = (indexed_file([(b"a", a), (b"b", b)]) for a, b in ((first, first), (second, second)))
    plain, half = plain_file([(None, first)]), old.index(first.payload) + 9
    for file, cause in (
        (old + plain, b"something was appended"),
        (plain + old, b"mixes indexed and plain"),
        (new[:half] + old[half:], b"parts of two files"),
        (old[:half], b"after 1 of the 2 records"),
        (indexed_file([(b"a", first), (b"a", first)]), b"same name"),
    ):
        assert cause in command("verify", "-", input=file, status=1).stderr


def test_names_come_from_the_program_and_are_then_held_to_it(command, inspect, tmp_path):
    weights = Tensor.random("float32", [2])
    (tmp_path / "m.pdmodel").write_bytes(program({b"w": [2], b"b": [2]}))
    (tmp_path / "m.pdiparams").write_bytes(plain_file([(None, weights)] * 2))
    command("convert", tmp_path, tmp_path)
    assert [e["name"] for e in inspect(tmp_path / "m.pdiparams", "--no-program")] == ["b", "w"]
    (tmp_path / "m.pdiparams").write_bytes(indexed_file([(b"w", weights), (b"b", weights)]))
    message = command("verify", tmp_path, status=1).stderr
    assert b"(w) at offset 0: the file has this name where b is expected" in message
