"""Runs Python code with Paddle in a process of its own, since its flags are read at import."""

import os
import subprocess
import sys
import textwrap


def run_paddle(code, *arguments, legacy=False):
    """`legacy` gives the .pdmodel format and the combine operators. Returns stdout."""
    result = subprocess.run(
        [sys.executable, "-c", textwrap.dedent(code), *arguments],
        env={**os.environ, "FLAGS_enable_pir_api": "0" if legacy else "1"},
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stderr
    return result.stdout
