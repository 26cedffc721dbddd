"""Exports a narrow, very deep model whose program takes 10 MB: PREFIX.

Paddle writes JSON, or protobuf with FLAGS_enable_pir_api=0.
"""

import sys

import paddle
from paddle import nn, static

WIDTH = 8


def main() -> None:
    paddle.enable_static()
    layers = 4300 if paddle.framework.use_pir_api() else 2900
    x = y = static.data("x", [1, WIDTH])
    for _ in range(layers):
        y = nn.LayerNorm(WIDTH)(paddle.tanh(nn.Linear(WIDTH, WIDTH)(y)) + y)
    executor = static.Executor()
    executor.run(static.default_startup_program())
    static.save_inference_model(sys.argv[1], [x], [y], executor)


if __name__ == "__main__":
    main()
