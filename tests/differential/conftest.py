import pytest
from support.kernels import Ours, Paddles


@pytest.fixture
def ours(tmp_path_factory):
    return Ours(tmp_path_factory.mktemp("ours"))


@pytest.fixture(scope="session")
def paddles(tmp_path_factory):
    return Paddles(tmp_path_factory.mktemp("paddle"))


@pytest.fixture(params=[False, True], ids=["file", "memory"])
def memory(request):
    return request.param
