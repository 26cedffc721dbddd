"""The Python package on Windows."""

import ctypes
import io
import json
import os
import signal
import struct
import subprocess
import sys
import tarfile
import threading
import unicodedata
import zipfile

import numpy as np
import pytest
from support.records import CODES, header
from windows.samples import TEXTS, VOCAB, arrays

import loadcombine

CHECKPOINTS = [
    *("模型.pdparams", "模型.npz", "压缩.npz", "模型.safetensors", "分片", "模型.gguf"),
    *("模型.onnx", "外部/模型.onnx", "模型.pt", "旧版.pt", "模型.pt2", "分布式"),
]


def assert_same(loaded, expected):
    assert sorted(loaded) == sorted(expected)
    for name, array in expected.items():
        np.testing.assert_array_equal(loaded[name], array, strict=True)


@pytest.mark.parametrize("mode", ["auto", "map"])
@pytest.mark.parametrize("name", CHECKPOINTS)
def test_each_format_gives_the_values_that_its_library_wrote(samples, name, mode):
    assert_same(loadcombine.load(samples / name, mode=mode), arrays())


@pytest.mark.parametrize(
    "name",
    ["导出", "导出/推理", "导出.tar", "导出.tar.gz", "导出.zip", "导出.tar/导出", "导出.zip/导出"],
)
def test_a_paddle_export_and_its_archives(samples, name):
    assert_same(loadcombine.load(samples / name), {"linear_0.w_0": arrays()["权重"]})


@pytest.mark.parametrize("name", ["分词.json", "分词.model"])
def test_tokenizers_give_the_ids_of_their_libraries(samples, name):
    tokenizer = loadcombine.Tokenizer.load(samples / name)
    ids = [tokenizer.encode(text, add_special_tokens=False) for text in TEXTS]
    assert ids == json.loads((samples / "ids.json").read_text())[name]


def test_casts_equal_numpys(samples):
    loaded = loadcombine.load(samples / "模型.safetensors", dtype="float16")
    np.testing.assert_array_equal(loaded["权重"], arrays()["权重"].astype(np.float16), strict=True)


def test_vocabulary_keys_beyond_the_basic_plane(folder):
    loadcombine.save({"0": VOCAB}, folder / "v", indexed=False)
    entries = [(key.encode(), id_) for key, id_ in VOCAB.items()]
    assert (folder / "v").read_bytes() == struct.pack("<Q", len(VOCAB)) + b"".join(
        struct.pack(f"<Q{len(key)}si", len(key), key, id_) for key, id_ in entries
    )
    (normalised,) = loadcombine.load(folder / "v", vocab="nfd").values()
    assert normalised == {unicodedata.normalize("NFD", key): id_ for key, id_ in VOCAB.items()}
    assert [*loadcombine.load(folder / "v", vocab="exact").values()] == [VOCAB]


def make_sparse(file):
    import msvcrt

    set_sparse, returned = 0x900C4, ctypes.c_ulong()
    handle = ctypes.c_void_p(msvcrt.get_osfhandle(file.fileno()))
    control = ctypes.windll.kernel32.DeviceIoControl
    control(handle, set_sparse, None, 0, None, 0, ctypes.byref(returned), None)


@pytest.mark.parametrize("mode", ["copy", "map"])
def test_a_file_over_4_gib(folder, mode):
    size, tail = 5 << 30, np.arange(1000, dtype=np.uint8)
    with (folder / "big").open("wb") as file:
        make_sparse(file)
        file.write(header(CODES["uint8"], [size]))
        file.seek(size - 4, os.SEEK_CUR)
        file.write(b"last" + header(CODES["uint8"], tail.shape) + tail.tobytes())

    assert_same(loadcombine.load(folder / "big", only="1", mode=mode), {"1": tail})
    with loadcombine.open(folder / "big") as reader:
        assert reader.slice("0")[size - 5 :].tobytes() == b"\0last"


def test_a_long_path(folder):
    path = folder.joinpath(*["长" * 60] * 6, "w.safetensors")
    loadcombine.save(arrays(), path)
    assert_same(loadcombine.load(path), arrays())
    assert_same(loadcombine.load(rf"\\?\{path.parent}"), arrays())


def test_a_save_over_a_file_that_is_mapped_and_open(folder):
    path = folder / "w.pdiparams"
    loadcombine.save(arrays(), path)
    mapped = loadcombine.load(path, mode="map")
    assert not mapped["权重"].flags.owndata
    with loadcombine.open(path) as reader:
        loadcombine.save({"w": np.ones(3)}, path)
        np.testing.assert_array_equal(reader["权重"], arrays()["权重"])
    assert_same(mapped, arrays())
    assert_same(loadcombine.load(path), {"w": np.ones(3)})
    del mapped, reader
    assert os.listdir(folder) == ["w.pdiparams"]


def test_a_rewrite_under_a_reader_is_noticed(folder):
    path = folder / "w.pdiparams"
    loadcombine.save(arrays(), path, indexed=False)
    with loadcombine.open(path) as reader:
        path.write_bytes(path.read_bytes())
        with pytest.raises(loadcombine.Error, match="changed"):
            reader["2"]


def test_an_open_file_is_loaded_from_its_position(samples, folder):
    (folder / "f").write_bytes(b"head" + (samples / "模型.safetensors").read_bytes())
    with (folder / "f").open("rb") as file:
        file.read(4)
        with loadcombine.open(file) as reader:
            file.seek(0)
            np.testing.assert_array_equal(reader["权重"], arrays()["权重"])
            assert file.read(4) == b"head"


def test_ctrl_c_in_a_save_keeps_the_old_file(folder):
    (folder / "w").write_bytes(b"old")

    def interrupt_once_it_writes():
        while len(os.listdir(folder)) < 2:
            pass
        signal.raise_signal(signal.SIGINT)

    thread = threading.Thread(target=interrupt_once_it_writes, daemon=True)
    thread.start()
    zeros = np.zeros(1 << 24, np.float32)
    with pytest.raises(KeyboardInterrupt):
        loadcombine.save({f"w{i:03}": zeros for i in range(100)}, folder / "w", dtype="float16")
    thread.join()
    assert (folder / "w").read_bytes() == b"old"
    assert os.listdir(folder) == ["w"]


@pytest.mark.parametrize("name", [r"..\outside", "C:outside", r"\outside", "outside:x", "NUL"])
def test_an_index_cannot_name_a_file_outside_its_folder(samples, folder, name):
    (folder / "outside").write_bytes((samples / "模型.safetensors").read_bytes())
    (folder / "model").mkdir()
    index = {"weight_map": dict.fromkeys(arrays(), name)}
    (folder / "model/model.safetensors.index.json").write_text(json.dumps(index))
    with pytest.raises(loadcombine.Error, match="folder"):
        loadcombine.load(folder / "model")


def test_archives_with_names_that_windows_would_misread(samples, folder):
    weights = (samples / "模型.safetensors").read_bytes()
    with zipfile.ZipFile(folder / "a.zip", "w") as archive:
        for name in (r"模型\model.safetensors", r"..\model.safetensors"):
            member = zipfile.ZipInfo()
            member.filename = name  # The constructor would turn the backslashes.
            archive.writestr(member, weights)
    with pytest.warns(loadcombine.LoadWarning, match="leads out of the archive"):
        assert_same(loadcombine.load(folder / "a.zip"), arrays())

    with tarfile.open(folder / "a.tar", "w", format=tarfile.GNU_FORMAT, encoding="gbk") as archive:
        member = tarfile.TarInfo("模型权重/model.safetensors")
        member.size = len(weights)
        archive.addfile(member, io.BytesIO(weights))
    with pytest.raises(loadcombine.Error, match="the archive holds no"):  # Its name is not UTF-8.
        loadcombine.load(folder / "a.tar")


def test_a_file_url_with_a_drive(samples):
    assert_same(loadcombine.load(f"file://{(samples / '分片').as_posix()}"), arrays())
    assert_same(loadcombine.load(f"file:///{(samples / '外部/模型.onnx').as_posix()}"), arrays())


def test_the_paddle_plugin_says_that_it_is_not_available():
    for call in (loadcombine.paddle.enable, loadcombine.paddle.library_path):
        with pytest.raises(loadcombine.Error, match="not available on Windows") as raised:
            call()
        assert raised.value.kind == "unsupported"
    launcher = [sys.executable, "-m", "loadcombine.paddle", "script.py"]
    result = subprocess.run(launcher, capture_output=True, text=True)
    assert (result.returncode, "not available on Windows" in result.stderr) == (1, True)


def test_the_launcher_serves_safetensors(samples, folder):
    (folder / "脚本.py").write_text(
        "import sys, safetensors\n"
        "with safetensors.safe_open(sys.argv[1], 'np') as file:\n"
        "    print(file.get_tensor('steps').tolist())\n"
        "sys.exit(7)\n"
    )
    launcher = [sys.executable, "-m", "loadcombine.run", "--stats", "--strict"]
    result = subprocess.run(
        [*launcher, folder / "脚本.py", samples / "模型.safetensors"],
        capture_output=True,
        text=True,
    )
    assert (result.returncode, result.stdout) == (7, f"{arrays()['steps'].tolist()}\n")
    assert "safetensors: loads 1, tensors 1" in result.stderr
