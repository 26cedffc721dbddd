"""Exports a narrow, very deep model whose program takes 10 MB: PREFIX.

Paddle writes JSON, or protobuf with FLAGS_enable_pir_api=0.
"""

import sys

import paddle
from paddle import nn, static

WIDTH = 8
LAYERS = 200  # Paddle's export takes time by the square of the parameters.


def main() -> None:
    paddle.enable_static()
    steps = 116 if paddle.framework.use_pir_api() else 19
    x = y = static.data("x", [1, WIDTH])
    for _ in range(LAYERS):
        y = nn.Linear(WIDTH, WIDTH)(y)
        for _ in range(steps):
            y = nn.functional.relu(y) + y
    executor = static.Executor()
    executor.run(static.default_startup_program())
    static.save_inference_model(sys.argv[1], [x], [y], executor, clip_extra=False)


if __name__ == "__main__":
    main()
