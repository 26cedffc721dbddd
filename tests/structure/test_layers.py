"""The folders' dependencies point one way, as docs/architecture.md draws them."""

import graphlib
import re

import pytest
from support.paths import ROOT, public_headers

# What each folder may include, beside itself and all that those may.
USES = {
    "core": [],
    "vocab": ["core"],
    "serialize": ["vocab"],
    "kernels": ["serialize"],
    "convert": ["serialize"],
    "text": ["convert"],
    "cli": ["text"],
    "python": ["text"],
}
# The only folders that may include these libraries' headers.
OPTIONAL_LIBRARIES = {
    r"archive(_entry)?\.h|zlib\.h": ["convert", "text"],
    r"pcre2\.h|sentencepiece_\w+\.h|yaml-cpp/.*": ["text"],
    r"CLI/.*": ["cli"],
    r"nanobind/.*": ["python"],
}
PUBLIC = public_headers()


def sources(folder):
    found = [path for path in (ROOT / folder).rglob("*") if path.suffix in (".h", ".cc", ".cu")]
    assert found
    return found


def includes(path):
    return re.findall(r'^#include [<"](.*)[>"]', path.read_text(), re.M)


def own_includes(path):
    found = (PUBLIC.get(name, ROOT / name) for name in includes(path))
    return [header for header in found if header.is_file()]


def reach(folder):
    return {folder}.union(*map(reach, USES[folder]))


@pytest.mark.parametrize("folder", USES)
def test_a_folder_includes_only_those_below_it(folder):
    for path in sources(folder):
        for header in own_includes(path):
            assert header.relative_to(ROOT).parts[0] in reach(folder), f"{path} includes {header}"


@pytest.mark.parametrize("folder", USES)
def test_optional_libraries_stay_in_their_folders(folder):
    barred = "|".join(
        headers for headers, users in OPTIONAL_LIBRARIES.items() if folder not in users
    )
    for path in sources(folder):
        assert not [name for name in includes(path) if re.fullmatch(barred, name)], path


def test_no_headers_include_each_other():
    graph = {path: own_includes(path) for folder in USES for path in sources(folder)}
    assert len(list(graphlib.TopologicalSorter(graph).static_order())) >= len(graph)


def test_public_headers_need_only_each_other_abseil_and_eigen():
    for path in PUBLIC.values():
        for name in includes(path):
            is_standard = re.fullmatch(r"[a-z_]+|std\w+\.h|wchar\.h", name)
            assert name in PUBLIC or is_standard or re.match("absl/|Eigen/|unsupported/", name), (
                path
            )


@pytest.mark.parametrize("adapter", ["kernels/paddle", "kernels/onnxruntime"])
def test_an_adapter_sees_only_the_c_interface(adapter):
    allowed = {"loadcombine_c.h", "paddle_plugin.h", "handles.h"}
    for path in sources(adapter):
        for header in own_includes(path):
            assert header.parent == path.parent or header.name in allowed, path


def test_the_manual_lists_every_public_header():
    page = (ROOT / "docs/library.md").read_text()
    assert [name for name in PUBLIC if f"`{name.removeprefix('loadcombine/')}`" not in page] == []
