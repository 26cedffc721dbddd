"""Where tensors are loaded to."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from typing import Any

from loadcombine import _native


@dataclass(frozen=True)
class CudaDevice:
    """A GPU, with the stream and the memory that a load is to use. "cuda:1" is `CudaDevice(1)`.

    A load raises loadcombine.Error if the GPU cannot be used, and has finished there when it
    returns. The stream must outlive the load, the reader or the `Stream`. The allocator is called
    on the loading thread, which for a `Stream` is its own, and what it raises ends the load.

    Attributes:
        index: CUDA's own index.
        stream: A stream's handle, such as `torch.cuda.current_stream().cuda_stream`. By default,
            a new stream that is ordered against the default stream.
        allocator: Takes a number of bytes, and returns a GPU array of that size from any library
            with DLPack, which is kept for as long as the tensors in it live. By default, memory
            comes from the driver.
    """

    index: int = 0
    _: KW_ONLY
    stream: int | None = None
    allocator: Callable[[int], Any] | None = None


def open_device(device: object) -> _native.Device | None:
    """None for the CPU."""
    if not isinstance(device, CudaDevice):
        place = _native.parse_place(str(device))
        if place is None:
            raise ValueError(f"device must be 'cpu', 'cuda:N' or a CudaDevice, not {device!r}")
        return None if place[0] == "cpu" else _native.Device(*place, None, None)
    allocator, stream = device.allocator, device.stream
    if allocator is None:
        return _native.Device("cuda", device.index, stream, None)
    # Given the stream, a library orders it after any work that still uses the memory. DLPack's
    # number for the default stream is 1.
    return _native.Device(
        "cuda", device.index, stream, lambda size: allocator(size).__dlpack__(stream=stream or 1)
    )


class DLPackTensor:
    """A tensor from `load(..., framework="dlpack")`, for any library's `from_dlpack`.

    It may be consumed any number of times, on any thread. All consumers share its memory, and keep
    that alive, except one that asks for a copy. A copy on a GPU raises BufferError, as does a
    stream that is invalid for its device.
    """

    def __init__(self, tensor: _native.Tensor) -> None:
        self._tensor = tensor

    def __dlpack_device__(self) -> tuple[int, int]:
        device: tuple[int, int] = self._tensor.dlpack().__dlpack_device__()
        return device

    def __dlpack__(self, *, stream: int | None = None, **options: Any) -> Any:
        # A producer must make its data safe on the consumer's stream. A load has finished on the
        # device before it returns, so that holds for every stream, and only the value is checked.
        if self._tensor.cuda_index is None:
            if stream not in (None, -1):
                raise BufferError("a tensor on the CPU takes no stream")
        elif stream is not None and (not isinstance(stream, int) or stream == 0 or stream < -1):
            raise BufferError(f"{stream!r} is not a CUDA stream to DLPack; the default one is 1")
        if not options.pop("copy", None):
            return self._tensor.dlpack().__dlpack__(**options)

        if self._tensor.cuda_index is not None:
            raise BufferError("a tensor on a GPU is not copied: take it as it is, and copy that")
        capsule = self._tensor.copy_on_host().dlpack().__dlpack__(**options)
        _native.mark_as_copied(capsule)
        return capsule
