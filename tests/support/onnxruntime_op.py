"""The op is an optional part of the wheel."""

import pytest

import loadcombine


def need_onnxruntime_op():
    """The op's library. Skips the test if the wheel was built without it."""
    try:
        return loadcombine.onnxruntime.library_path()
    except loadcombine.Error as error:
        pytest.skip(str(error))
