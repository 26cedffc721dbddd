"""load(nested=True) and nested saves, beside Python's own pickle. No framework is needed."""

import argparse
import collections
import datetime
import enum
import io
import pathlib
import pickle
import random
import sys
import tracemalloc
import types

import numpy as np
import pytest
from support import torch_files
from support.archives import pack
from support.nested import all_scalars, outline, random_array, random_structure
from support.torch_files import Call, Global

import loadcombine
from loadcombine._nested_nodes import Placeholder

pytestmark = pytest.mark.filterwarnings("error::loadcombine.LoadWarning")

W = np.arange(6, dtype=np.float32).reshape(2, 3)
NAMES = "StructuredToParameterName@@"


class Mode(enum.Enum):
    FAST = 1

    def __reduce_ex__(self, protocol):
        """By value, as most Pythons do. Debian 12's 3.11.2 pickles a member by its name."""
        return Mode, (self.value,)


class Settings(dict):
    pass


def load(source, **options):
    return loadcombine.load(source, nested=True, **options)


def raw(value):
    return torch_files.pickled(value)[0]


@pytest.mark.parametrize("protocol", [2, 3, 4, 5])
def test_random_structures_are_as_pickle_gives_them(protocol):
    for seed in range(60):
        value = random_structure(random.Random(seed), all_scalars, random_array)
        file = pickle.dumps({"value": value, NAMES: {}}, protocol)
        expected = pickle.loads(file)["value"]
        assert outline(load(file)["value"], seen={}) == outline(expected, seen={}), seed


def test_dates_random_states_and_attributes():
    weights = collections.OrderedDict(w=W)
    weights._metadata = collections.OrderedDict({"": {"version": 1}})
    value = {
        "when": [datetime.datetime(2020, 2, 3, 4), datetime.date.min, datetime.timedelta(1, 2)],
        "python": random.Random(1).getstate(),
        "numpy": np.random.RandomState(1).get_state(),
        "generator": np.random.default_rng(1).bit_generator.state,
        "options": types.SimpleNamespace(a=1),
        "scalars": [np.str_(""), np.bytes_(b"ab"), np.uint64(2**64 - 1), np.dtype(">i2")],
        "weights": weights,
    }
    assert outline(load(pickle.dumps(value, 2))) == outline(value)


def test_cycles_are_kept():
    value = {"list": [], "options": argparse.Namespace()}
    value["tuple"] = (value["list"], 1)
    value["list"] += [value, value["tuple"]]
    value["options"].all = value
    ours = load(pickle.dumps(value))
    assert ours["list"][0] is ours is ours["options"].all
    assert ours["list"][1] is ours["tuple"]
    assert ours["tuple"][0] is ours["list"]


def test_nothing_is_run(tmp_path):
    marker = tmp_path / "made"
    file = raw({"w": W, "hooks": [Call("os.mkdir", str(marker))], "f": Global("os.getcwd")})
    with pytest.warns(loadcombine.LoadWarning) as caught:
        ours = load(file)
    assert [warning.filename for warning in caught] == [__file__]
    assert str(caught[0].message).endswith("placeholders: f (os.getcwd), hooks.0 (os.mkdir)")
    assert not marker.exists()
    assert (ours["hooks"][0].name, ours["hooks"][0].args) == ("os.mkdir", (str(marker),))
    assert ours["f"].args is None
    assert not callable(ours["f"])

    with pytest.raises(TypeError, match=r"'f': it is only a placeholder for os\.getcwd"):
        loadcombine.save(ours, tmp_path / "again.pdopt")


def test_a_placeholder_has_all_that_the_file_says():
    settings = Settings(w=W)
    settings.parent = settings
    with pytest.warns(loadcombine.LoadWarning, match=r"mode \(.*Mode\), settings \(.*Settings\)$"):
        ours = load(pickle.dumps({"mode": Mode.FAST, "settings": settings}))
    assert ours["mode"].args == (1,)
    assert outline(ours["settings"].contents) == outline({"w": W})
    assert ours["settings"].state == {"parent": ours["settings"]}


@pytest.mark.parametrize(
    "value",
    [
        np.array(["a"]),
        np.array([None]),
        np.zeros(2, ">f4"),
        np.datetime64("2020"),
        np.ma.array([1.0]),
        datetime.datetime(2020, 1, 1, tzinfo=datetime.timezone.utc),
        Call("builtins.bytearray", 10**12),
        Call("builtins.complex", "1j"),
        Call("builtins.range", 2**64),
        Call("builtins.list", (1,)),
        Call("collections.OrderedDict", {"a": 1}),
        Call("collections.defaultdict", Global("os.getcwd")),
        Call("argparse.Namespace", state=[1]),
        Call("torch.device", "cpu"),
        Global("torch.float16"),
    ],
    ids=lambda value: getattr(value, "name", type(value).__name__),
)
def test_other_forms_are_not_guessed_at(value):
    with pytest.warns(loadcombine.LoadWarning, match=r"placeholders: x \("):
        assert type(load(raw({"x": value}))["x"]) is Placeholder


def test_attributes_that_a_framework_cannot_hold_are_a_warning():
    tensor = torch_files.tensor(W)
    parts = Global(tensor.name), Global("my.Tensor"), tensor.arguments, {"note": 1}
    file = torch_files.zip_file({"w": Call("torch._tensor._rebuild_from_type_v2", *parts)})
    with pytest.warns(loadcombine.LoadWarning) as caught:
        assert outline(load(file)) == outline({"w": W})
    assert [str(warning.message).partition(": ")[2] for warning in caught] == [
        "tensors of a subclass are read as plain tensors: my.Tensor",
        "the attributes of these are left out: w",
    ]


@pytest.fixture
def checkpoint(tmp_path):
    value = {
        "model": torch_files.state_dict({"fc.weight": W, "norm.bias": W[0]}),
        "optimizer": {"state": {0: {"exp_avg": torch_files.tensor(W + 1)}}},
        "losses": np.float64([0.1, 0.2]),
        "epoch": 3,
    }
    (tmp_path / "last.pt").write_bytes(torch_files.zip_file(value))
    return tmp_path / "last.pt"


def test_casts_go_by_path_and_spare_arrays(checkpoint):
    calls = []
    ours = load(
        checkpoint,
        dtype="float16",
        keep_dtype=["*.norm.*", "optimizer.state.0.*"],
        progress=lambda *call: calls.append(call),
    )
    half = W.astype(np.float16)
    assert outline(dict(ours["model"])) == outline({"fc.weight": half, "norm.bias": W[0]})
    assert outline(ours["optimizer"]) == outline({"state": {0: {"exp_avg": W + 1}}})
    assert ours["losses"].tolist() == [0.1, 0.2]
    assert calls[-1] == (76, 76)


def test_entries_shards_modes_and_frameworks(checkpoint):
    assert load(checkpoint, entry="epoch") == 3
    assert outline(load(checkpoint, entry="model.fc.weight")) == outline(W)
    assert list(load(checkpoint, entry="optimizer.state")) == [0]
    with pytest.raises(loadcombine.Error, match="the keys there are model, optimizer, losses and"):
        load(checkpoint, entry="ema")

    part = load(checkpoint, shard=loadcombine.Shard(1, 2, {"*.weight": 0}))
    assert part["model"]["fc.weight"].tolist() == [[3, 4, 5]]
    reports = []
    assert outline(load(checkpoint, mode="map", report=reports.append)) == outline(load(checkpoint))
    assert reports[0].mapped_bytes > 0 or reports[0].copied

    ours = load(checkpoint, framework="dlpack")
    assert isinstance(ours["model"]["fc.weight"], loadcombine.DLPackTensor)
    assert type(ours["losses"]) is np.ndarray


def test_options_that_make_no_sense(checkpoint):
    with pytest.raises(loadcombine.Error, match="choose a part of it by an entry"):
        load(checkpoint, only="model.*")
    with pytest.raises(loadcombine.Error, match="and fit a program"):
        load(checkpoint, program="model.json")
    with pytest.raises(ValueError, match="and fit a program"):
        load(checkpoint, program=b"{}")


def test_every_kind_of_source(checkpoint):
    data, expected = checkpoint.read_bytes(), outline(load(checkpoint))
    stream = types.SimpleNamespace(read=io.BytesIO(data).read)
    with open(checkpoint, "rb") as file:
        for source in (data, stream, file, checkpoint.parent, pack("tar.gz", {"a.pt": data})):
            assert outline(load(source)) == expected


@pytest.mark.parametrize("name", ["m.safetensors", "m.pdiparams", "m.pdparams"])
def test_a_file_of_names_and_tensors_loads_as_usual(tmp_path, name):
    tensors = {"a.b": W, "a.c": W[0]}
    loadcombine.save(tensors, tmp_path / name)
    assert outline(load(tmp_path / name)) == outline(tensors)


def test_split_arrays_are_joined_and_come_last():
    layout = {"w": {"OriginShape": (2, 3), "slices": ["w@@.0", "w@@.1"]}}
    pieces = {"w@@.0": W.ravel()[:4], "w@@.1": W.ravel()[4:], "b": W[0]}
    file = pickle.dumps({**pieces, NAMES: {"w": "v"}, "UnpackBigParamInfor@@": layout}, 2)
    assert outline(load(file)) == outline({"b": W[0], "w": W})


def test_depth_and_expansion_are_bounded():
    def lists(depth):
        return b"\x80\x02" + b"]" * depth + b"a" * (depth - 1) + b"."

    value = load(lists(1025))
    for _ in range(1024):
        (value,) = value
    assert value == []

    doubled = key = (1,)
    for _ in range(40):
        doubled = (doubled, doubled)
    for _ in range(10):
        key = (key, key)
    for file, message in [
        (lists(1026), "1024"),
        (pickle.dumps([doubled]), "each shared object counted"),
        (pickle.dumps({key: 1}), "a key has more than 1024 parts"),
    ]:
        with pytest.raises(loadcombine.Error, match=message) as caught:
            load(file)
        assert caught.value.kind == "over_limit"


def test_copies_and_equal_hashes_are_bounded():
    # The limit on sharing counts neither a string's bytes nor what a cycle leads back to.
    text, counted, attributes = "a/" * 10000, dict.fromkeys(range(2000)), {}
    counted["all"] = [Call("collections.Counter", counted) for _ in range(2000)]
    attributes |= {str(i): Call("argparse.Namespace", state=attributes) for i in range(2000)}
    for value, message in [
        ([Call("pathlib.PosixPath", text) for _ in range(200)], "far larger than the pickle"),
        (counted, "far larger than the pickle"),
        (attributes, "far larger than the pickle"),
        ({i * sys.hash_info.modulus for i in range(65)}, "more than 64 keys have one hash"),
    ]:
        with pytest.raises(loadcombine.Error, match=message) as caught:
            load(raw(value))
        assert caught.value.kind == "over_limit"

    folder = pathlib.PosixPath("/data/a_long_name_of_a_data_set/and_of_its_version/train")
    usual = {i: (folder / f"{i}.jpg", np.float32(i)) for i in range(10000)}
    assert load(pickle.dumps(usual)) == usual


@pytest.mark.parametrize("protocol", [2, 3, 4])
def test_a_short_tuple_may_start_with_any_value(protocol):
    for first in None, True, 3, 300, 70000, 2**3000, 0.5, b"x", b"x" * 300, ():
        assert outline(load(pickle.dumps((first, W), protocol))) == outline((first, W))


@pytest.mark.parametrize(
    ("file", "message"),
    [
        (b"\x80\x02]X\x01\0\0\0\xffa.", "not UTF-8"),
        (b"\x80\x02}]Ns.", "cannot be used"),
        (b"\x80\x02](1)q\x00h\x00aa.", "from itself"),
    ],
)
def test_damaged_values(file, message):
    with pytest.raises(loadcombine.Error, match=message):
        load(file)


# Saving.


def test_random_state_dicts_are_read_by_pickle(tmp_path):
    def scalars(source):
        refused = (collections.defaultdict, collections.deque, range, slice)
        return [each for each in all_scalars(source) if not isinstance(each, refused)]

    for seed in range(40):
        value = {"all": {"x": random_structure(random.Random(seed), scalars, random_array)}}
        loadcombine.save(value, tmp_path / "s.pdopt", nested=True)
        theirs = pickle.loads((tmp_path / "s.pdopt").read_bytes())
        assert theirs.pop(NAMES) == {}
        assert outline(theirs, seen={}) == outline(value, seen={}), seed
        assert outline(load(tmp_path / "s.pdopt"), seen={}) == outline(value, seen={}), seed


@pytest.mark.parametrize("value", [None, 3, "a", [], (1.5,), {1}, W])
def test_any_value_may_be_the_top(tmp_path, value):
    loadcombine.save(value, tmp_path / "s.pdparams")
    assert outline(load(tmp_path / "s.pdparams")) == outline(value)


def test_what_could_be_saved_flat_still_is(tmp_path):
    path, value = tmp_path / "m.pdparams", {"w": W, "epoch": 3, 7: [1, 2]}
    loadcombine.save(value, path)
    assert outline(load(path)) == outline({"w": W, "epoch": np.array(3), "7": np.array([1, 2])})
    loadcombine.save(value, path, nested=True)
    assert outline(load(path)) == outline(value)

    value = {"w": W, "count": np.uint32([1]), "vocab": {"a": 1}}
    loadcombine.save(value, tmp_path / "m.pdiparams")
    with pytest.warns(loadcombine.LoadWarning, match="will be a Paddle combined file.*nested=True"):
        loadcombine.save(value, tmp_path / "m.pdopt")
    assert (tmp_path / "m.pdopt").read_bytes() == (tmp_path / "m.pdiparams").read_bytes()


def test_a_cast_goes_by_path(tmp_path):
    ml_dtypes = pytest.importorskip("ml_dtypes")
    value = {"model": {"w": W, "norm": W + 1}, "counts": {"n": np.uint16([1])}}
    loadcombine.save(value, tmp_path / "s.pdopt", dtype="bfloat16", keep_dtype="model.norm")
    value["model"]["w"] = W.astype(ml_dtypes.bfloat16)
    assert outline(load(tmp_path / "s.pdopt")) == outline(value)


def test_arrays_are_written_from_their_own_memory(tmp_path):
    value = {"state": [np.ones(4 << 20, np.uint8)], "step": None}
    tracemalloc.start()
    loadcombine.save(value, tmp_path / "s.pdopt")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1 << 20


def test_a_refusal_gives_the_place_and_keeps_the_old_file(tmp_path):
    (path := tmp_path / "s.pdopt").write_bytes(b"old")
    cycle = {"a": []}
    cycle["a"].append(cycle)

    def cancel(*_):
        raise KeyError("stop")

    for value, options, error, message in [
        ({"a": [1, Mode.FAST]}, {}, TypeError, r"'a\.1': a checkpoint cannot hold a .*Mode"),
        ({"a": Settings()}, {}, TypeError, "'a': a checkpoint cannot hold"),
        ({"a": [np.array(["x"])]}, {}, TypeError, r"'a\.0'"),
        (cycle, {}, loadcombine.Error, r"a\.0: a value that holds itself"),
        ({"a": [b"x"]}, {}, loadcombine.Error, r"a\.0: paddle\.load refuses bytes"),
        ({"a": np.uint32([1])}, {}, loadcombine.Error, "a: Paddle cannot read a tensor of uint32"),
        ({NAMES: {}}, {}, loadcombine.Error, "keeps this key"),
        ([W], {"limits": {"pickle": 20}}, loadcombine.Error, "the limit is 20"),
        ([W], {"metadata": {"a": "b"}}, ValueError, "neither metadata"),
        ([W], {"progress": cancel}, KeyError, "stop"),
    ]:
        with pytest.raises(error, match=message):
            loadcombine.save(value, path, nested=True, **options)
    with pytest.raises(loadcombine.Error, match=r"only a \.pdparams or \.pdopt file"):
        loadcombine.save([W], tmp_path / "s.safetensors", nested=True)
    assert list(tmp_path.iterdir()) == [path]
    assert path.read_bytes() == b"old"
