"""A tar has no checksums of its members. One that is cut and continued gives no wrong byte."""

import gzip
import random
import warnings

import numpy as np
import pytest
from safetensors.numpy import save
from support.archives import pack

import loadcombine

pytestmark = pytest.mark.filterwarnings("ignore::loadcombine.LoadWarning")

START = 512 + 72  # Of the tensor, after the tar's header and that of safetensors.


def tar_of(data, kind="tar", **others):
    return pack(kind, {"m.safetensors": save({"w": np.frombuffer(data, np.uint8)}), **others})


def outcome(file):
    """The tensor's bytes or None, and what was said."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            data = loadcombine.load(file)["w"].tobytes()
        except loadcombine.Error as error:
            return None, str(error)
    return data, " ".join(str(each.message) for each in caught)


@pytest.mark.parametrize("size", [700, 5000, 30_000])
@pytest.mark.parametrize("seed", range(3))
def test_a_tar_that_is_cut_inside_a_tensor_and_continued_is_refused(size, seed):
    rng = random.Random(f"{size} {seed}")
    whole = tar_of(rng.randbytes(size))
    cuts = [*range(1024, START + size, 512), *rng.sample(range(START, START + size - 16), 20)]
    for cut in cuts:
        rest = START + size - cut
        continuations = {
            "itself": whole,
            "a smaller tar": tar_of(rng.randbytes(rng.randrange(1, 100))),
            "many members": pack("tar", {f"{i}.txt": b"" for i in range(80)}),
            "a pax tar": tar_of(rng.randbytes(rest), "tar, pax"),
            "noise": rng.randbytes(rest + 2000),
            "zeros inside another file": b"\1" + bytes(rest + 2000) + b"\1",
            "a lone block of zeros": b"\1" * rest
            + bytes(-(START + size) % 512 + 512)
            + b"\1" * 512,
        }
        for name, more in continuations.items():
            assert outcome(whole[:cut] + more)[0] is None, (cut, name)


@pytest.mark.parametrize("compress", [bytes, lambda data: gzip.compress(data, 1)])
def test_a_second_tar_is_found_deep_inside_a_large_member(compress):
    whole = tar_of(random.Random(0).randbytes(1_500_000))
    for cut in (512 + (256 << 10) - 100, 1_495_040 + 512):
        other = tar_of(bytes(1_500_000 - cut))
        assert f"inside it, at offset {cut};" in outcome(compress(whole[:cut] + other))[1]


@pytest.mark.parametrize("lost", [1, 5, 100, 512])
def test_bytes_that_are_lost_from_the_last_member(lost):
    whole = tar_of(b"\1" * 3000)
    assert "cannot be trusted" in outcome(whole[:1000] + whole[1000 + lost :])[1]


def test_a_download_that_stopped_in_a_file_of_its_full_size():
    whole = tar_of(b"\1" * 3000, notes=b"\1" * 20_000)
    assert "run of zeros" in outcome(whole[:2000].ljust(len(whole), b"\0"))[1]


@pytest.mark.parametrize("data", [b"\1" * 3000, b"\1" + bytes(2999)], ids=["ones", "zeros"])
def test_whole_tars_are_read_however_they_are_padded(data):
    whole = tar_of(data)
    for size in (3584 + 1024, 6144, 10240, 126 * 512, 1 << 16, 1 << 21):
        padded = whole[:size].ljust(size, b"\0")
        assert outcome(padded) == (data, "")
        loaded, said = outcome(padded + b"a signature")
        assert loaded == data
        assert f"11 bytes at offset {size} is left out" in said


@pytest.mark.parametrize("blocks", [7, 8, 22, 40, 60])
def test_a_whole_tar_whose_tensor_ends_in_zeros_is_never_refused(blocks):
    data = b"\1" + bytes(2999)
    assert outcome(tar_of(data)[:3584].ljust(512 * blocks, b"\0"))[0] == data


@pytest.mark.parametrize("size", [3584, 3584 + 512, 10_000])
def test_a_tar_that_is_cut_after_a_member_is_read_with_a_warning(size):
    loaded, said = outcome(tar_of(b"\1" * 3000)[:size])
    assert loaded == b"\1" * 3000
    assert f"whatever followed offset {size} is left out" in said


def test_a_tar_may_be_a_tensor_or_a_side_file():
    inner = tar_of(b"\1")
    assert outcome(tar_of(inner, **{"notes.txt": inner})) == (inner, "")
