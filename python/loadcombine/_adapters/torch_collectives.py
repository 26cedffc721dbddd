"""A process group of torch.distributed."""

import importlib
from typing import Any

from loadcombine._adapters.collectives import Bytes, Collectives


class TorchCollectives(Collectives):
    def __init__(self, group: Any) -> None:
        self._torch = importlib.import_module("torch")
        self._distributed, self._group = self._torch.distributed, group
        self.rank = self._distributed.get_rank(group)
        self.job_ranks = self._distributed.get_process_group_ranks(group)
        self._device = self._device_for_backend()

    def _device_for_backend(self) -> Any:
        """The backends are listed as in "cpu:gloo,cuda:nccl". The CPU's needs no staging."""
        backends = self._distributed.get_backend_config(self._group).split(",")
        kinds = [backend.partition(":")[0] for backend in backends]
        if "cpu" in kinds:
            return self._torch.device("cpu")
        bound = getattr(self._group, "bound_device_id", None)
        if bound is not None:
            return bound
        return self._torch.device(kinds[0], getattr(self._torch, kinds[0]).current_device())

    def attach_thread(self) -> None:
        if self._device.type != "cpu":
            getattr(self._torch, self._device.type).set_device(self._device)

    def stage(self, data: Bytes, is_sent: bool) -> Any:
        host = self._torch.from_numpy(data)
        if is_sent or self._device.type == "cpu":
            return host.to(self._device)
        return self._torch.empty_like(host, device=self._device)

    def unstage(self, tensor: Any, data: Bytes) -> None:
        if self._device.type != "cpu":
            self._torch.from_numpy(data).copy_(tensor)

    def broadcast(self, tensor: Any, root: int) -> None:
        self._distributed.broadcast(tensor, self.job_ranks[root], self._group)

    def all_gather(self, tensor: Any) -> list[bytes]:
        gathered = tensor.new_empty((len(self.job_ranks), len(tensor)))
        self._distributed.all_gather(list(gathered), tensor, self._group)
        return [row.tobytes() for row in gathered.cpu().numpy()]
