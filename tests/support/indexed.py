"""Indexed files assembled from docs/internals/file-format.md, with Python's binding of xxHash."""

import base64
import struct

import xxhash

from support.records import Tensor, dense_record, varint, vocab_record

BLOCK = 16 << 10


def _bytes_field(number, body):
    return varint(number << 3 | 2) + varint(len(body)) + body


def _parts(value):
    """The plain header and the payload. A vocabulary is a list of (bytes, id)."""
    record = dense_record(value) if isinstance(value, Tensor) else vocab_record(value)
    size = len(record) - len(value.payload) if isinstance(value, Tensor) else 8
    return record[:size], record[size:]


def _sums(payload):
    blocks = (payload[start : start + BLOCK] for start in range(0, len(payload), BLOCK))
    return b"".join(struct.pack("<Q", xxhash.xxh3_64_intdigest(block)) for block in blocks)


def plain_file(records):
    return b"".join(b"".join(_parts(value)) for _, value in records)


def digest(records):
    content = (header + _sums(payload) for header, payload in (_parts(v) for _, v in records))
    return xxhash.xxh3_128_hexdigest(b"".join(content))


def indexed_file(records, metadata=(), exact=True, version=1, extra=b""):
    """`records` is a list of (name in bytes or None, value). `extra` ends every note."""
    file, last_sum = b"", 0
    for name, value in records:
        header, payload = _parts(value)
        note = b"\x08" + varint(version)
        note += b"" if file else b"\x11" + struct.pack("<Q", len(records))
        note += b"" if name is None else _bytes_field(3, name)
        note += _bytes_field(4, _sums(payload)) if payload else b""
        for key, text in [] if file else sorted(dict(metadata).items()):
            note += _bytes_field(5, _bytes_field(1, key) + _bytes_field(2, text))
        if isinstance(value, Tensor):
            start = 16 + sum(8 + 8 * len(level) for level in value.lod)
            body = b"\xc1\x3eLCINDEX\0" + _bytes_field(1001, note + extra) + header[start + 4 :]
            padding = -(len(file) + start + 4 + len(body) + 13) % 64
            body += _bytes_field(1002, bytes(padding)) + varint(1003 << 3 | 1)
            covered = header[:start] + struct.pack("<i", len(body) + 8) + body
            last_sum = xxhash.xxh3_64_intdigest(covered, last_sum)
            file += covered + struct.pack("<Q", last_sum) + payload
        else:
            note += bytes([0x30, exact, 0x38]) + varint(len(payload))
            body = b"\0LCINDEX: " + base64.b64encode(note + extra)
            covered = struct.pack("<QQ", len(value) + 1, len(body) + 16) + body
            last_sum = xxhash.xxh3_64_intdigest(covered, last_sum)
            file += covered + b"%016x" % last_sum + struct.pack("<i", -1) + payload
    return file
