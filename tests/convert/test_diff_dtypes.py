"""diff's figures across dtypes, against NumPy's in long double."""

import json

import numpy as np
import pytest
from support.records import Tensor, dense_record, numpy_dtype

WEIGHTS = np.random.default_rng(8).normal(size=5000)


def with_special_values(values):
    values = values.copy()
    values[[3, 2000, 4999]] = [np.nan, -np.inf, -0.0]
    return values


@pytest.mark.parametrize(
    ("values", "first", "second"),
    [
        (WEIGHTS, "float32", "bfloat16"),
        (WEIGHTS, "float16", "float8_e4m3fn"),
        (WEIGHTS * 100, "float64", "int64"),
        (with_special_values(WEIGHTS), "float32", "float16"),
        (WEIGHTS * 1e-40, "float32", "bfloat16"),
        (WEIGHTS * 1e-250, "float64", "float32"),
    ],
)
def test_the_figures_are_numpys(values, first, second, command, tmp_path):
    a = values.astype(numpy_dtype(first))
    b = a.astype(np.float64).astype(numpy_dtype(second))
    for name, array in {"a": a, "b": b}.items():
        (tmp_path / name).write_bytes(dense_record(Tensor.of(array)))
    report = json.loads(command("diff", "--json", tmp_path / "a", tmp_path / "b", status=1).stdout)

    finite = np.isfinite(values)
    a, b = (array.astype(np.float64).astype(np.longdouble)[finite] for array in (a, b))
    found = report["differences"][-1]
    assert found["count"] == np.count_nonzero(a != b)
    assert found["largest"] == float(np.abs(a - b).max())
    relative = np.sqrt(np.square(a - b).sum() / np.square(a).sum())
    assert found["relative"] == pytest.approx(float(relative), rel=1e-13, abs=0)
