"""Prints, as JSON, what Paddle's predictor makes of each model in the current folder.

usage: predict.py stock|enable|launched

`stock` first exports one more model. The others also try each with its parameters truncated. Only
`enable` imports loadcombine.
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


def predict(program, parameters):
    config = paddle.inference.Config(str(program), str(parameters))
    predictor = paddle.inference.create_predictor(config)
    predictor.get_input_handle(predictor.get_input_names()[0]).copy_from_cpu(INPUT)
    predictor.run()
    return predictor.get_output_handle(predictor.get_output_names()[0]).copy_to_cpu().tolist()


def error_when_truncated(program):
    Path("cut.pdiparams").write_bytes(program.with_suffix(".pdiparams").read_bytes()[:-4])
    try:
        predict(program, "cut.pdiparams")
    except Exception as error:
        return str(error)
    return "accepted"


def main():
    paddle.disable_signal_handler()
    way = sys.argv[1]
    if way == "stock":
        export()
    elif way == "enable":
        import loadcombine.paddle

        loadcombine.paddle.enable()

    programs = sorted([*Path().glob("*.json"), *Path().glob("*.pdmodel")])
    report = {"outputs": [predict(path, path.with_suffix(".pdiparams")) for path in programs]}
    if way == "stock":
        return report

    report["messages"] = [error_when_truncated(path) for path in programs]
    maps = Path("/proc/self/maps").read_text().split()
    report["plugins"] = sorted({word for word in maps if "libloadcombine_paddle" in word})
    return report | sys.modules["loadcombine.paddle"].stats()


if __name__ == "__main__":
    print(json.dumps(main()))
