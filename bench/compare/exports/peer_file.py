"""Writes a combined file's tensors with a peer's own writer: FILE OUT.

The output of `loadcombine inspect --json` comes on stdin, and OUT's suffix names the format.
"""

import json
import sys

import numpy as np
import torch


def main() -> None:
    source, out = sys.argv[1:]
    tensors = {}
    for number, entry in enumerate(json.load(sys.stdin)["entries"]):
        payload = np.fromfile(source, np.uint8, entry["bytes"], offset=entry["offset"])
        tensor = torch.from_numpy(payload).view(getattr(torch, entry["dtype"]))
        tensors[entry["name"] or str(number)] = tensor.reshape(entry["shape"])
    if out.endswith(".safetensors"):
        from safetensors.torch import save_file

        save_file(tensors, out)
    elif out.endswith(".pt"):
        torch.save(tensors, out)
    else:
        from tensorizer import TensorSerializer

        serializer = TensorSerializer(out)
        serializer.write_state_dict(tensors)
        serializer.close()


if __name__ == "__main__":
    main()
