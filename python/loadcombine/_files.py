"""Where the package's native files are."""

from pathlib import Path

from loadcombine import _native

# In an editable install these are not beside the Python sources.
PACKAGE = Path(_native.__file__).resolve().parent
