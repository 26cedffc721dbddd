import pytest
from support import prose


@pytest.fixture(scope="session")
def strings(request):
    return prose.strings(request.config.getoption("--strings"))


@pytest.fixture(scope="session")
def few_strings(strings):
    """For the tests that have many cases."""
    return strings[: min(len(strings) // 10, 2000)]
