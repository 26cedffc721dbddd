"""Writes a combined file's tensors with the writer of NumPy, ONNX or GGUF: FILE OUT.

The output of `loadcombine inspect --json` comes on stdin. OUT's suffix names the format.
"""

import json
import sys
from pathlib import Path
from typing import Any

import numpy as np

Arrays = dict[str, Any]


def write_npz(arrays: Arrays, out: Path) -> None:
    np.savez(out, **arrays)


def write_onnx(arrays: Arrays, out: Path) -> None:
    import onnx

    initializers = [onnx.numpy_helper.from_array(array, name) for name, array in arrays.items()]
    onnx.save(
        onnx.helper.make_model(onnx.helper.make_graph([], "model", [], [], initializers)), out
    )


def write_gguf(arrays: Arrays, out: Path) -> None:
    import gguf

    writer = gguf.GGUFWriter(out, "bert")
    for name, array in arrays.items():
        writer.add_tensor(name, array)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def main() -> None:
    source, out = sys.argv[1], Path(sys.argv[2])
    arrays = {}
    for number, entry in enumerate(json.load(sys.stdin)["entries"]):
        payload = np.fromfile(source, np.uint8, entry["bytes"], offset=entry["offset"])
        arrays[entry["name"] or f"{number:06}"] = payload.view(entry["dtype"]).reshape(
            entry["shape"]
        )
    {".npz": write_npz, ".onnx": write_onnx, ".gguf": write_gguf}[out.suffix](arrays, out)


if __name__ == "__main__":
    main()
