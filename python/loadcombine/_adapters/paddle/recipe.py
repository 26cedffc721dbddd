"""Which Paddle a plugin is for, and the command that compiles one.

It imports only the standard library, since a release compiles its plugins before the package.
"""

import runpy
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

# The settings of `paddle.version` that name an accelerator or a compiler, by their word in a name.
_OPTIONAL_PARTS = {
    "cuda": "cuda_version",
    "hip": "hip_version",
    "xpu": "xpu_version",
    "xre": "xpu_xre_version",
    "hml": "with_hml",
    "cinn": "cinn_version",
}
_ABSENT = (None, "", "False", "OFF")


class Wheel(NamedTuple):
    """An installed Paddle."""

    folder: Path
    version: str
    commit: str
    variant: str
    """How that commit was built, such as "cpu-mkl" or "cuda12.6-mkl"."""

    @property
    def plugin_name(self) -> str:
        """The file name of its prebuilt plugin. Paddle has no stable ABI, so all of it counts."""
        return f"libloadcombine_paddle-{self.version}-{self.commit}-{self.variant}.so"

    @property
    def libraries(self) -> list[Path]:
        """Those that a plugin links to. Where there is a libphi_core, libphi only leads to it."""
        core = self.folder / "libs/libphi_core.so"
        phi = core if core.exists() else self.folder / "libs/libphi.so"
        paths = (self.folder / "base/libpaddle.so", phi, self.folder / "libs/libcommon.so")
        return [path for path in paths if path.exists()]


def versions_with_plugins(folder: Path) -> list[str]:
    """The versions of Paddle in the names of the prebuilt plugins there."""
    return sorted({path.name.split("-")[1] for path in folder.glob("libloadcombine_paddle-*.so")})


def variant_of(settings: Mapping[str, Any]) -> str:
    """`settings` are the variables of `paddle.version`."""
    parts = [
        f"{word}{settings[name]}"
        for word, name in _OPTIONAL_PARTS.items()
        if settings.get(name) not in _ABSENT
    ]
    blas = "mkl" if settings.get("with_mkl") == "ON" else "nomkl"
    return "-".join([*(parts or ["cpu"]), blas])


def read_wheel(folder: Path) -> Wheel:
    """Describes the Paddle in `folder` without importing it. OSError or KeyError if it is none."""
    settings = runpy.run_path(str(folder / "version/__init__.py"))
    return Wheel(folder, settings["full_version"], settings["commit"], variant_of(settings))


def translation_unit(sources: Path) -> str:
    """All of the plugin as one unit, so that Paddle's headers are parsed once.

    `sources` is the folder that holds kernels/paddle.
    """
    names = sorted(source.name for source in (sources / "kernels/paddle").glob("*.cc"))
    # Quotes would search the current folder.
    return "".join(f"#include <kernels/paddle/{name}>\n" for name in names)


def compiler_arguments(
    wheel: Wheel, includes: Iterable[Path], c_library: Path, run_path: Iterable[Path | str]
) -> list[str]:
    """Those that compile the unit on stdin, less the output.

    Args:
        includes: The folders of the plugin's sources, and of the headers that are not Paddle's.
        c_library: libloadcombine_c.so.
        run_path: Where the plugin will look for that and for Paddle's libraries.
    """
    return [
        *("-std=c++17", "-O1", "-shared", "-fPIC", "-w", "-fvisibility=hidden"),
        *(f"-I{folder}" for folder in includes),
        *(f"-isystem{wheel.folder / folder}" for folder in ("include", "include/third_party")),
        *("-x", "c++", "-", "-x", "none"),
        # Paddle keeps pointers into the plugin, so it must never be unloaded.
        "-Wl,--no-as-needed,-z,nodelete",
        *map(str, [c_library, *wheel.libraries]),
        *(word for folder in run_path for word in ("-Xlinker", f"-rpath={folder}")),
        "-ldl",
    ]
