"""Python processes that build the Paddle plugin, and stand-ins for their compiler."""

import os
import subprocess
import sys


def python(*arguments, status=0, **variables):
    result = subprocess.run(
        [sys.executable, *arguments],
        env={**os.environ, **variables},
        capture_output=True,
        text=True,
    )
    assert result.returncode == status, result.stderr
    return result


def compiler(tmp_path, body):
    """The variables that make a shell script the compiler, with an empty cache."""
    path = tmp_path / "compiler"
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)
    return {
        "CXX": str(path),
        "LOADCOMBINE_CACHE": str(tmp_path / "cache"),
        "LOADCOMBINE_PADDLE_PREBUILT": "0",
    }


def copying_compiler(tmp_path, library):
    """Stands in for a slow compile: logs the call, and puts `library` at the last argument."""
    return compiler(
        tmp_path, f'echo >>{tmp_path}/calls; sleep 1; for out; do :; done; cp {library} "$out"'
    )
