"""Runs the manual. Each page's fenced blocks run in order, in a fresh folder of samples.

sh        must succeed
python    must succeed, in a process of its own, with loadcombine imported
console   each `$ command` must print what follows it; `...` stands for any text
cpp, c    must be whole lines of a file in examples/, which the build compiles

A block under `<!-- not run: REASON -->` shows as skipped.
"""

import doctest
import os
import re
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import pytest
from support.onnxruntime_op import need_onnxruntime_op
from support.opencl import opencl_plugin
from support.paths import ROOT
from support.samples import write_samples

MANUAL = sorted((ROOT / "docs").rglob("*.md"))
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *MANUAL]
FENCED = re.compile(r"(?:^<!-- not run: ([^\n]*) -->\n)?^```(\w*)\n(.*?)^```$", re.M | re.S)


class Block(NamedTuple):
    excuse: str
    language: str
    code: str


def blocks_of(page):
    return [Block(*found) for found in FENCED.findall(page.read_text())]


def name_of(page):
    return str(page.relative_to(ROOT))


def run(folder, *command):
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    return subprocess.run(
        command,
        cwd=folder,
        # Paddle says this on import, on a machine without ccache.
        env={**os.environ, "PATH": path, "PYTHONWARNINGS": "ignore:No ccache found"},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )


def check_console(code, folder):
    for step in re.split(r"^\$ ", code, flags=re.M)[1:]:
        command, expected = re.split(r"(?<!\\)\n", step, maxsplit=1)
        printed = run(folder, "bash", "-c", command).stdout
        flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
        matches = doctest.OutputChecker().check_output(expected, printed, flags)
        assert matches, f"$ {command}\n{printed[-3000:]}"


def check(block, folder):
    if "register_op" in block.code:
        need_onnxruntime_op()
    if "libloadcombine_opencl" in block.code:
        opencl_plugin()
    if block.language == "console":
        check_console(block.code, folder)
    elif block.language in ("cpp", "c"):
        sources = [f"\n{path.read_text()}" for path in (ROOT / "examples").rglob("*.c*")]
        assert any(f"\n{block.code}" in source for source in sources), block.code
    else:
        command = {
            "sh": ["bash", "-e", "-o", "pipefail", "-c", block.code],
            "python": [sys.executable, "-c", f"import loadcombine\n{block.code}"],
        }[block.language]
        result = run(folder, *command)
        assert result.returncode == 0, f"{block.code}\n{result.stdout}"


@pytest.mark.parametrize(
    "page", [page for page in PAGES if any(not b.excuse for b in blocks_of(page))], ids=name_of
)
def test_a_pages_examples_run(page, tmp_path):
    write_samples(tmp_path)
    for block in blocks_of(page):
        if not block.excuse:
            check(block, tmp_path)


@pytest.mark.parametrize(
    "block",
    [
        pytest.param(block, id=name_of(page), marks=pytest.mark.skip(reason=block.excuse))
        for page in PAGES
        for block in blocks_of(page)
        if block.excuse
    ],
)
def test_an_example_that_needs_more(block, tmp_path):
    write_samples(tmp_path)
    check(block, tmp_path)


def prose_of(page):
    return re.sub(r"^    .*", "", FENCED.sub("", page.read_text()), flags=re.M)


def links_of(page):
    """Each local link's file and anchor."""
    for target in re.findall(r"\]\((?!https:)([^)]+)\)", re.sub(r"`[^`]*`", "", prose_of(page))):
        file, _, anchor = target.partition("#")
        yield (page.parent / file).resolve() if file else page, anchor


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", prose_of(page), re.M)
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_links_lead_somewhere(page):
    for file, anchor in links_of(page):
        assert file.exists(), file
        assert not anchor or anchor in anchors_of(file), f"{file}#{anchor}"


def test_the_index_lists_every_page():
    index = ROOT / "docs/README.md"
    assert set(MANUAL) - {file for file, _ in links_of(index)} == {index}


def test_the_pages_that_the_source_mentions_exist():
    # The copies of a release's files keep that release's paths.
    search = ["git", "grep", "-ohE", r"docs/[a-z/-]+\.md", "--", ":!tests/release"]
    found = subprocess.run(search, cwd=ROOT, capture_output=True, text=True)
    if found.returncode != 0:
        pytest.skip("the source is not a Git checkout")
    assert [page for page in set(found.stdout.split()) if not (ROOT / page).exists()] == []
