"""What is in the Linux release wheels in dist/. release/checks/audit runs this file."""

import re
import subprocess
import zipfile
from dataclasses import dataclass
from pathlib import Path

import pytest
from elftools.elf.elffile import ELFFile
from packaging.metadata import Metadata

ROOT = Path(__file__).resolve().parents[2]
WHEELS = sorted(ROOT.glob("dist/*manylinux*.whl"))
MAX_BYTES = 6_600_000
C_RUNTIME = r"ld-linux.*|lib(c|m|dl|rt|pthread|gcc_s)\.so\.\d"

# The symbols that each file may export.
EXPORTS = {
    "loadcombine/_native*.so": r"PyInit__native|loadcombine_main",
    "loadcombine/lib/libloadcombine_c.so": r"loadcombine_\w+",
    "loadcombine/lib/libloadcombine_onnxruntime.so": r"RegisterCustomOps",
}


@dataclass
class Wheel:
    path: Path
    root: Path  # Where it is unpacked.

    @property
    def is_x86(self):
        return "x86_64" in self.path.name

    def own_binaries(self):
        """All but the Paddle plugins, which link to Paddle."""
        patterns = [*EXPORTS, "loadcombine/bin/*", "*.data/scripts/*"]
        return [path for pattern in patterns for path in self.root.glob(pattern)]


@pytest.fixture(scope="module", params=WHEELS, ids=lambda path: path.stem.split("-", 2)[2])
def wheel(request, tmp_path_factory):
    root = tmp_path_factory.mktemp("wheel")
    zipfile.ZipFile(request.param).extractall(root)
    return Wheel(request.param, root)


def run(*command):
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def elf(path):
    return ELFFile.load_from_path(path)


def dynamic_entries(path, kind):
    tags = elf(path).get_section_by_name(".dynamic").iter_tags(f"DT_{kind.upper()}")
    return [getattr(tag, kind) for tag in tags]


def symbols(path):
    table = elf(path).get_section_by_name(".dynsym").iter_symbols()
    return [symbol for symbol in table if symbol["st_info"]["bind"] != "STB_LOCAL"]


def test_there_are_wheels():
    assert WHEELS, "run release/build-wheels"


def test_auditwheel_has_nothing_to_repair(wheel, tmp_path):
    """It accepts no other CPU's tag as an argument, so it works one out, and that must be ours."""
    paddle = ["libpaddle.so", "libphi*.so", "libcommon.so"]
    options = ["--plat=auto", "--only-plat", *(f"--exclude={name}" for name in paddle)]
    run("auditwheel", "repair", *options, "--wheel-dir", tmp_path, wheel.path)
    (repaired,) = tmp_path.iterdir()
    assert repaired.name == wheel.path.name
    assert not [
        name for name in zipfile.ZipFile(repaired).namelist() if re.search(r"\.libs/.", name)
    ]


@pytest.mark.parametrize("path", [w for w in WHEELS if "abi3" in w.name], ids=lambda w: w.stem)
def test_an_abi3_wheel_keeps_to_the_stable_abi(path):
    assert "loadcombine/_native.abi3.so" in zipfile.ZipFile(path).namelist()
    run("abi3audit", "--strict", path)


def test_an_index_would_take_it(wheel):
    run("twine", "check", "--strict", wheel.path)
    assert wheel.path.stat().st_size < MAX_BYTES


def test_files_are_where_programs_expect_them(wheel):
    package = wheel.root / "loadcombine"
    expected = ["bin/loadcombine", "lib/libloadcombine_c.so", "src/kernels/paddle/plugin.cc"]
    expected += ["include/loadcombine/loadcombine_c.h", "py.typed"]
    expected += ["lib/libloadcombine_onnxruntime.so", "plugins"] * wheel.is_x86
    assert [name for name in expected if not (package / name).exists()] == []

    (module,) = package.glob("_native*.so")
    assert (b"libcuda.so.1" in module.read_bytes()) == wheel.is_x86
    programs = [
        item
        for item in zipfile.ZipFile(wheel.path).infolist()
        if item.filename.endswith("/loadcombine")
    ]
    assert [item.external_attr >> 16 & 0o111 for item in programs] == [0o111, 0o111]


def test_every_component_has_its_licence(wheel):
    (info,) = wheel.root.glob("*.dist-info")
    metadata = Metadata.from_email((info / "METADATA").read_bytes(), validate=True)
    texts = [path for path in (info / "licenses").rglob("*") if path.is_file()]
    assert sorted(info / "licenses" / name for name in metadata.license_files) == sorted(texts)
    assert [path for path in texts if path.stat().st_size < 500] == []

    rows = (ROOT / "release/dependencies.txt").read_text().splitlines()
    components = {row.split()[0] for row in rows if not row.startswith("#")}
    components |= {"nanobind", "robin-map", "gcc-runtime", *["cuda", "onnxruntime"] * wheel.is_x86}
    assert {
        path.name for path in (info / "licenses/third-party").iterdir() if path.is_dir()
    } == components


def test_only_our_symbols_are_exported(wheel):
    for pattern, allowed in EXPORTS.items():
        for path in wheel.root.glob(pattern):
            names = [symbol.name for symbol in symbols(path) if symbol["st_shndx"] != "SHN_UNDEF"]
            assert names
            assert [name for name in names if not re.fullmatch(allowed, name)] == []


def test_the_launcher_can_load_the_module_without_python(wheel):
    (module,) = wheel.root.glob("loadcombine/_native*.so")
    wanted = [symbol for symbol in symbols(module) if symbol["st_shndx"] == "SHN_UNDEF"]
    pythons = [symbol for symbol in wanted if re.match("_?Py", symbol.name)]
    assert {symbol["st_info"]["bind"] for symbol in pythons} == {"STB_WEAK"}


def test_it_needs_only_the_c_runtime(wheel):
    for path in wheel.own_binaries():
        needed = dynamic_entries(path, "needed")
        assert [
            n for n in needed if not re.fullmatch(rf"{C_RUNTIME}|libloadcombine_c\.so", n)
        ] == []
        assert set(dynamic_entries(path, "rpath") + dynamic_entries(path, "runpath")) <= {"$ORIGIN"}


def test_no_stack_is_executable(wheel):
    """glibc 2.41 refuses to load a library that asks for one, as assembly does by default."""
    for path in wheel.own_binaries():
        (stack,) = elf(path).iter_segments("PT_GNU_STACK")
        assert stack["p_flags"] & 1 == 0, path
