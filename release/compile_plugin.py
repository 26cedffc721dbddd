"""Compiles the plugin for one Paddle, by the recipe that the package uses on a user's machine.

usage: compile_plugin.py COMPILER PADDLE_FOLDER OUTPUT_FOLDER
"""

import runpy
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]

# From loadcombine/plugins to loadcombine/lib, and to a Paddle in the same site-packages. One that
# is elsewhere is found too, since its host has loaded its libraries by then.
RUN_PATH = ("$ORIGIN/../lib", "$ORIGIN/../../paddle/base", "$ORIGIN/../../paddle/libs")


def main() -> None:
    compiler, paddle, output = sys.argv[1:]
    recipe = runpy.run_path(str(ROOT / "python/loadcombine/_adapters/paddle/recipe.py"))
    wheel = recipe["read_wheel"](Path(paddle))
    includes = [ROOT, ROOT / "kernels/include", ROOT / "core/include"]

    with tempfile.TemporaryDirectory() as scratch:
        # The linker only records this library's name, so an empty one serves.
        c_library = Path(scratch, "libloadcombine_c.so")
        empty = ["-shared", "-x", "c++", "/dev/null", f"-Wl,-soname,{c_library.name}"]
        subprocess.run([compiler, *empty, "-o", c_library], check=True)

        arguments = recipe["compiler_arguments"](wheel, includes, c_library, RUN_PATH)
        subprocess.run(
            [compiler, *arguments, "-s", "-o", Path(output, wheel.plugin_name)],
            input=recipe["translation_unit"](ROOT),
            text=True,
            check=True,
        )


if __name__ == "__main__":
    main()
