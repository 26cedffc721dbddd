"""The frameworks and devices that a file can be opened for, as the original names them."""

import functools
import operator
import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from loadcombine import _native
from loadcombine._adapters.paddle_gpu import PaddleGpu
from loadcombine._adapters.tensors import Framework
from loadcombine._adapters.torch_gpu import TorchGpu
from loadcombine.safetensors._errors import SafetensorError

# "cpu", a name with an index such as "cuda:0", or the index of the framework's own accelerator.
Device = str | int

_DEVICE = re.compile(r"cpu|mps(:0)?|(?P<kind>cuda|musa|npu|xpu|xla|mlu|hpu)(:(?P<index>[0-9]+))?")


def device_of(device: Any) -> Device:
    """A name without an index means the first device, and not the current one."""
    if device is None or (isinstance(device, str) and device == "cpu"):
        return "cpu"
    if isinstance(device, str):
        if match := _DEVICE.fullmatch(device):
            return f"{match['kind']}:{int(match['index'] or 0)}" if match["kind"] else "mps"
    elif hasattr(device, "__index__") and operator.index(device) >= 0:
        return int(operator.index(device))
    raise SafetensorError(f'device must be "cpu", a name such as "cuda:0" or an index: {device!r}')


class NumPy:
    """What differs among the frameworks. This one gives copies, and only on the CPU."""

    name: Framework = "numpy"
    maps = False  # Whether the original's backend "mmap" gives views of the file.

    def check_mode(self) -> None:
        """Raises SafetensorError if the framework cannot make tensors now."""

    def can_load_onto(self, device: Device) -> bool:
        """Whether that is a CUDA device that a load can copy to, with no tensor on the host."""
        return False

    def view(self, data: _native.Tensor, dtype: str, shape: Sequence[int]) -> Any:
        """A tensor in the memory of `data`, which is not empty, and may have any alignment."""
        raise NotImplementedError

    def finish(self, loaded: Any) -> Any:
        """Gives a tensor from a load whatever it lacks to be like the original's."""
        return loaded

    def move(self, tensor: Any, device: Device) -> Any:
        """From the CPU to another device, by the framework's own means."""
        raise NotImplementedError


class Torch(NumPy):
    name = "torch"
    maps = True

    def __init__(self) -> None:
        import torch

        self._torch = torch

    def can_load_onto(self, device: Device) -> bool:
        is_cuda = isinstance(device, int) or device.startswith("cuda:")
        return is_cuda and TorchGpu.has_cuda()

    def view(self, data: _native.Tensor, dtype: str, shape: Sequence[int]) -> Any:
        return self._torch.frombuffer(data, dtype=getattr(self._torch, dtype)).view(shape)

    def move(self, tensor: Any, device: Device) -> Any:
        return tensor.to(device)


class Paddle(NumPy):
    name = "paddle"

    def __init__(self) -> None:
        import paddle

        self._paddle = paddle
        self.maps = hasattr(paddle, "MmapStorage")

    def check_mode(self) -> None:
        if not self._paddle.in_dynamic_mode():  # Its constructor of tensors would crash.
            raise SafetensorError("Paddle has no tensors in static mode; call disable_static()")

    def can_load_onto(self, device: Device) -> bool:
        is_cuda = str(device).startswith("cuda:")
        return is_cuda and PaddleGpu.has_cuda() and hasattr(self._paddle, "from_dlpack")

    def view(self, data: _native.Tensor, dtype: str, shape: Sequence[int]) -> Any:
        # Not by DLPack, for which Paddle remembers only one owner of each address.
        paddle = self._paddle
        array = np.frombuffer(memoryview(data), np.uint8)
        flat = paddle.Tensor(value=array, place=paddle.CPUPlace(), zero_copy=True)
        return flat.view(getattr(paddle, "bfloat16" if dtype == "uint16" else dtype)).reshape(shape)

    def finish(self, loaded: Any) -> Any:
        # Paddle 3 takes DLPack's strides of an empty tensor to have gaps, and would not save it.
        return loaded.contiguous() if 0 in loaded.shape else loaded

    def move(self, tensor: Any, device: Device) -> Any:
        place = device.replace("cuda:", "gpu:") if isinstance(device, str) else device
        return self._paddle.to_tensor(tensor, place=place)


FRAMEWORKS: dict[str, type[NumPy]] = {
    "np": NumPy,
    "numpy": NumPy,
    "paddle": Paddle,
    "pt": Torch,
    "pytorch": Torch,
    "torch": Torch,
}


@functools.cache
def framework_of(name: str) -> NumPy:
    """Imports it."""
    if name not in FRAMEWORKS:
        raise SafetensorError(f'framework must be "numpy", "pt" or "paddle", not {name!r}')
    return FRAMEWORKS[name]()
