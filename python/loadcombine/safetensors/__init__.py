"""A stand-in for the Python interface of safetensors 0.8, which need not be installed.

The modules `numpy`, `torch` and `paddle` in this package load and save whole files.
docs/guides/existing-programs.md lists what differs from the original.
"""

import contextlib

# This comes first, since `loadcombine.enable` may answer it by importing the modules below.
with contextlib.suppress(ImportError):
    import safetensors as _original  # noqa: F401

from loadcombine.safetensors._errors import SafetensorError
from loadcombine.safetensors._handle import safe_open

__all__ = ["SafetensorError", "safe_open"]

# So that tracebacks name no private module.
safe_open.__module__ = __name__
