"""A feed-forward layer split over ranks, each of which reads only its own part of one file.

    python -m paddle.distributed.launch --nproc_per_node 2 tensor_parallel_paddle.py MODEL X Y

MODEL holds up.weight and down.weight as [inputs, outputs], and their biases. X and Y are .npy.
"""

import sys

import numpy as np
import paddle
import paddle.distributed as distributed

import loadcombine

model, x_file, y_file = sys.argv[1:]
distributed.init_parallel_env()

# Each rank computes some of the hidden units, and their share of every output.
axes = {"up.*": -1, "down.weight": 0}
shard = loadcombine.Shard(distributed.get_rank(), distributed.get_world_size(), axes)
weights = loadcombine.load(model, framework="paddle", shard=shard)

x = paddle.to_tensor(np.load(x_file))
hidden = paddle.nn.functional.relu(x @ weights["up.weight"] + weights["up.bias"])
y = hidden @ weights["down.weight"]
distributed.all_reduce(y)
if shard.rank == 0:
    np.save(y_file, (y + weights["down.bias"]).numpy())
