"""Adds to a built wheel what only a release has: the licences of what is inside it, and plugins."""

import argparse
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

RELEASE = Path(__file__).parent

# The components that licenses.sh adds to those of dependencies.txt.
OTHER_LICENSES = {
    "nanobind": "BSD-3-Clause",
    "robin-map": "MIT",
    "gcc-runtime": "GPL-3.0-or-later WITH GCC-exception-3.1",
    "mingw-w64": "ZPL-2.1",
}


def license_expression(components: set[str]) -> str:
    """Ours, and those of these components, as one SPDX expression."""
    lines = (RELEASE / "dependencies.txt").read_text().splitlines()
    rows = [line.split() for line in lines if not line.startswith("#")]
    names = [name for row in rows if row[0] in components for name in row[3].split(",")]
    names += [name for component, name in OTHER_LICENSES.items() if component in components]
    return " AND ".join(dict.fromkeys(["Apache-2.0", *names]))


def add_licenses(dist_info: Path, texts: Path) -> None:
    """`texts` has a folder for each component. They go where PEP 639 says."""
    licenses = dist_info / "licenses"
    shutil.copytree(texts, licenses / "third-party")
    components = {folder.name for folder in texts.iterdir()}
    files = sorted(path.relative_to(licenses) for path in licenses.rglob("*") if path.is_file())

    metadata = dist_info / "METADATA"
    header, description = metadata.read_text(encoding="utf-8").split("\n\n", 1)
    fields = [line for line in header.splitlines() if not line.startswith("License-")]
    fields.append(f"License-Expression: {license_expression(components)}")
    fields += [f"License-File: {file.as_posix()}" for file in files]
    metadata.write_text("\n".join([*fields, "", description]), encoding="utf-8")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--licenses", type=Path, required=True)
    parser.add_argument("--plugins", type=Path)
    parser.add_argument("wheel", type=Path)
    parser.add_argument("folder", type=Path)
    arguments = parser.parse_args()

    wheel = [sys.executable, "-m", "wheel"]
    with tempfile.TemporaryDirectory() as scratch:
        subprocess.run(
            [*wheel, "unpack", "--dest", scratch, arguments.wheel],
            stdout=subprocess.DEVNULL,
            check=True,
        )
        (root,) = Path(scratch).iterdir()
        (dist_info,) = root.glob("*.dist-info")
        add_licenses(dist_info, arguments.licenses)
        if arguments.plugins is not None:
            shutil.copytree(arguments.plugins, root / "loadcombine/plugins")

        arguments.folder.mkdir(exist_ok=True)
        subprocess.run([*wheel, "pack", "--dest-dir", arguments.folder, root], check=True)


if __name__ == "__main__":
    main()
