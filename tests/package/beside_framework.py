"""Imports loadcombine before and after a framework, and then makes both of them work and throw.

usage: beside_framework.py paddle|torch
"""

import subprocess
import sys
import tempfile

PROGRAM = """
import {first}, {second}
import numpy as np, pytest

model = {framework}.nn.Linear(4, 3)
{framework}.save(model.state_dict(), "saved")
loaded = loadcombine.load("saved")
assert np.array_equal(loaded["weight"], model.weight.detach().numpy())
loadcombine.save({{**loaded, "vocab": {{"caf\\u00e9": 1}}}}, "model.pdiparams")
assert loadcombine.load("model.pdiparams")["vocab"] == {{"caf\\u00e9": 1}}

with pytest.raises(loadcombine.Error):
    loadcombine.load(b"not a model")
with pytest.raises((RuntimeError, ValueError)):
    model({framework}.ones([2, 5]))
"""

framework = sys.argv[1]
for first, second in [(framework, "loadcombine"), ("loadcombine", framework)]:
    with tempfile.TemporaryDirectory() as folder:
        program = PROGRAM.format(first=first, second=second, framework=framework)
        subprocess.run([sys.executable, "-Wignore", "-c", program], cwd=folder, check=True)
    print(f"works: import {first}, {second}")
