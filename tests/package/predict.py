"""Prints, as JSON, what Paddle's predictor makes of a model and of a truncated copy of it.

usage: predict.py stock|enable|launched

`stock` first exports both into the current folder. Only `enable` imports loadcombine.
"""

import json
import sys
from pathlib import Path

import numpy as np
import paddle

INPUT = np.linspace(-1, 1, 32, dtype=np.float32).reshape(2, 16)


def export():
    paddle.seed(0)
    nn = paddle.nn
    network = nn.Sequential(nn.Linear(16, 64), nn.Tanh(), nn.Linear(64, 8))
    paddle.jit.save(network, "model", [paddle.static.InputSpec(INPUT.shape)])
    Path("cut.pdiparams").write_bytes(Path("model.pdiparams").read_bytes()[:-4])


def predict(parameters):
    program = "model.json" if Path("model.json").exists() else "model.pdmodel"
    predictor = paddle.inference.create_predictor(paddle.inference.Config(program, parameters))
    predictor.get_input_handle(predictor.get_input_names()[0]).copy_from_cpu(INPUT)
    predictor.run()
    return predictor.get_output_handle(predictor.get_output_names()[0]).copy_to_cpu().tolist()


def main():
    paddle.disable_signal_handler()
    if sys.argv[1] == "stock":
        export()
        return {"output": predict("model.pdiparams")}

    if sys.argv[1] == "enable":
        import loadcombine.paddle

        loadcombine.paddle.enable()
    report = {"output": predict("model.pdiparams")}
    try:
        predict("cut.pdiparams")
    except Exception as error:
        report["error"] = str(error)

    maps = Path("/proc/self/maps").read_text().split()
    report["plugins"] = sorted({word for word in maps if "libloadcombine_paddle" in word})
    return report | sys.modules["loadcombine.paddle"].stats()


if __name__ == "__main__":
    print(json.dumps(main()))
