from contextlib import contextmanager

import paddle
import pytest

import loadcombine.paddle as plugin

paddle.disable_signal_handler()  # It can turn a crash into a hang.


@pytest.fixture
def served():
    """A block with the plugin on, which must count exactly these loads and errors."""

    @contextmanager
    def block(loads=0, errors=0, mode="auto"):
        plugin.enable(mode)
        before = plugin.stats()
        try:
            yield
        finally:
            plugin.disable()
        counted = {
            name: plugin.stats()[name] - before[name] for name in ("loads", "errors", "delegated")
        }
        assert counted == {"loads": loads, "errors": errors, "delegated": 0}

    return block


@pytest.fixture
def static_mode():
    paddle.enable_static()
    with paddle.static.scope_guard(paddle.static.Scope()):
        yield
    paddle.disable_static()
