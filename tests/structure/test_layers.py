"""The folders' dependencies point one way, as docs/internals/architecture.md draws them."""

import graphlib
import re

import pytest
from support.paths import ROOT, public_headers

# What each folder may include, beside itself and all that those may. A subfolder that is not listed
# counts as part of its parent, and `include/` as the top folder.
USES = {
    "core": [],
    "core/platform": ["core"],
    "core/cast": ["core"],
    "core/memory": ["core/platform"],
    "core/cuda": ["core/platform"],
    "core/plugin": ["core/platform"],
    "vocab": ["core"],
    "serialize": ["vocab"],
    "serialize/io": ["serialize", "core/platform"],
    "serialize/format": ["serialize/io"],
    "serialize/diagnosis": ["serialize/io"],
    "serialize/program": ["serialize/format", "serialize/diagnosis"],
    "serialize/model": ["serialize/program"],
    "serialize/load": ["serialize/model", "core/cast", "core/memory"],
    "serialize/save": ["serialize/load"],
    "kernels": ["serialize/save"],
    "kernels/c": ["kernels", "convert"],
    "kernels/paddle": ["kernels/c"],
    "kernels/onnxruntime": ["kernels/c"],
    "python/launcher": [],
    "testing": ["kernels"],
    "convert": ["serialize/save"],
    "convert/archive": ["convert"],
    "convert/json": ["convert"],
    "convert/views": ["convert"],
    "convert/formats": ["convert/archive", "convert/json", "convert/views"],
    "convert/transform": ["convert/formats"],
    "convert/compare": ["convert/transform"],
    "convert/open": ["convert/transform"],
    "convert/verify": ["convert/open"],
    "convert/write": ["convert/transform"],
    "text": ["convert/open", "convert/write"],
    "text/tokenizer": ["text"],
    "text/tagger": ["text"],
    "frontend": ["text/tokenizer", "text/tagger"],
    "cli": ["frontend"],
    "python": ["frontend", "cli"],
}
# The private headers that other folders may include. All others are private to their folder.
SEAMS = {
    "core": "checksum cpu_dispatch device_backends interruption once parallel saturating"
    " sized_struct status stopwatch upload_policy",
    "core/platform": "child_process console file_descriptor fork_safe_mutex hand_over paths"
    " platform publisher read_queue",
    "core/cast": "cast exact_cast float_mode numbers",
    "core/memory": "arena",
    "vocab": "utf8",
    "serialize/io": "atomic_file background_prefetcher byte_sink cursor direct_reader file_type"
    " interval memory_source prefetcher read_ahead read_ahead_tree"
    " sequential_source text while_unchanged write_progress",
    "serialize/format": "block_sums protobuf raw_types range_checksums record_codec"
    " record_metadata runs tensor_desc",
    "serialize/diagnosis": "diagnosis json_errors names",
    "serialize/program": "program_formats",
    "serialize/model": "index local_file_info model_files record_walker shared_parameters"
    " variable_files",
    "serialize/load": "cast_rules range_verifier run_reader shared_read strided_layout"
    " upcoming_records value_scan",
    "serialize/save": "hub_cache payload_copier record_writer staged_source value_records"
    " write_casts write_values",
    "kernels/c": "handles",
    "convert/archive": "archive_reader gzip_source",
    "convert/json": "json json_reader",
    "convert/views": "gatherer payloads tiling",
    "convert/formats": "carried_metadata format gguf/gguf omissions pickle/pickle pickle/tree_walk"
    " distributed/distributed safetensors/safetensors shards/shards torch/unpacked",
    "convert/transform": "layer_names reindex rename/presets variable_names",
    "convert/open": "archive_tree folder hub resolve snapshot vocab_text",
    "convert/write": "output_path save_records",
    "text": "bundle characters errors json_value lexicon text_input trie",
    "text/tokenizer": "import/file_names import/tiktoken_encodings",
    "text/tagger": "export/pack_check",
    "frontend": "advice convert_files diff_files diff_summary",
    "cli": "run",
}
# The only folders that may include these headers. The Paddle plugin patches its host's process, and
# the command talks to a terminal. The launcher links none of our libraries.
CONFINED = {
    r"archive(_entry)?\.h|isa-l/.*|zlib\.h": ["convert/archive"],
    r"pcre2\.h|sentencepiece_\w+\.h|yaml-cpp/.*": ["text/tokenizer"],
    r"openssl/.*": ["convert/verify"],
    r"CLI/.*": ["cli"],
    r"g(test|mock)/.*": ["testing"],
    r"nanobind/.*": ["python"],
    r"cuda\w*\.h|loadcombine/core/cuda_context\.h": ["core", "core/cuda", "kernels", "kernels/c"],
    r"(liburing|windows|io)\.h": ["core/platform"],
    r"(sys|linux)/.*|(dirent|dlfcn|fcntl|fnmatch|link|poll|pthread|sched|signal|unistd)\.h": [
        "core/platform",
        "kernels/paddle",
        "cli",
        "python/launcher",
    ],
}
PUBLIC = public_headers()
GOOGLETEST_HEADERS = {
    PUBLIC[f"loadcombine/testing/{name}.h"] for name in ("conformance", "matchers")
}
FORMATS = ROOT / "convert/formats"


def folder_of(path):
    return next(str(up) for up in path.relative_to(ROOT).parents if str(up) in USES)


def sources(folder):
    found = [path for path in (ROOT / folder).rglob("*") if path.suffix in (".h", ".cc", ".cu")]
    own = [path for path in found if folder_of(path) == folder]
    assert own
    return own


def includes(path):
    return re.findall(r'^#include [<"](.*)[>"]', path.read_text(), re.M)


def own_includes(path):
    found = (PUBLIC.get(name, ROOT / name) for name in includes(path))
    return [header for header in found if header.is_file()]


def reach(folder):
    return {folder}.union(*map(reach, USES[folder]))


def includes_between_folders():
    for folder in USES:
        for path in sources(folder):
            for header in own_includes(path):
                if folder_of(header) != folder:
                    yield path, header


def test_a_folder_includes_only_those_below_it():
    upward = {
        (str(path.relative_to(ROOT)), str(header.relative_to(ROOT)))
        for path, header in includes_between_folders()
        if folder_of(header) not in reach(folder_of(path))
    }
    # The platform reports its failures as statuses, so it lies above the top of core/. These two
    # implement public classes of core/ with its help.
    assert upward == {
        ("core/cpu_context.cc", "core/platform/platform.h"),
        ("core/limits.cc", "core/platform/platform.h"),
    }


def test_the_private_headers_that_leave_their_folders_are_the_seams():
    used = {header for _, header in includes_between_folders()} - set(PUBLIC.values())
    declared = {ROOT / top / f"{name}.h" for top, names in SEAMS.items() for name in names.split()}
    assert used == declared


def test_formats_share_only_the_pickle_reader():
    for path in FORMATS.glob("*/*"):
        for header in own_includes(path):
            if header.parent.parent == FORMATS:
                assert header.parent.name in (path.parent.name, "pickle"), path


@pytest.mark.parametrize("folder", USES)
def test_system_and_optional_headers_stay_in_their_folders(folder):
    barred = "|".join(headers for headers, users in CONFINED.items() if folder not in users)
    for path in sources(folder):
        assert not [name for name in includes(path) if re.fullmatch(barred, name)], path


@pytest.mark.parametrize("folder", sorted(set(USES) - {"core/platform", "kernels/onnxruntime"}))
def test_paths_become_strings_in_the_one_way_that_works_on_windows(folder):
    for path in sources(folder):
        assert not re.findall(r"\b(?:native|generic_string)\(\)", path.read_text()), path


def test_no_headers_include_each_other():
    graph = {path: own_includes(path) for folder in USES for path in sources(folder)}
    assert len(list(graphlib.TopologicalSorter(graph).static_order())) >= len(graph)


def test_public_headers_need_only_each_other_abseil_and_eigen():
    for path in set(PUBLIC.values()) - {PUBLIC["loadcombine/core/cxx20.h"]}:
        libraries = "absl/|Eigen/|unsupported/" + "|gtest/|gmock/" * (path in GOOGLETEST_HEADERS)
        for name in includes(path):
            is_standard = re.fullmatch(r"[a-z_]+|std\w+\.h|wchar\.h", name)
            assert name in PUBLIC or is_standard or re.match(libraries, name), path


def test_the_testing_library_builds_without_googletest():
    for path in set(sources("testing")) - GOOGLETEST_HEADERS:
        assert not GOOGLETEST_HEADERS.intersection(own_includes(path)), path
        assert not [name for name in includes(path) if re.match("gtest/|gmock/", name)], path


@pytest.mark.parametrize("adapter", ["kernels/paddle", "kernels/onnxruntime"])
def test_an_adapter_sees_only_the_c_interface(adapter):
    allowed = {"loadcombine_c.h", "paddle_plugin.h", "handles.h"}
    for path in sources(adapter):
        for header in own_includes(path):
            assert header.parent == path.parent or header.name in allowed, path


def test_the_c_interface_builds_without_convert():
    users = {
        path.name
        for path in sources("kernels/c")
        for header in own_includes(path)
        if folder_of(header).startswith("convert")
    }
    assert users == {"formats.cc"}


def test_the_manual_describes_every_folder():
    page = (ROOT / "docs/internals/architecture.md").read_text()
    assert [folder for folder in USES if f"`{folder}/`" not in page] == []


def test_the_manual_lists_every_public_header():
    page = (ROOT / "docs/reference/cpp.md").read_text()
    assert [name for name in PUBLIC if f"`{name.removeprefix('loadcombine/')}`" not in page] == []
