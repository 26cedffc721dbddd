"""A group of paddle.distributed."""

import importlib
from typing import Any

from loadcombine._adapters.collectives import Bytes, Collectives, not_a_member


class PaddleCollectives(Collectives):
    def __init__(self, group: Any) -> None:
        self._paddle, self._group = importlib.import_module("paddle"), group
        self.job_ranks, own = list(group.ranks), self._paddle.distributed.get_rank()
        if own not in self.job_ranks:  # `group.rank` is -1 even for the member of a group of one.
            raise not_a_member()
        self.rank = self.job_ranks.index(own)
        if len(self.job_ranks) == 1:  # It has no backend, and needs none.
            return
        if not self._paddle.in_dynamic_mode():
            raise ValueError("a Paddle group needs dynamic mode")
        self._is_on_cpu = group.backend.lower() == "gloo"
        self._device = self._paddle.get_device()

    def attach_thread(self) -> None:
        if not self._is_on_cpu:
            self._paddle.set_device(self._device)

    def stage(self, data: Bytes, is_sent: bool) -> Any:
        paddle = self._paddle
        if self._is_on_cpu:
            return paddle.Tensor(value=data, place=paddle.CPUPlace(), zero_copy=True)
        return paddle.to_tensor(data) if is_sent else paddle.empty([len(data)], "uint8")

    def unstage(self, tensor: Any, data: Bytes) -> None:
        if tensor.data_ptr() != data.ctypes.data:
            data[:] = tensor.numpy()

    def broadcast(self, tensor: Any, root: int) -> None:
        self._paddle.distributed.broadcast(tensor, self.job_ranks[root], self._group)

    def all_gather(self, tensor: Any) -> list[bytes]:
        # The list that Paddle would make is on the current device, which need not be the backend's.
        gathered = [tensor.clone() for _ in self.job_ranks]
        self._paddle.distributed.all_gather(gathered, tensor, self._group)
        return [each.numpy().tobytes() for each in gathered]
