"""A smoke test for an untested Paddle: each route must use the plugin, with the same output."""

import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import paddle

from loadcombine._adapters.paddle import plugin

INPUT = np.arange(6, dtype=np.float32).reshape(2, 3)


def by_jit(prefix: str) -> Any:
    return paddle.jit.load(prefix)(paddle.to_tensor(INPUT)).numpy()


def by_predictor(prefix: str) -> Any:
    program = prefix + (".json" if Path(prefix + ".json").exists() else ".pdmodel")
    config = paddle.inference.Config(program, prefix + ".pdiparams")
    config.switch_ir_optim(False)
    predictor = paddle.inference.create_predictor(config)
    predictor.get_input_handle(predictor.get_input_names()[0]).copy_from_cpu(INPUT)
    predictor.run()
    return predictor.get_output_handle(predictor.get_output_names()[0]).copy_to_cpu()


def main() -> None:
    paddle.disable_signal_handler()
    paddle.set_device("cpu")
    routes: list[Callable[[str], Any]] = [by_jit, by_predictor]
    with tempfile.TemporaryDirectory() as folder:
        prefix = f"{folder}/model"
        paddle.jit.save(paddle.nn.Linear(3, 4), prefix, [paddle.static.InputSpec([2, 3])])
        expected = [route(prefix) for route in routes]
        plugin.switch_on(Path(sys.argv[1]))
        for served, (route, right) in enumerate(zip(routes, expected, strict=True), start=1):
            if not np.array_equal(route(prefix), right):
                raise SystemExit(f"{route.__name__} gives another result with the plugin")
            if plugin.stats()["loads"] != served:
                raise SystemExit(f"{route.__name__} does not go through the plugin")


if __name__ == "__main__":
    main()
