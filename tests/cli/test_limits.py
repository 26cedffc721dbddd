"""Files past the default limits, and files just below them, with little memory and CPU time."""

import gzip
import itertools
import os
import pickle
import resource
import struct

import numpy as np
import pytest
from support.archives import pack
from support.records import header, json_program, program, vocab_record
from support.torch_files import Storage, view, zip_file

EMPTY = header(5, [0])
START = struct.pack("<IQI", 0, 0, 0)


@pytest.fixture
def capped(command, tmp_path):
    """Runs the command in `tmp_path`, where the kernel kills it if it goes past a cap."""

    def run(*arguments, megabytes=64, seconds=1, status=1, **options):
        def cap():
            resource.setrlimit(resource.RLIMIT_AS, ((megabytes + 96) << 20,) * 2)  # 96 for code.
            resource.setrlimit(resource.RLIMIT_CPU, (seconds, seconds))

        env = {"MALLOC_ARENA_MAX": "1"}
        result = command(
            *arguments, status=status, cwd=tmp_path, env=env, preexec_fn=cap, **options
        )
        return result.stderr.decode()

    return run


def sparse(path, start, zeros):
    path.write_bytes(start)
    os.truncate(path, len(start) + zeros)


def gzipped_zeros(start, megabytes):
    return gzip.compress(start) + gzip.compress(bytes(1 << 20)) * megabytes


@pytest.mark.parametrize(
    ("limit", "start", "zeros"),
    [
        ("rank", header(21, [1] * 10), 1),
        ("lod_levels", struct.pack("<IQ", 0, 1 << 30), 8 << 30),
        ("offsets", struct.pack("<IQQ", 0, 1, 8 << 30), 8 << 30),
        ("descriptor", START + struct.pack("<i", 1 << 30), 1 << 30),
        ("token", struct.pack("<QQ", 1, 1 << 30), (1 << 30) + 4),
        ("tokens", struct.pack("<Q", 1 << 30), 12 << 30),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_header_past_a_limit_under_a_cap(capped, tmp_path, limit, start, zeros):
    sparse(tmp_path / "w", start, zeros)
    assert f"LOADCOMBINE_LIMITS={limit}=N" in capped("load", "w")


def test_records_on_both_sides_of_the_limit_under_a_cap(capped, tmp_path):
    (tmp_path / "w").write_bytes(EMPTY * 1_000_001)
    assert "LOADCOMBINE_LIMITS=records=N" in capped("load", "w", megabytes=100)
    capped("load", "w", "--limit", "records=2M", megabytes=1200, seconds=10, status=0)


def test_a_program_past_a_limit_under_a_cap(capped, tmp_path):
    (tmp_path / "m.pdiparams").write_bytes(EMPTY)
    (tmp_path / "m.json").write_bytes(b'{"base_code":' + b"[" * 1_000_000 + b"]" * 1_000_000 + b"}")
    assert "LOADCOMBINE_LIMITS=nesting=N" in capped("load", "m")
    sparse(tmp_path / "m.json", json_program({}), 3 << 30)
    assert "the limit is 2147483647" in capped("load", "m")


def test_a_vocabulary_file_of_blank_lines_under_a_cap(capped, tmp_path):
    (tmp_path / "w").write_bytes(EMPTY)
    (tmp_path / "vocab.txt").write_bytes(b"\n" * 16_000_001)
    assert "LOADCOMBINE_LIMITS=tokens=N" in capped(
        "convert", "w", "out", "--vocab", "v=vocab.txt", megabytes=300
    )


def test_compressed_zeros_under_a_cap(capped, tmp_path):
    (tmp_path / "w.gz").write_bytes(gzipped_zeros(header(21, [300 << 20]), 300))
    for name in ("inspect", "verify"):
        assert "LOADCOMBINE_LIMITS=expansion=N" in capped(name, "w.gz")
    capped("verify", "w.gz", "--limit", "expansion=2000", seconds=10, status=0)
    for kind in ("zip", "tar.gz"):
        (tmp_path / "packed").write_bytes(
            pack(kind, {"w": header(21, [99 << 20]) + bytes(99 << 20)})
        )
        assert "LOADCOMBINE_LIMITS=expansion=N" in capped("load", "packed")


CLAIMS = [
    START + struct.pack("<i", 60 << 20),
    struct.pack("<QQ", 1, 15 << 20) + bytes(4),
    struct.pack("<IQQ", 0, 1, 1 << 40),
    header(5, [30 << 30]) + bytes(100),
]


@pytest.mark.parametrize("data", CLAIMS, ids=["descriptor", "token", "lod", "payload"])
@pytest.mark.parametrize("arguments", [["load", "-"], ["verify", "-"], ["convert", "-", "out"]])
def test_a_tiny_stream_that_claims_much_under_a_cap(capped, data, arguments):
    for given in (data, gzip.compress(data)):
        assert "incomplete or damaged" in capped(*arguments, input=given, megabytes=0)


def test_a_small_gzip_file_keeps_to_the_memory_limit_under_a_cap(capped):
    def load(data, **options):
        return capped(
            "load", "-", "--limit=memory=3M", input=gzip.compress(data, 1), megabytes=0, **options
        )

    load((header(5, []) + bytes(4)) * 30_000, status=0, seconds=10)
    assert "memory=N" in load(struct.pack("<IQQ", 0, 1, 40 << 20) + bytes(40 << 20))
    assert "memory=N" in load(header(5, [0], [[0] * 10_000]) * 500)
    assert "memory=N" in load(struct.pack("<Q", 5_000_000) + bytes(60_000_000))


def test_a_lack_of_memory_is_not_damage_under_a_cap(capped, tmp_path):
    sparse(tmp_path / "w", header(21, [(4 << 30) + 1]), (4 << 30) + 1)
    message = capped("load", "w")
    assert "Cannot allocate memory" in message
    assert "damaged" not in message
    sparse(tmp_path / "w", header(21, [8 << 40]), 8 << 40)
    assert "all that this machine or container has" in capped("load", "w")
    assert "memory=N where you set it (--limit" in capped("load", "w", "--limit", "memory=1G")


def test_large_shapes_of_input_take_linear_time_under_a_cap(capped, tmp_path):
    """Each would take minutes if its cost were quadratic."""
    names = [b"%06d" % i for i in range(100_000)]
    files = {
        "marks": vocab_record([(("a" + "\u0307\u0323" * 1_000_000).encode(), 0)]),
        "twins": vocab_record([(b"a", id_) for id_ in range(500_000)]),
        "lod": header(21, [0], [[0] * 1_000_000]),
        "many.zip": pack(
            "zip",
            {
                "__model__": program(dict.fromkeys(names, (0,))),
                **{name.decode(): EMPTY for name in names},
            },
        ),
    }
    for name, data in files.items():
        (tmp_path / name).write_bytes(data)
        capped("load", name, megabytes=600, seconds=10, status=0)
    capped("load", "-", input=EMPTY * 200_000, megabytes=600, seconds=10, status=0)


def test_pickles_that_ask_for_much_under_a_cap(capped):
    def load(data, **options):
        return capped("load", "-", input=data, **options)

    assert "LOADCOMBINE_LIMITS=pickle=N" in load(b"\x80\x02}" + b"N0" * 5_000_001, seconds=2)
    assert "LOADCOMBINE_LIMITS=nesting=N" in load(
        b"\x80\x02}" + b"\x85" * 300_000 + b".", megabytes=100
    )
    assert "incomplete" in load(b"\x80\x04}\x8e" + struct.pack("<Q", 1 << 40))
    doubled = [np.float32([1])]
    for _ in range(40):
        doubled = [doubled, doubled]
    assert "repeats its objects" in load(pickle.dumps(doubled))
    many = {str(i): np.float32([i]) for i in range(100_000)}
    load(pickle.dumps(many), megabytes=600, seconds=10, status=0)


def test_converting_a_checkpoint_streams_under_a_cap(capped, tmp_path):
    """Each file has 160 MB of tensors."""
    array = np.zeros((5000, 8000), np.float32)
    transposed = view(Storage(array), 0, array.T.shape, [1, 8000])
    (tmp_path / "w.pt").write_bytes(zip_file({"t": transposed}))
    (tmp_path / "rules").write_text("transpose t")
    chain = ["w.pt", "w.safetensors", "w.pdparams", "w.pdiparams"]
    for source, out in itertools.pairwise(chain):
        capped("convert", source, out, "--rename", "rules", seconds=20, status=0)
        assert "memory" in capped("load", source)
        (tmp_path / source).unlink()


def test_a_wrong_limit_is_wrong_usage(command):
    assert b"records rank" in command("load", "w", "--limit", "colour=1", status=2).stderr
