"""Seeded changes to files of every format: all that a file holds is loaded, or is named."""

import io
import json
import pickle
import random
import re
import struct
import subprocess
import tarfile
import zipfile

import numpy as np
import pytest
from safetensors.numpy import save
from support.archives import pack
from support.indexed import indexed_file, plain_file
from support.paths import BIN
from support.records import Tensor, tensors_of
from support.torch_files import Call, legacy_file, state_dict, zip_file, zip_members, zipped

TABLE = "StructuredToParameterName@@"


def records_of(arrays):
    return [(name.encode(), tensor) for name, tensor in tensors_of(arrays).items()]


def npy(arrays):
    out = io.BytesIO()
    for array in arrays.values():
        np.save(out, array)
    return out.getvalue()


def npz(arrays, savez=np.savez):
    out = io.BytesIO()
    savez(out, **arrays)
    return out.getvalue()


def pdparams(values):
    return pickle.dumps({**values, TABLE: {name: name for name in values}}, 4)


def archive(kind):
    return lambda arrays, more=(): pack(kind, {"m/model.safetensors": save(arrays), **dict(more)})


WRITERS = {
    "plain": lambda arrays: plain_file(records_of(arrays)),
    "indexed": lambda arrays: indexed_file(records_of(arrays)),
    "safetensors": save,
    "torch zip": lambda arrays: zip_file(state_dict(arrays)),
    "torch legacy": lambda arrays: legacy_file(state_dict(arrays)),
    "pdparams": pdparams,
    "npy": npy,
    "npz": npz,
    "npz, compressed": lambda arrays: npz(arrays, np.savez_compressed),
    "tar": archive("tar"),
    "tar.gz": archive("tar.gz"),
    "zip": archive("zip"),
    "shards": save,
}


def random_arrays(rng, prefix):
    def array():
        dtype, size = rng.choice(["float32", "int64", "uint8"]), rng.randint(8, 40)
        return Tensor.random(dtype, [size], seed=rng.getrandbits(32)).array()

    return {f"{prefix}{number}": array() for number in range(rng.randint(1, 3))}


@pytest.fixture
def convert(tmp_path, inspect):
    """Gives the payloads that a file converts to, or None, and what was said about it."""

    def outcome(file, name="in"):
        (tmp_path / "in").write_bytes(file)
        arguments = BIN / "loadcombine", "convert", name, "out"
        result = subprocess.run(arguments, capture_output=True, cwd=tmp_path, check=False)
        assert result.returncode in (0, 1)
        if result.returncode == 1:
            return None, result.stderr.decode()
        written = (tmp_path / "out").read_bytes()
        entries = inspect(tmp_path / "out")
        return [written[e["offset"] :][: e["bytes"]] for e in entries], result.stderr.decode()

    return outcome


@pytest.mark.parametrize("kind", WRITERS)
@pytest.mark.parametrize("seed", range(3))
def test_files_that_are_appended_to_doubled_and_spliced(convert, run, tmp_path, kind, seed):
    rng = random.Random(f"{kind} {seed}")
    first, second = random_arrays(rng, "a"), random_arrays(rng, "b")
    one, other = WRITERS[kind](first), WRITERS[kind](second)
    of_one, of_other = ([a.tobytes() for a in arrays.values()] for arrays in (first, second))
    index = {"weight_map": dict.fromkeys(first, "in")}
    (tmp_path / "m.index.json").write_text(json.dumps(index))
    name = "m.index.json" if kind == "shards" else "in"

    payloads, said = convert(one, name)
    assert (sorted(payloads), said) == (sorted(of_one), "")

    junk = bytes(rng.randint(1, 255) for _ in range(rng.choice([1, 30, 700, 20_000])))
    cut = rng.randrange(8, len(one) // 2)
    changes = {
        "appended": (one + junk, [*of_one, junk]),
        "doubled": (one + one, of_one * 2),
        "joined": (one + other, of_one + of_other),
        "junk between": (one + junk + other, [*of_one, junk, *of_other]),
        "restarted": (one[:cut] + other, [one[:cut], *of_other]),
        "followed by a part": (one + other[:-9], of_one + of_other),
    }
    for change, (file, held) in changes.items():
        payloads, said = convert(file, name)
        if payloads is None:
            assert "loadcombine: " in said, change
        elif sorted(payloads) != sorted(held):
            assert set(payloads) <= {*held, *of_one}, change
            assert re.search(r"\d+ bytes? at offset \d+|a later member has the same", said), change
            assert b"Not verified: " in run("verify", name).stdout, change


UNKNOWN_VALUES = [
    7,
    0.5,
    None,
    "text",
    b"bytes",
    np.str_("word"),
    np.datetime64("2020-01-02"),
    np.array(["word"]),
    {"last_lr": 0.1},
    [1, [2]],
    {3},
    complex(1, 2),
]


def with_header_fields(arrays, names):
    file = save(arrays)
    end = 8 + struct.unpack_from("<Q", file)[0]
    header = json.loads(file[8:end])
    header["a0"] |= dict.fromkeys(names, 1)
    text = json.dumps(header).encode()
    return struct.pack("<Q", len(text)) + text + file[end:]


def with_unknown_entries(kind, arrays, values):
    members = dict.fromkeys(values, b"content")
    if kind == "safetensors":
        return with_header_fields(arrays, values)
    if kind == "pdparams":
        return pdparams({"nested": {**arrays, **values}})
    if kind == "npz":
        return npz({**arrays, **{name: np.array([v], object) for name, v in values.items()}})
    if kind == "torch members":
        storages = {f"data/{name}": data for name, data in members.items()}
        return zipped(zip_members(state_dict(arrays)) | members | storages)
    if kind.startswith("torch"):
        container = zip_file if kind == "torch zip" else legacy_file
        return container({**values, "model": state_dict(arrays)})
    if kind == "shards":
        return json.dumps({**dict.fromkeys(values), "weight_map": {"a0": "shard"}}).encode()
    return archive(kind)(arrays, members)


@pytest.mark.parametrize(
    "kind",
    [
        *("safetensors", "pdparams", "npz", "shards", "tar", "tar.gz", "zip"),
        *("torch members", "torch zip", "torch legacy"),
    ],
)
@pytest.mark.parametrize("seed", range(3))
def test_entries_of_unknown_kinds_are_named(convert, run, tmp_path, kind, seed):
    rng = random.Random(f"{kind} {seed}")
    arrays = random_arrays(rng, "a")
    values = {f"x{rng.getrandbits(24):06x}": value for value in rng.sample(UNKNOWN_VALUES, 5)}
    (tmp_path / "shard").write_bytes(save(arrays))

    payloads, said = convert(with_unknown_entries(kind, arrays, values))
    assert sorted(payloads) == sorted(array.tobytes() for array in arrays.values())
    listed = json.loads(run("inspect", "in", "--json").stdout)["omitted"]
    for text in (said, run("inspect", "in").stdout.decode(), " ".join(e["name"] for e in listed)):
        assert [name for name in values if name not in text] == []


@pytest.mark.parametrize("write", [plain_file, indexed_file])
@pytest.mark.parametrize("seed", range(3))
def test_a_combined_record_of_an_unknown_kind_is_refused(convert, write, seed):
    rng = random.Random(seed)
    records = records_of(random_arrays(rng, "a"))
    unknown = struct.pack("<IQIi", 0, 0, 0, 4) + bytes([8, rng.randint(60, 127), 16, 1]) + b"x"
    payloads, said = convert(write(records) + unknown)
    assert payloads is None
    assert f"offset {len(write(records))}" in said


def test_a_long_list_is_cut_in_the_warning_and_whole_in_inspect(run):
    values = {f"v{number}": number for number in range(100)}
    result = run("inspect", "-", "--json", input=pickle.dumps({"w": np.ones(1), **values}))
    assert b"v31 and 68 more are left out" in result.stderr
    assert [each["name"] for each in json.loads(result.stdout)["omitted"]] == list(values)


def test_what_lies_outside_a_chosen_entry_is_listed_without_a_warning(run):
    weights = state_dict({"w": np.ones(1)})
    file = zip_file({"epoch": 1, "ema": weights, "model": weights})
    result = run("inspect", "-", "--json", "--entry", "ema", input=file)
    assert result.stderr == b""
    assert {each["name"] for each in json.loads(result.stdout)["omitted"]} == {"epoch", "model"}


def test_a_tensor_that_only_a_containers_class_takes_is_named_by_its_offset(run):
    weights = state_dict({"w": np.ones(1), "hidden": np.ones(1)})
    holder = Call("collections.OrderedDict", [("w", weights["w"])], weights["hidden"])
    assert b"the tensor at offset" in run("inspect", "-", input=zip_file(holder)).stderr


@pytest.mark.parametrize("size", [0, 40, 4000])
@pytest.mark.parametrize("position", [1, 2])
@pytest.mark.parametrize("kind", ["npz", "torch zip", "zip"])
def test_a_member_that_a_zips_directory_has_lost(run, kind, position, size):
    whole = zipfile.ZipFile(io.BytesIO(WRITERS[kind]({"a": np.ones(4), "b": np.ones(4)})))
    members = [(name, whole.read(name)) for name in whole.namelist()]
    members.insert(position, ("x", bytes(size)))
    with zipfile.ZipFile(out := io.BytesIO(), "w") as file:
        for name, data in members:
            file.writestr(name, data)
        lost = file.getinfo("x")
        file.filelist.remove(lost)
    said = run("load", "-", input=out.getvalue()).stderr.decode()
    assert f"{len(lost.FileHeader()) + size} bytes at offset {lost.header_offset} is left" in said


def test_an_archives_side_file_does_not_pass_for_the_model_in_silence(run, tmp_path):
    side = zip_file(state_dict({"step": np.ones(1)}))
    files = {"m/common.pt": side, "m/weights/__0_0.distcp": side * 2, "other/notes": b""}
    (tmp_path / "m.tar").write_bytes(pack("tar", files))
    assert b"m/weights/__0_0.distcp and other/notes are left out" in run("load", "m.tar").stderr
    assert b"m/weights/__0_0.distcp is left out" in run("load", "m.tar/m").stderr
    assert run("load", "m.tar/m/common.pt").stderr == b""


def test_a_tars_other_entries(run):
    out = io.BytesIO()
    with tarfile.open(fileobj=out, mode="w") as file:
        for name, kind in {"d": tarfile.DIRTYPE, "pipe": tarfile.FIFOTYPE}.items():
            entry = tarfile.TarInfo(name)
            entry.type = kind
            file.addfile(entry)
        for name in ("../outside", "m.safetensors", "m.safetensors"):
            entry, data = tarfile.TarInfo(name), save({"w": np.ones(1)})
            entry.size = len(data)
            file.addfile(entry, io.BytesIO(data))
    omitted = json.loads(run("inspect", "-", "--json", input=out.getvalue()).stdout)["omitted"]
    assert [each["name"] for each in omitted] == ["pipe", "../outside", "m.safetensors"]
