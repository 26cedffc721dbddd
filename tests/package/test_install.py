"""The installed package, used from another project."""

import re
import subprocess

import pytest
from support.paths import BUILD, ROOT
from support.records import Tensor, dense_record

EXAMPLES = {
    "README.md": "list_tensors.cc",
    "docs/library.md": "own_device.cc",
    "docs/tokenizers.md": "encode_text.cc",
    "docs/taggers.md": "tag_text.cc",
}


@pytest.mark.parametrize("page", EXAMPLES)
def test_the_docs_show_the_example_that_is_compiled(page):
    blocks = re.findall(r"```cpp\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)
    assert (ROOT / "examples" / EXAMPLES[page]).read_text() in blocks


def test_the_examples_build_against_the_installed_package(tmp_path):
    prefix, build = tmp_path / "prefix", tmp_path / "build"
    for arguments in (
        ["--install", BUILD, "--prefix", prefix],
        [
            "-S",
            ROOT / "tests/package/consumer",
            "-B",
            build,
            f"-DCMAKE_PREFIX_PATH={prefix}",
            "-GNinja",
        ],
        ["--build", build],
    ):
        subprocess.run(["cmake", *arguments], check=True)
    model = tmp_path / "model.pdiparams"
    model.write_bytes(dense_record(Tensor.random("float32", [2, 3])))

    def output(program, *arguments):
        return subprocess.check_output([program, *arguments, model], text=True)

    assert output(build / "examples/list_tensors").strip() == "[2, 3]"
    assert output(build / "examples/own_device").strip() == "npu:0"
    assert output(prefix / "bin/loadcombine", "verify").startswith("OK")
    for example, file, text, start in [
        ("encode_text", "bpe", "Ab ab<s>", "1\n7\n"),
        ("tag_text", "tagger", "да нет a.", "да a\n"),
    ]:
        golden = ROOT / f"tests/golden/{file}-v1.pdiparams"
        assert subprocess.check_output(
            [build / "examples" / example, golden, text], text=True
        ).startswith(start)
