"""Models inside archives that Python's own libraries made."""

import bz2
import gzip
import io
import json
import lzma
import os
import subprocess
import tarfile
import tempfile
import zipfile
from pathlib import Path

import pytest
from support.archives import KINDS, pack
from support.indexed import digest, indexed_file, plain_file
from support.paths import OCR_MODELS, ocr_model
from support.records import Tensor, header, program

SMALL = [(b"b", Tensor.random("float32", [2])), (b"w", Tensor.random("float32", [40, 30]))]
# Too large to be kept in memory while the archive is listed.
LARGE = [SMALL[0], (b"w", Tensor("float32", [9000, 1000], bytes(range(250)) * 144_000))]


def files_of(records, folder="model/", write=plain_file):
    return {
        f"{folder}inference.pdiparams": write(records),
        f"{folder}._inference.pdiparams": b"what macOS adds",
        f"{folder}inference.pdmodel": program({name: t.shape for name, t in records}),
    }


@pytest.fixture
def verify(command, tmp_path):
    """Verifies bytes under the name m.tar, whatever they are."""

    def run(data, inner="", **options):
        (tmp_path / "m.tar").write_bytes(data)
        result = command("verify", "--json", f"m.tar{inner}", cwd=tmp_path, **options)
        return result.stderr if result.returncode else json.loads(result.stdout)

    return run


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("folder", ["", "./a/", "\u6a21\u578b/" + "long" * 40 + "/"])
def test_a_model_is_found_with_its_names(command, verify, tmp_path, kind, folder):
    data = pack(kind, files_of(SMALL, folder))
    found = verify(data, env={**os.environ, "LC_ALL": "C"})
    assert found["digest"] == digest(SMALL)
    assert found["program"] == f"m.tar/{folder.removeprefix('./')}inference.pdmodel"
    assert os.listdir(tmp_path) == ["m.tar"]
    command("convert", "-", tmp_path / "out", input=data)
    assert (tmp_path / "out").read_bytes() == indexed_file(SMALL)


@pytest.mark.parametrize("kind", ["tar", "tar.gz", "zip"])
def test_a_large_member_streams(command, verify, tmp_path, kind):
    assert verify(pack(kind, files_of(LARGE, write=indexed_file)))["digest"] == digest(LARGE)
    command("diff", "m.tar", "m.tar", cwd=tmp_path)
    loaded = json.loads(command("load", "m.tar", "--mode=map", "--json", cwd=tmp_path).stdout)
    assert loaded["mapped_bytes" if kind == "tar" else "checked_bytes"] == 36_000_008
    loaded = json.loads(command("load", "m.tar", "--mode=direct", "--json", cwd=tmp_path).stdout)
    assert loaded["checked_bytes"] == 36_000_008


def test_an_archive_of_several_models_is_a_folder(verify):
    data = pack("tar.gz", {**files_of(SMALL, "det/"), **files_of(SMALL[:1], "rec/")})
    assert b"name one of m.tar/det, m.tar/rec" in verify(data, status=1)
    for inner in ("/rec", "/rec/", "/rec/inference", "/rec/inference.pdmodel"):
        assert verify(data, inner)["digest"] == digest(SMALL[:1])
    assert b"m.tar/cls: cannot open: No such file" in verify(data, "/cls", status=1)


def test_a_lone_file_needs_no_usual_name(command, verify):
    file = indexed_file(SMALL)
    halves = gzip.compress(file[:99]) + gzip.compress(file[99:]) + bytes(7)
    for data in (pack("zip", {"weights.bin": file}), gzip.compress(file), halves):
        assert verify(data)["digest"] == digest(SMALL)
        assert digest(SMALL).encode() in command("verify", "-", input=data).stdout


def test_links_lead_to_members_and_nowhere_else(command, tmp_path):
    (tmp_path / "in/model").mkdir(parents=True)
    files = files_of(SMALL, "")
    (tmp_path / "in/blob").write_bytes(files["inference.pdiparams"])
    (tmp_path / "in/copy").write_bytes(files["inference.pdmodel"])
    os.link(tmp_path / "in/copy", tmp_path / "in/model/m.pdmodel")
    (tmp_path / "in/model/m.pdiparams").symlink_to("../blob")
    (tmp_path / "in/other.pdiparams").symlink_to(tmp_path / "in/blob")
    with tarfile.open(tmp_path / "m.tar", "w") as archive:
        archive.add(tmp_path / "in", "in")
    found = json.loads(command("verify", "--json", "m.tar", cwd=tmp_path).stdout)
    assert (found["program"], found["digest"]) == ("m.tar/in/model/m.pdmodel", digest(SMALL))


def test_what_cannot_be_read_is_named(command, verify):
    for compress, name in ((lzma.compress, b"xz"), (bz2.compress, b"bzip2")):
        assert name in verify(compress(pack("tar", files_of(SMALL))), status=1)


def test_what_is_no_model_is_passed_over(verify):
    for files in ({"a.txt": b"a", "b.txt": b"b"}, files_of(SMALL, "../")):
        assert b"the archive holds no" in verify(pack("tar", files), status=1)


@pytest.mark.parametrize("kind", KINDS)
def test_a_cut_archive_is_refused(verify, kind):
    data = pack(kind, files_of(SMALL))
    for size in (600, 3000) if kind.startswith("tar,") or kind == "tar" else (600, len(data) - 3):
        message = verify(data[:size], status=1)
        assert b"m.tar" in message
        assert b"incomplete" in message


@pytest.mark.parametrize("kind", ["tar.gz", "zip", "zip, stored"])
@pytest.mark.parametrize("records", [SMALL, LARGE], ids=["small", "large"])
def test_an_archives_own_checksum_is_heeded(verify, kind, records):
    data = bytearray(pack(kind, files_of(records)))
    if kind == "zip, stored":
        data[3000] ^= 1
    else:  # The stored CRC, since most flips in compressed data fail sooner.
        for at in [-8] if kind == "tar.gz" else [14, data.index(b"PK\1\2") + 16]:
            data[at] ^= 1
    assert b"damaged" in verify(bytes(data), status=1)


def test_a_vocabulary_whose_count_looks_like_gzip(verify):
    records = [(None, [(b"%x" % id_, id_) for id_ in range(0x088B1F)])]
    assert plain_file(records).startswith(b"\x1f\x8b\x08")
    assert verify(plain_file(records))["digest"] == digest(records)


def test_pp_ocr_as_it_is_shipped(command, tmp_path):
    folder = ocr_model(OCR_MODELS[0])
    with tarfile.open(tmp_path / "det.tar", "w") as archive:
        archive.add(folder, folder.name)
    assert b"paired by name" in command("diff", tmp_path / "det.tar", folder).stdout


@pytest.mark.parametrize("kind", ["tar.gz", "zip"])
def test_a_large_model_with_a_file_for_each_variable(verify, kind):
    records = [(b"%02d" % i, Tensor.random("float32", [1 << 20], seed=i)) for i in range(14)]
    files = {name.decode(): plain_file([(name, value)]) for name, value in reversed(records)}
    files["__model__"] = program({name: value.shape for name, value in records})
    assert verify(pack(kind, files))["digest"] == digest(records)


def test_a_zip_that_was_written_to_a_pipe(verify):
    class Pipe(io.BytesIO):
        def seek(self, *_):
            raise OSError

    out = Pipe()
    with zipfile.ZipFile(out, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("w", plain_file(SMALL))
    assert verify(out.getvalue())["digest"] == digest(SMALL)


def test_a_zip_member_of_another_method_or_size_is_refused(verify):
    out = io.BytesIO()
    with zipfile.ZipFile(out, "w", zipfile.ZIP_LZMA) as archive:
        archive.writestr("w", plain_file(SMALL))
    assert b"unpack it first" in verify(out.getvalue(), status=1)
    data = bytearray(pack("zip", {"w": plain_file(LARGE)}))
    for at in (22, data.index(b"PK\1\2") + 24):
        data[at : at + 4] = (32).to_bytes(4, "little")
    message = verify(bytes(data), status=1)  # A recent libarchive notices it first.
    assert b"longer than the archive says" in message or b"larger than the declared" in message


def tar_of(*entries):
    """Each is (name, bytes) or (name, a link's type, its target)."""
    out = io.BytesIO()
    with tarfile.open(fileobj=out, mode="w") as archive:
        for name, *rest in entries:
            entry = tarfile.TarInfo(name)
            if len(rest) == 2:
                entry.type, entry.linkname = rest
            else:
                entry.size = len(rest[0])
            archive.addfile(entry, io.BytesIO(rest[0]) if entry.size else None)
    return out.getvalue()


def test_an_updated_tar_gives_what_unpacking_would(verify, tmp_path):
    old, new, name = plain_file(SMALL[:1]), plain_file(SMALL), "m.pdiparams"
    for entries in [
        [("x", old), (name, tarfile.SYMTYPE, "x"), (name, new)],
        [("x", old), (name, tarfile.LNKTYPE, "x"), ("x", new)],
        [("x", old), (name, tarfile.SYMTYPE, "x"), ("x", new)],
        [(name, old), ("x", new), (name, tarfile.LNKTYPE, "x")],
    ]:
        found = verify(tar_of(*entries))
        folder = tempfile.mkdtemp(dir=tmp_path)
        subprocess.run(["tar", "xf", tmp_path / "m.tar", "-C", folder], check=True)
        unpacked = Path(folder, name).read_bytes()
        assert found["digest"] == digest(SMALL if unpacked == new else SMALL[:1])


def test_links_count_towards_expansion(verify):
    names = [b"%03d" % i for i in range(300)]
    data = plain_file([(None, Tensor("float32", [1 << 18], bytes(1 << 20)))])
    links = [(name.decode(), tarfile.LNKTYPE, "w") for name in names]
    packed = tar_of(("__model__", program(dict.fromkeys(names, (1 << 18,)))), ("w", data), *links)
    assert b"expansion=N" in verify(gzip.compress(packed), status=1)


def test_a_damaged_pax_header_is_refused_and_an_odd_name_is_not(verify):
    data = pack("tar, pax", {"long" * 40: plain_file(SMALL)})
    assert b"damaged" in verify(data.replace(b"170 path", b"1x0 path"), status=1)
    assert verify(pack("tar, pax", {"\udcff": plain_file(SMALL)}))["digest"] == digest(SMALL)


def test_a_sparse_member_may_end_in_a_hole(command, tmp_path):
    start = header(21, [36 << 20])
    (tmp_path / "w").write_bytes(start.ljust(1024, b"\1"))
    os.truncate(tmp_path / "w", len(start) + (36 << 20))
    subprocess.run(["tar", "cSf", "m.tar", "--hole-detection=raw", "w"], cwd=tmp_path, check=True)
    command("diff", "m.tar", "w", cwd=tmp_path)


def test_other_members_do_not_count_as_memory(command, tmp_path):
    (tmp_path / "m.tgz").write_bytes(pack("tar.gz", {"README": bytes(2 << 20), **files_of(SMALL)}))
    command("load", tmp_path / "m.tgz", "--limit", "memory=1M")
