"""The troubleshooting guide quotes what Paddle's kernels really say, and gives the right cause."""

import re
import struct

import pytest
from support.kernels import KernelError
from support.paths import ROOT
from support.records import Tensor, dense_record, header

RECORD = dense_record(Tensor.random("float32", [20]))
GUIDE = (ROOT / "docs/guides/troubleshooting.md").read_text()
ROWS = re.findall(r"^\| (`.*?) \| (.*?) \|", GUIDE, re.M)


@pytest.mark.parametrize(
    ("cause", "data", "kinds", "options"),
    [
        ("an error page", b"<html>" * 9, "d", {}),
        ("another program", RECORD * 2, "d", {}),
        ("padding", RECORD + b"\1", "d", {}),
        ("is empty", b"", "d", {}),
        ("fewer records", RECORD, "dd", {}),
        ("inside a tensor", RECORD[:40], "dd", {}),
        ("first zero byte", b"", "d", {"memory": True}),
        ("all zeros", bytes(64), "d", {}),
        ("shifted", RECORD[:12] + b"\1" + RECORD[13:], "d", {}),
        ("The same", RECORD[:16] + b"\xff" * 4, "d", {}),
        ("no dtype", header(27, []), "d", {}),
        ("9 dimensions", header(21, [1] * 10) + b"x", "d", {}),
        ("negative", header(5, [-1]), "d", {}),
        ("huge tensor", header(5, [1 << 50]), "d", {}),
        ("A count", struct.pack("<IQ", 0, 1 << 60), "d", {}),
        ("as a vocabulary", b"<html>" * 9, "v", {}),
        ("int8", header(21, []) + b"x", "d", {"fp16": True}),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_paddles_message_leads_to_its_cause(paddles, cause, data, kinds, options):
    with pytest.raises(KernelError) as raised:
        paddles.load(data, kinds, **options)
    (explained,) = (
        explanation
        for quotes, explanation in ROWS
        if re.findall("`(.*?)`", quotes)[0] in str(raised.value) or f"`{raised.value}`" in quotes
    )
    assert cause in explained
