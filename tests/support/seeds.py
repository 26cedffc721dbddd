"""Where the fuzzers start from. `python -m support.seeds FOLDER` writes a subfolder for each."""

import gzip
import json
import struct
import sys
from pathlib import Path

from support.archives import KINDS, pack
from support.indexed import indexed_file, plain_file
from support.records import CODES, Tensor, dense_record, json_program, program, vocab_record

TOKENS = [
    (token.encode(), id_) for id_, token in enumerate(["a", "\u00e9", "\ud55c", "q\u0307\u0323"])
]
SMALL = [(b"b", Tensor.random("float32", [2])), (b"w", Tensor.random("float32", [2, 3]))]
MIXED = [*SMALL, (b"v", TOKENS), (None, Tensor.random("int16", [3, 1], [[0, 2], [0, 1, 3]]))]
PROTOBUF = program({name: tensor.shape for name, tensor in SMALL})
JSON = json_program({name.decode(): tensor.shape for name, tensor in SMALL})


def plain_files():
    yield plain_file(MIXED)
    yield vocab_record([*TOKENS, (b"e\xcc\x81", 9), (b"\xff", 10), (b"", 11), (b"x\0y", 12)])
    yield vocab_record([]) + dense_record(Tensor.random("int64", []))
    yield dense_record(Tensor.random("float32", [0, 300]))
    packed_dims_and_unknown_fields = b"\x12\x02\x01\x02\x08\x15\x18\x07\x22\x01x\x2d1234"
    yield struct.pack("<IQIi", 0, 0, 0, 16) + packed_dims_and_unknown_fields + b"ab"
    for dtype in CODES:
        yield dense_record(Tensor.random(dtype, [2, 1]))


def records():
    yield from plain_files()
    yield indexed_file(MIXED, {b"key": b"value"})
    yield indexed_file(MIXED[2:])
    yield struct.pack("<IQ3q", 0, 2, 7, 0, 10) + dense_record(SMALL[1][1])[12:]
    note = b"\x08\x01\x11" + struct.pack("<Q", 1) + b"\x1a\x01n\x2a\x06\x0a\x01k\x12\x01v"
    yield from (note, note + b"\x30\x01\x38\x00\x22\x00", note + b"\x1a\x01m")


def protobuf_program():
    def field(number, body):
        return bytes([number << 3 | 2, len(body)]) + body

    yield PROTOBUF
    operator = field(4, field(1, field(2, b"x")) + field(2, field(2, b"w")) + field(3, b"assign"))
    for kind in (b"\x08\x08" + field(2, b"\x08\x05\x10\x04"), b"\x08\x1b", b"\x08\x09"):
        variable = field(3, field(1, b"v") + field(2, kind) + b"\x18\x01")
        yield PROTOBUF + field(1, b"\x08\x01\x10\x00" + variable + operator)


def json_programs():
    yield from (JSON, b"\xef\xbb\xbf" + JSON, JSON.replace(b',"OA":[1,0,1]', b""))
    whole = json.loads(JSON)
    ops = whole["program"]["regions"][0]["blocks"][0]["ops"]
    name, flag = {"N": "name", "AT": {"D": "d"}}, {"N": "persistable", "AT": {"D": [{"D": True}]}}
    ops.append({"#": "1.data", "A": [name], "O": [ops[0]["O"]], "OA": [flag]})
    yield json.dumps(whole).encode()


def archives():
    combined = {"m/m.pdiparams": plain_file(SMALL), "m/m.pdmodel": PROTOBUF, "m/m.json": JSON}
    apart = {"__model__": PROTOBUF, **{n.decode(): dense_record(tensor) for n, tensor in SMALL}}
    yield gzip.compress(plain_file(MIXED), mtime=0)
    for files in (combined, apart):
        for kind in KINDS:  # Without a tar's padding, which the fuzzer would spend its time on.
            yield (
                pack(kind, files).rstrip(b"\0") + bytes(1536)
                if kind in KINDS[:2]
                else pack(kind, files)
            )
        members = [b"\0" + name.encode() + b"\xfd" + data for name, data in files.items()]
        members += [b"\1m/params\xfd../w", b"\2model\xfdm/m.json", b"\0../._x\xfd"]
        for packer in range(3):
            yield from (bytes([packer]) + b"\xfe\xfe".join(some) for some in (members, members[:3]))


def vocab_files():
    yield b"\n".join(token for token, _ in TOKENS * 2)
    yield b"\xef\xbb\xbf[PAD]\r\n\r\n##a \r\n"
    yield json.dumps({token.decode(): id_ for token, id_ in TOKENS}).encode()
    yield b"version https://git-lfs.github.com/spec/v1\nsize 12\n"


SEEDS = {
    "records": records,
    "protobuf_program": protobuf_program,
    "json_program": json_programs,
    "archive": archives,
    "vocab_file": vocab_files,
}

if __name__ == "__main__":
    for target, seeds in SEEDS.items():
        folder = Path(sys.argv[1], target)
        folder.mkdir(parents=True, exist_ok=True)
        for number, seed in enumerate(seeds()):
            (folder / f"seed-{number}").write_bytes(seed)
