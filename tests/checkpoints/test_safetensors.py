"""Reading and writing safetensors, beside the format's own library."""

import gzip
import json
import struct

import numpy as np
import pytest
import safetensors
from safetensors.numpy import load_file, save, save_file
from support.archives import KINDS, pack
from support.indexed import indexed_file
from support.records import CODES, Tensor, tensors_of

EVERY_TYPE = {name: Tensor.random(name, [3, 5]).array() for name in CODES if name != "complex128"}
ARRAYS = {
    "w": Tensor.random("float32", [600, 700]).array(),
    "scalar": np.array(7, np.int64),
    "empty": np.zeros((0, 3), np.float16),
    'é "\\\n': np.uint8([1, 2, 3]),
}


def file_of(entries, data=b""):
    header = entries if isinstance(entries, bytes) else json.dumps(entries).encode()
    return struct.pack("<Q", len(header)) + header + data


def entry(begin, end, shape=None, dtype="U8"):
    shape = [end - begin] if shape is None else shape
    return {"dtype": dtype, "shape": shape, "data_offsets": [begin, end]}


@pytest.mark.parametrize("arrays", [EVERY_TYPE, ARRAYS, {}], ids=["types", "shapes", "none"])
def test_both_ways(read, run, tmp_path, arrays):
    theirs = save(arrays, {"note": "kept"})
    (tmp_path / "any name").write_bytes(theirs)
    if arrays:
        assert read("any name") == tensors_of(arrays)
    run("convert", "any name", "out.safetensors")
    ours = (tmp_path / "out.safetensors").read_bytes()
    assert dict(safetensors.deserialize(ours)) == dict(safetensors.deserialize(theirs))
    with safetensors.safe_open(tmp_path / "out.safetensors", "numpy") as file:
        assert file.metadata() == {"note": "kept"}


def test_every_written_tensor_is_aligned(run, inspect, tmp_path):
    records = [(name.encode(), Tensor.random(name, [3])) for name in ("int8", "float64", "int16")]
    (tmp_path / "in").write_bytes(indexed_file(records))
    run("convert", "-", "out.safetensors", input=(tmp_path / "in").read_bytes())
    for each in inspect(tmp_path / "out.safetensors"):
        assert each["offset"] % np.dtype(each["dtype"]).itemsize == 0
    expected = {name.decode(): tensor for name, tensor in records}
    assert tensors_of(load_file(tmp_path / "out.safetensors")) == expected


def test_a_cast_and_a_diff(run, tmp_path):
    arrays = {"w": np.float32([1.0001, -3]), "ids": np.int32([70_000])}
    save_file(arrays, tmp_path / "a.safetensors")
    run("convert", "a.safetensors", "b.safetensors", "--dtype", "float16")
    expected = {**arrays, "w": arrays["w"].astype(np.float16)}
    assert tensors_of(load_file(tmp_path / "b.safetensors")) == tensors_of(expected)
    assert b"float16" in run("diff", "a.safetensors", "b.safetensors", status=1).stdout
    run("convert", "a.safetensors", "a.pdiparams")
    run("diff", "a.safetensors", "a.pdiparams")


def test_from_a_pipe_a_gzip_file_or_an_archive(read, tmp_path):
    file = save(ARRAYS)
    assert read("-", input=file) == tensors_of(ARRAYS)
    assert read("-", input=gzip.compress(file, 1)) == tensors_of(ARRAYS)
    for kind in KINDS:
        (tmp_path / "packed").write_bytes(pack(kind, {"m/model.safetensors": file, "m/x.txt": b""}))
        assert read("packed") == tensors_of(ARRAYS)


TWICE = b'{"a":%s,"a":%s}' % (json.dumps(entry(0, 1)).encode(), json.dumps(entry(1, 2)).encode())


@pytest.mark.parametrize(
    ("file", "cause"),
    [
        (file_of({"a": entry(0, 4)}, b"123"), "incomplete"),
        (file_of({"a": entry(0, 4)}, b"12345"), "1 byte left over"),
        (file_of({"a": entry(1, 4)}, b"1234"), "a starts at offset"),
        (file_of({"a": entry(0, 3), "b": entry(2, 4)}, b"1234"), "b starts at offset"),
        (file_of({"a": entry(0, 4, [3])}, b"1234"), "needs 3 bytes"),
        (file_of({"a": entry(0, 0, [1 << 32, 1 << 32])}), "a: "),
        (file_of({"a": entry(0, 4, [-4])}, b"1234"), "not a list of counts"),
        (file_of({"a": entry(0, 4, [4.0])}, b"1234"), "not a list of counts"),
        (file_of({"a": entry(0, 4, dtype="Q4")}, b"1234"), "type Q4 is not supported"),
        (file_of({"a": {"shape": []}}), "no dtype"),
        (file_of({"__metadata__": {"n": 1}}), "not a map of strings"),
        (file_of(b'{"a":{"dtype":'), "header"),
        (file_of(b'{"\xff":1}'), "header"),
        (file_of({"a": entry(0, 4)})[:30], "incomplete"),
        (file_of(TWICE, b"12"), 'two tensors are named "a"'),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_its_library_refuses(refusal, file, cause):
    with pytest.raises(safetensors.SafetensorError):
        safetensors.deserialize(file)
    message = refusal(file)
    assert message.startswith("loadcombine: bad: ")
    assert cause in message


@pytest.mark.parametrize(
    ("name", "value", "cause"),
    [
        (b"v", [(b"a", 0)], "cannot hold a vocab"),
        (b"l", Tensor.random("int8", [2], [[0, 2]]), "cannot hold a LoD"),
        (b"c", Tensor.random("complex128", [1]), "has no complex128"),
        (b"\xff", Tensor.random("int8", [1]), "UTF-8"),
        (b"__metadata__", Tensor.random("int8", [1]), "tensor of this name"),
    ],
)
def test_what_the_format_cannot_hold(refusal, name, value, cause):
    assert cause in refusal(indexed_file([(name, value)]), out="out.safetensors")


@pytest.fixture
def sharded(tmp_path):
    """A folder as transformers saves it. Returns a call that writes its index."""
    folder = tmp_path / "m"
    folder.mkdir()
    places = {name: f"model-0000{i % 2 + 1}-of-00002.safetensors" for i, name in enumerate(ARRAYS)}
    for shard in set(places.values()):
        save_file({name: ARRAYS[name] for name in ARRAYS if places[name] == shard}, folder / shard)

    def write_index(**changes):
        index = {"metadata": {"total_size": 1}, "weight_map": {**places, **changes}}
        (folder / "model.safetensors.index.json").write_text(json.dumps(index, indent=2))

    return write_index


def test_shards_by_their_folder_or_index(read, sharded):
    sharded()
    assert read("m") == read("m/model.safetensors.index.json") == tensors_of(ARRAYS)


def test_shards_that_do_not_add_up(refusal, sharded, tmp_path):
    assert "shards but not their *.index.json" in refusal("m")
    sharded(w="model-00003-of-00002.safetensors")
    assert "m/model-00003-of-00002.safetensors" in refusal("m")
    save_file(ARRAYS, tmp_path / "outside")
    for name in ("../outside", str(tmp_path / "outside")):
        sharded(w=name)
        assert "not a file inside the model's folder" in refusal("m")
    sharded()
    (tmp_path / "m/model-00002-of-00002.safetensors").write_bytes(
        b"version https://git-lfs.github.com/spec/v1\nsize 12\n"
    )
    assert "LFS" in refusal("m")


def test_a_folder_with_a_choice(refusal, read, tmp_path):
    for name in ("a", "b"):
        save_file(ARRAYS, tmp_path / f"{name}.safetensors")
    assert "a.safetensors, ./b.safetensors" in refusal(".")
    save_file(EVERY_TYPE, tmp_path / "model.safetensors")
    assert read(".") == tensors_of(EVERY_TYPE)
