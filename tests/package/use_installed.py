"""Run by scripts/check-install, in an environment that has only loadcombine and NumPy."""

import json
import re
import subprocess
from pathlib import Path

import numpy as np

import loadcombine

weights = np.arange(6, dtype=np.float32).reshape(2, 3)
loadcombine.save({"a": weights, "vocab": {"caf\u00e9": 1}}, "model.pdiparams")
loaded = loadcombine.load("model.pdiparams")
assert np.array_equal(loaded["a"], weights)
assert loaded["vocab"] == {"caf\u00e9": 1}
assert (
    json.loads(subprocess.check_output(["loadcombine", "verify", "--json", "model"]))["records"]
    == 2
)

package = Path(loadcombine.__file__).parent.resolve()
runtime = re.compile(r"ld-linux|lib(c|m|dl|rt|pthread|gcc_s|stdc\+\+)\.so")
for binary in [
    package / "bin/loadcombine",
    *package.glob("_native*.so"),
    *package.glob("lib/libloadcombine*"),
]:
    for name, path in re.findall(
        r"(\S+) => (\S+)", subprocess.check_output(["ldd", binary], text=True)
    ):
        assert runtime.match(name) or package in Path(path).resolve().parents, (binary, name, path)

symbols = subprocess.check_output(
    ["nm", "-D", "--defined-only", package / "lib/libloadcombine_c.so"], text=True
)
assert all(line.split()[-1].startswith("loadcombine_") for line in symbols.splitlines()), symbols
print("works, and carries its libraries")
