"""A script that loads and enables a plugin, as a C++ program would, or exits with the reason.

It imports neither Paddle's package nor ours, so that it adds little to the launcher's start. Its
arguments are the plugin, and the libraries of Paddle's that such a program links to.
"""

import ctypes
import sys


def main() -> None:
    plugin, *libraries = sys.argv[1:]
    try:
        for library in libraries:
            ctypes.PyDLL(library)
        enable = ctypes.PyDLL(plugin).loadcombine_paddle_enable
    except (OSError, AttributeError) as error:
        raise SystemExit(str(error)) from None
    enable.restype = ctypes.c_char_p
    if enable() is not None:
        raise SystemExit(1)  # The plugin printed the reason as it was loaded.


if __name__ == "__main__":
    main()
