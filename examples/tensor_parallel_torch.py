"""The layer of tensor_parallel_paddle.py, in PyTorch.

torchrun --nproc-per-node 2 tensor_parallel_torch.py MODEL X Y
"""

import sys

import numpy as np
import torch
import torch.distributed as distributed

import loadcombine

model, x_file, y_file = sys.argv[1:]
distributed.init_process_group("gloo")

axes = {"up.*": -1, "down.weight": 0}
shard = loadcombine.Shard(distributed.get_rank(), distributed.get_world_size(), axes)
weights = loadcombine.load(model, framework="torch", shard=shard)

x = torch.from_numpy(np.load(x_file))
hidden = torch.relu(x @ weights["up.weight"] + weights["up.bias"])
y = hidden @ weights["down.weight"]
distributed.all_reduce(y)
if shard.rank == 0:
    np.save(y_file, (y + weights["down.bias"]).numpy())
distributed.destroy_process_group()
