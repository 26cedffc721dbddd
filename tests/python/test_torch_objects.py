"""Modules, quantised and sparse tensors and exported programs, beside PyTorch itself.

scripts/test runs this where there is PyTorch.
"""

import io
import warnings
import zipfile

import numpy as np
import pytest
from support import torch_objects as made
from support.torch_files import tensor, zip_file

import loadcombine

torch = pytest.importorskip("torch")
nn = torch.nn
pytestmark = pytest.mark.filterwarnings("ignore", "error::loadcombine.LoadWarning")
each_container = pytest.mark.parametrize("is_zip", [True, False])

PER_TENSOR = "q_scale", "q_zero_point"
PER_CHANNEL = "q_per_channel_scales", "q_per_channel_zero_points", "q_per_channel_axis"
ROWS, COLUMNS = ("crow_indices", "col_indices"), ("ccol_indices", "row_indices")
INDICES = {torch.sparse_csr: ROWS, torch.sparse_bsr: ROWS}
INDICES |= {torch.sparse_csc: COLUMNS, torch.sparse_bsc: COLUMNS}
BITS = {torch.quint4x2: 4, torch.quint2x4: 2}


def parts_of(value):
    """By the methods that docs/reference/formats.md names."""
    if value.is_quantized:
        names = PER_TENSOR if value.qscheme() == torch.per_tensor_affine else PER_CHANNEL
        packing = {"bits": BITS[value.dtype], "size": value.size()} if value.dtype in BITS else {}
        return {"int_repr": value.int_repr(), **packing} | {n: getattr(value, n)() for n in names}
    if value.layout == torch.sparse_coo:
        order = {"size": value.size(), "is_coalesced": value.is_coalesced()}
        return {"indices": value._indices(), "values": value._values(), **order}
    return {name: getattr(value, name)() for name in (*INDICES[value.layout], "values", "size")}


def flattened(value, path=""):
    """Each dense tensor with its name, dtype, shape and bytes."""
    if isinstance(value, torch.ScriptObject):
        value = value.__getstate__()[0]
    if isinstance(value, dict | list | tuple):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from flattened(item, f"{path}.{key}")
    elif isinstance(value, torch.Tensor) and (value.is_quantized or value.layout != torch.strided):
        for name, part in parts_of(value).items():
            dense = part if isinstance(part, torch.Tensor) else torch.from_numpy(np.array(part))
            yield from flattened(dense, f"{path}.{name}")
    elif isinstance(value, torch.Tensor):
        data = bytes(value.detach().clone(memory_format=torch.contiguous_format).untyped_storage())
        yield path[1:], value.dtype, value.shape, data


def assert_loads_as(source, expected, **options):
    loaded = loadcombine.load(source, framework="torch", **options)
    assert list(flattened(loaded)) == list(flattened(expected))


def saved(value, is_zip=True, **options):
    out = io.BytesIO()
    torch.save(value, out, _use_new_zipfile_serialization=is_zip, **options)
    return out.getvalue()


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("offset", torch.rand(3))
        self.conv = nn.Conv2d(3, 3, 2, bias=False).to(memory_format=torch.channels_last)
        self.norm = nn.BatchNorm2d(3)
        self.head, self.tied = nn.Linear(3, 3), nn.Linear(3, 3)
        self.tied.weight = self.head.weight
        self.again = self.norm
        self.scale = nn.Parameter(torch.rand(3, dtype=torch.bfloat16))
        self.register_buffer("cache", torch.rand(3), persistent=False)
        self.stride = torch.arange(5.0)[1:4]

    def forward(self, image):
        features = self.norm(self.conv(image)).mean((2, 3)) * self.scale + self.offset
        return self.tied(self.head(features)) + self.cache + self.stride


@each_container
@pytest.mark.parametrize("protocol", [2, 4])
def test_a_whole_module_is_its_state_dict(is_zip, protocol):
    net = Net()
    with pytest.warns(loadcombine.LoadWarning, match=": cache and stride are left out"):
        assert_loads_as(saved(net, is_zip, pickle_protocol=protocol), net.state_dict())

    checkpoint = {"epoch": -1, "model": net.half(), "ema": None}
    with pytest.warns(loadcombine.LoadWarning, match="left out"):
        assert_loads_as(saved(checkpoint, is_zip, pickle_protocol=protocol), net.state_dict())


def test_modules_of_many_kinds_need_no_warning():
    for module in (
        nn.LSTM(2, 3, 2),
        nn.Transformer(4, 2, 1, 1, 8),
        nn.ModuleDict({"list": nn.ParameterList([torch.rand(2)]), "relu": nn.ReLU()}),
        nn.DataParallel(nn.Linear(2, 2)),
        torch.fx.symbolic_trace(nn.Sequential(nn.Linear(2, 2), nn.BatchNorm1d(2))),
    ):
        assert_loads_as(saved(module), module.state_dict())


def odd_tensors():
    torch.manual_seed(0)
    values, scales, points = torch.randn(4, 6).relu(), torch.rand(6) / 7, torch.arange(6)
    tensors = {
        str(dtype): torch.quantize_per_tensor(values[:3, :5].clone(), 0.1, 1, dtype)
        for dtype in (torch.qint8, torch.quint8, torch.qint32)
    }
    return tensors | {
        "view": tensors["torch.qint8"].t()[1:],
        "channels": torch.quantize_per_channel(values, scales, points, 1, torch.qint8),
        "float points": torch.quantize_per_channel(values, scales, points / 3, 1, torch.quint8),
        "coo": values.to_sparse(),
        "uncoalesced": torch.sparse_coo_tensor([[1, 0, 1]], values[:3], (5, 6)),
        "empty": torch.zeros(2, 3).to_sparse(),
        "parameter": nn.Parameter(values.to_sparse()),
        "csr": values.to_sparse_csr(),
        "csc": values.half().to_sparse_csc(),
        "bsr": values.to_sparse_bsr((2, 3)),
        "bsc": values.to_sparse_bsc((2, 3)),
        "batched": torch.stack([values, 2 * values]).to_sparse_csr(),
    }


@each_container
def test_quantised_and_sparse_tensors_are_their_parts(is_zip):
    tensors = odd_tensors()
    for dtype in BITS:
        tensors[str(dtype)] = torch.quantize_per_tensor(torch.rand(3, 5), 0.2, 0, dtype)
    assert_loads_as(saved(tensors, is_zip), tensors)
    assert_loads_as(saved(tensors["csr"], is_zip), tensors["csr"])


def test_a_nested_tensor_is_its_parts():
    value = torch.nested.nested_tensor([torch.rand(2, 3), torch.rand(1, 3)])
    parts = loadcombine.load(saved(value), framework="torch")
    rebuilt = torch._nested_view_from_buffer(*parts.values())
    assert list(parts) == ["values", "sizes", "strides", "storage_offsets"]
    assert list(flattened(rebuilt.unbind())) == list(flattened(value.unbind()))


def test_a_structure_has_them_whole_in_pytorch_and_otherwise_as_placeholders():
    tensors = odd_tensors()
    ours = loadcombine.load(saved(tensors), nested=True, framework="torch")
    assert list(flattened(ours)) == list(flattened(tensors))
    for name, theirs in tensors.items():
        for attribute in ("__class__", "layout", "dtype", "requires_grad"):
            assert getattr(ours[name], attribute) == getattr(theirs, attribute)

    with pytest.warns(loadcombine.LoadWarning, match=r"the top \(torch.sparse_csr\)"):
        csr = loadcombine.load(saved(tensors), nested=True, entry="csr")
    assert csr.state["size"] == (4, 6)
    assert csr.state["values"].tolist() == tensors["csr"].values().tolist()


def test_parts_that_do_not_fit_stay_a_placeholder():
    one, integers = np.float32([1]), np.int8([[1], [2]])
    for value in (
        made.sparse("coo", [np.int64([[7]]), one], (2,)),
        made.sparse("csr", [np.int64([0, 1]), np.int64([-1]), one], (1, 2)),
        made.quantised(integers, tensor(np.float64([1])), tensor(np.int64([0])), 0),
    ):
        with pytest.warns(loadcombine.LoadWarning, match="placeholders"):
            ours = loadcombine.load(zip_file(value), nested=True, framework="torch")
        assert type(ours) is loadcombine.Placeholder


def quantised_models():
    from torch.ao import quantization as q

    torch.manual_seed(0)
    layers = {"linear": nn.Linear(4, 2), "lstm": nn.LSTM(2, 2), "embedding": nn.Embedding(3, 4)}
    configs = dict.fromkeys(layers, q.default_dynamic_qconfig)
    configs["embedding"] = q.float_qparams_weight_only_qconfig
    yield q.quantize_dynamic(nn.ModuleDict(layers), configs)

    layers = q.QuantStub(), nn.Conv2d(1, 2, 2), nn.ReLU(), nn.Conv2d(2, 2, 1, bias=False)
    net = nn.Sequential(*layers, nn.Flatten(), nn.Linear(2, 3), q.DeQuantStub()).eval()
    net = q.fuse_modules(net, [["1", "2"]])
    net.qconfig = q.get_default_qconfig(torch.backends.quantized.engine)
    q.prepare(net, inplace=True)(torch.rand(8, 1, 2, 2))
    yield nn.ModuleList([q.convert(net), torch.ao.nn.quantized.QFunctional()])


@each_container
def test_quantised_models_and_their_state_dicts(is_zip):
    for model in quantised_models():
        with pytest.warns(loadcombine.LoadWarning, match="_packed_params.dtype"):
            assert_loads_as(saved(model.state_dict(), is_zip), model.state_dict())
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".*param.3 are left out")  # An LSTM's settings.
            assert_loads_as(saved(model, is_zip), model.state_dict())
    state = loadcombine.load(saved(model.state_dict(), is_zip), nested=True, framework="torch")
    image = torch.rand(1, 1, 2, 2)
    expected = model[0](image)
    model[0][5].set_weight_bias(model[0][5].weight(), torch.ones(3))
    model.load_state_dict(state)
    assert torch.equal(model[0](image), expected)


class OnDevice:
    """Pickles as Tensor.__reduce_ex__ does on a device with no storage."""

    def __init__(self, source, data, dtype):
        self.rebuild = getattr(torch._utils, f"_rebuild_device_tensor_from_{source}")
        self.arguments = data, dtype, "xla:0", dtype.is_floating_point

    def __reduce__(self):
        return self.rebuild, self.arguments


def test_tensors_from_devices_with_no_storage():
    values = torch.randn(3, 4).bfloat16()
    file = saved(
        {
            "new": OnDevice("cpu_tensor", values.t(), torch.bfloat16),
            "old": OnDevice("numpy", np.arange(3), torch.int64),
            "widened": OnDevice("numpy", values.float().numpy(), torch.bfloat16),
        }
    )
    theirs = torch.load(io.BytesIO(file), "cpu", weights_only=False)
    assert_loads_as(file, theirs)
    assert_loads_as(file, theirs, nested=True)
    ours = loadcombine.load(file, nested=True, framework="torch")
    assert [each.requires_grad for each in ours.values()] == [True, False, True]


def test_an_unpacked_checkpoint(tmp_path):
    state = Net().state_dict()
    zipfile.ZipFile(io.BytesIO(saved(state))).extractall(tmp_path)
    assert_loads_as(tmp_path, state)
    assert_loads_as(tmp_path, state, nested=True)


def test_crcs_as_pytorch_writes_them(tmp_path):
    state, path = Net().state_dict(), tmp_path / "net.pt"
    file = bytearray(saved(state))
    file[file.index(state["head.bias"].numpy().tobytes())] ^= 1
    assert not torch.equal(torch.load(io.BytesIO(file))["head.bias"], state["head.bias"])
    with pytest.raises(loadcombine.Error, match=r"\(head\.bias\).*CRC-32"):
        loadcombine.load(file, framework="torch")

    with torch.serialization.skip_data():
        torch.save(state, path)
    with pytest.warns(loadcombine.LoadWarning, match="skip_data"):
        loadcombine.load(path, framework="torch")


def test_an_exported_program(tmp_path):
    program = torch.export.export(Net().eval(), (torch.rand(1, 3, 2, 2),))
    torch.export.save(program, tmp_path / "net.pt2", extra_files={"note": "text"})
    theirs = torch.export.load(tmp_path / "net.pt2")
    assert {"cache", "stride"} == set(theirs.constants)
    assert_loads_as(tmp_path / "net.pt2", {**theirs.state_dict, **theirs.constants})
    assert_loads_as(tmp_path / "net.pt2", theirs.state_dict, entry="state_dict")


def test_pytorch_reads_the_objects_that_other_tests_make():
    w, q = np.float32([[1, 2]]), np.int8([[1, -2]])
    values = {
        "module": made.module({"w": tensor(w)}, {"u": tensor(w)}, unsaved=["u"]),
        "quantised": made.quantised(q, 0.1, 1),
        "sparse": made.sparse("csr", [np.int64([0, 2]), np.int64([0, 1]), w[0]], (1, 2)),
        "xla": made.on_xla(w, "bfloat16"),
    }
    theirs = torch.load(io.BytesIO(zip_file(values)), "cpu", weights_only=False)
    theirs["module"] = theirs["module"].state_dict()
    with pytest.warns(loadcombine.LoadWarning, match="module.u is left out"):
        assert_loads_as(zip_file(values), theirs)
