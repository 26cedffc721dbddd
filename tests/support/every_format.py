"""Writes float32 arrays in each format and layout, by the format's own library where it is light.

A writer takes the arrays by name and an empty folder, and returns the path that names the model.
"""

import json
import pickle
import tarfile
import zipfile

import numpy as np
import onnx
from safetensors.numpy import save_file

from support import distributed, gguf_files, onnx_files, torch_files
from support.indexed import indexed_file, plain_file
from support.records import Tensor, dense_record, program

PARTS = 8  # Shards or ranks.


def _records(arrays):
    return [(name.encode(), Tensor.of(array)) for name, array in arrays.items()]


def _program(arrays):
    return program({name.encode(): list(array.shape) for name, array in arrays.items()})


def _file(path, data):
    path.write_bytes(data)
    return path


def plain(arrays, folder):
    return _file(folder / "m.pdiparams", plain_file(_records(arrays)))


def with_program(arrays, folder):
    _file(folder / "m.pdmodel", _program(arrays))
    return plain(arrays, folder)


def indexed(arrays, folder):
    return _file(folder / "m.pdiparams", indexed_file(_records(arrays)))


def variables(arrays, folder):
    for name, array in arrays.items():
        _file(folder / name, dense_record(Tensor.of(array)))
    return folder


def variables_with_program(arrays, folder):
    _file(folder / "__model__", _program(arrays))
    return variables(arrays, folder)


def safetensors(arrays, folder):
    save_file(arrays, folder / "m.safetensors")
    return folder / "m.safetensors"


def _shards(arrays, folder, suffix, write):
    names, shard_of = list(arrays), {}
    for number, part in enumerate(np.array_split(names, PARTS)):
        shard = f"model-{number + 1:05}-of-{PARTS:05}{suffix}"
        write({str(name): arrays[name] for name in part}, folder / shard)
        shard_of |= dict.fromkeys(part, shard)
    index = json.dumps({"metadata": {}, "weight_map": shard_of})
    return _file(folder / f"model{suffix}.index.json", index.encode())


def safetensors_shards(arrays, folder):
    return _shards(arrays, folder, ".safetensors", save_file)


def torch_shards(arrays, folder):
    def write(part, path):
        _file(path, torch_files.zip_file(torch_files.state_dict(part)))

    return _shards(arrays, folder, ".bin", write)


def torch_zip(arrays, folder):
    return _file(folder / "m.pt", torch_files.zip_file(torch_files.state_dict(arrays)))


def torch_legacy(arrays, folder):
    return _file(folder / "m.pt", torch_files.legacy_file(torch_files.state_dict(arrays)))


def pdparams(arrays, folder):
    return _file(folder / "m.pdparams", pickle.dumps(arrays, protocol=4))


def pdparams_as_text(arrays, folder):
    return _file(folder / "m.pdparams", pickle.dumps(arrays, protocol=2))


def npz(arrays, folder):
    np.savez(folder / "m.npz", **arrays)
    return folder / "m.npz"


def npz_compressed(arrays, folder):
    np.savez_compressed(folder / "m.npz", **arrays)
    return folder / "m.npz"


def _packed(arrays, folder, open_archive, add):
    (folder / "m").mkdir()
    with_program(arrays, folder / "m")
    with open_archive() as archive:
        for file in sorted((folder / "m").iterdir()):
            add(archive, file, f"m/{file.name}")


def tar(arrays, folder):
    _packed(arrays, folder, lambda: tarfile.open(folder / "m.tar", "w"), tarfile.TarFile.add)  # noqa: SIM115
    return folder / "m.tar"


def zip_archive(arrays, folder):
    _packed(arrays, folder, lambda: zipfile.ZipFile(folder / "m.zip", "w"), zipfile.ZipFile.write)
    return folder / "m.zip"


def _onnx(arrays, folder, **options):
    tensors = [onnx.numpy_helper.from_array(array, name) for name, array in arrays.items()]
    onnx.save(onnx_files.model(tensors), folder / "m.onnx", size_threshold=0, **options)
    return folder / "m.onnx"


def onnx_inline(arrays, folder):
    return _onnx(arrays, folder)


def onnx_external(arrays, folder):
    return _onnx(arrays, folder, save_as_external_data=True, location="m.data")


def onnx_file_for_each(arrays, folder):
    return _onnx(arrays, folder, save_as_external_data=True, all_tensors_to_one_file=False)


def gguf_parts(arrays, folder):
    gguf_files.write(folder / "m.gguf", arrays, split_max_tensors=-(-len(arrays) // PARTS))
    return min(folder.iterdir())


def _distributed(arrays, folder, write):
    entries = {name: distributed.cut(array, 0, 1, 2, 3) for name, array in arrays.items()}
    distributed.write_folder(folder, write(entries))
    return folder


def torch_distributed(arrays, folder):
    return _distributed(arrays, folder, distributed.torch_checkpoint)


def paddle_distributed(arrays, folder):
    return _distributed(arrays, folder, distributed.paddle_checkpoint)


def safetensors_distributed(arrays, folder):
    return _distributed(arrays, folder, distributed.safetensors_pieces)


WRITERS = [
    plain, with_program, indexed, variables, variables_with_program, safetensors,
    safetensors_shards, torch_shards, torch_zip, torch_legacy, pdparams, pdparams_as_text, npz,
    npz_compressed, tar, zip_archive, onnx_inline, onnx_external, onnx_file_for_each, gguf_parts,
    torch_distributed, paddle_distributed, safetensors_distributed,
]  # fmt: skip
