"""Whatever we accept, Paddle reads to the same values."""

import json
import random
import struct
import subprocess

from support.paths import BIN
from support.records import varint
from support.seeds import plain_files


def odd_varint(rng, value):
    """With bits beyond 32 or 64, or longer than it need be."""
    spelt = bytearray(varint(value | rng.choice([0, 0, 0, 1 << 31, 1 << 32, 1 << 35, 1 << 63])))
    for _ in range(rng.choice([0, 0, 1, 4, 5, 9])):
        spelt[-1] |= 0x80
        spelt.append(0)
    if len(spelt) == 10:
        spelt[-1] |= rng.choice([0, 2])
    return bytes(spelt)


def odd_descriptor(rng):
    """One int8 element, in a form of protobuf that no writer uses."""

    def number(value):
        return odd_varint(rng, value) if rng.random() < 0.3 else varint(value)

    def counted(body):
        return number(len(body)) + body

    fields = [number(8) + number(21), number(16) + number(1), number(18) + counted(number(1))]
    for _ in range(rng.randrange(3)):
        field, wire = rng.choice([0, 1, 2, 3, 19000, (1 << 29) - 1]), rng.randrange(6)
        value = [number(rng.choice([1, 20, 99])), bytes(8), counted(b"\1"), b"", b"", bytes(4)][
            wire
        ]
        fields.append(number(field << 3 | wire) + value)
    rng.shuffle(fields)
    descriptor = b"".join(fields)
    return struct.pack("<IQIi", 0, 0, 0, len(descriptor)) + descriptor + b"x"


def mutant(rng, seeds):
    data = bytearray(b"".join(rng.choices(seeds, k=rng.choice([1, 1, 2]))))
    for _ in range(rng.choice([1, 1, 2, 3])):
        at = rng.randrange(len(data))
        byte = rng.choice([0, 1, 0x80, 0xFF, data[at] ^ 1 << rng.randrange(8), rng.randrange(256)])
        data[at : at + rng.choice([1, 1, 1, 1, 0, 2])] = bytes([byte])
    return bytes(data)


def inputs(config):
    rng, seeds = random.Random(1), list(plain_files())
    for number in range(config.getoption("--mutants")):
        yield mutant(rng, seeds) if number % 2 else odd_descriptor(rng)
    if corpus := config.getoption("--corpus"):
        yield from (path.read_bytes() for path in sorted(corpus.iterdir()))


def test_paddle_reads_what_we_accept_to_the_same_values(ours, paddles, pytestconfig):
    tried = accepted = 0
    for data in inputs(pytestconfig):
        tried += 1
        inspect = [BIN / "loadcombine", "inspect", "--json", "--no-program", "-"]
        result = subprocess.run(inspect, input=data, capture_output=True)
        assert result.returncode in (0, 1), data
        if result.returncode == 1 or (found := json.loads(result.stdout))["format"] != "plain":
            continue
        accepted += 1
        kinds = "".join(entry["kind"][0] for entry in found["entries"])
        both = ours.load(data, kinds, memory=True), paddles.load(data, kinds, memory=True)
        for entry, mine, theirs in zip(found["entries"], *both, strict=True):
            # Among tokens that collide, Paddle's hash table picks the id.
            may_collide = entry["kind"] == "vocab" and len(mine) < entry["tokens"]
            assert set(mine) == set(theirs) if may_collide else mine == theirs, data
    print(f"{tried} inputs, {accepted} accepted")
    assert accepted > tried / 20
