"""Compiles the plugin against the installed Paddle, once."""

import fcntl
import hashlib
import os
import shlex
import signal
import subprocess
import sys
import sysconfig
from pathlib import Path

from loadcombine._errors import Error, error_of
from loadcombine._files import PACKAGE

# The versions that the tests run on. Any other must pass a trial first.
TESTED_VERSIONS = ("2.6.2", "3.3.1")
TRIAL_SECONDS = 300


class _NoCompilerError(Exception):
    pass


def _cache_folder() -> Path:
    if "LOADCOMBINE_CACHE" in os.environ:
        return Path(os.environ["LOADCOMBINE_CACHE"]).absolute()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "loadcombine"


def _paddle_libraries(wheel: Path) -> list[Path]:
    names = ("base/libpaddle.so", "libs/libphi_core.so", "libs/libphi.so", "libs/libcommon.so")
    return [wheel / name for name in names if (wheel / name).exists()]


def _command(wheel: Path) -> list[str]:
    """The compiler's command line, without its output. It reads the source from stdin."""
    libraries = [PACKAGE / "lib/libloadcombine_c.so", *_paddle_libraries(wheel)]
    theirs = [wheel / "include", wheel / "include/third_party", sysconfig.get_path("include")]
    return [
        *shlex.split(os.environ.get("CXX") or "c++"),
        *("-std=c++17", "-O1", "-shared", "-fPIC", "-w", "-fvisibility=hidden"),
        *(f"-I{PACKAGE / folder}" for folder in ("src", "include")),
        *(f"-isystem{folder}" for folder in theirs),
        *("-x", "c++", "-", "-x", "none"),
        # Paddle keeps pointers into the plugin, so it must never be unloaded.
        "-Wl,--no-as-needed,-z,nodelete",
        *map(str, libraries),
        *(word for path in libraries for word in ("-Xlinker", f"-rpath={path.parent}")),
        "-ldl",
    ]


def _fingerprint(wheel: Path, version: str, commit: str) -> str:
    """Changes with anything that the plugin is made from or points to, except the compiler."""
    digest = hashlib.sha256(os.fsencode(f"{wheel} {version} {commit} {PACKAGE}"))
    for library in _paddle_libraries(wheel):
        digest.update(str(library.stat().st_size).encode())
    for source in sorted(
        [Path(__file__), *(PACKAGE / "src").rglob("*.*"), *(PACKAGE / "include").rglob("*.h")]
    ):
        digest.update(source.read_bytes())
    return digest.hexdigest()[:16]


def _tail(output: str) -> str:
    return "\n".join(output.strip().splitlines()[-15:])


def _compile(wheel: Path, library: Path) -> None:
    # As one unit, so that Paddle's headers are parsed once. Quotes would search the current folder.
    sources = sorted((PACKAGE / "src/kernels/paddle").glob("*.cc"))
    unit = "".join(f"#include <kernels/paddle/{source.name}>\n" for source in sources)
    command = [*_command(wheel), "-o", str(library)]
    try:
        result = subprocess.run(
            command, input=unit, capture_output=True, text=True, errors="replace"
        )
    except OSError as error:
        raise _NoCompilerError(error) from error
    if result.returncode != 0:
        raise Error(f"the plugin does not compile against it:\n{_tail(result.stderr)}")


def _run_trial(library: Path) -> None:
    """Runs in subprocesses, so that a crash becomes an error here."""
    for pir in ("0", "1"):
        try:
            result = subprocess.run(
                [sys.executable, "-m", "loadcombine._adapters.paddle.trial", str(library)],
                env={
                    **os.environ,
                    "FLAGS_enable_pir_api": pir,
                    "LOADCOMBINE_PADDLE": "",  # The trial must not wait for the build that runs it.
                    "PYTHONPATH": os.pathsep.join(sys.path),
                },
                stdin=subprocess.DEVNULL,
                capture_output=True,
                text=True,
                errors="replace",
                timeout=TRIAL_SECONDS,
            )
        except subprocess.TimeoutExpired:
            raise Error("a trial load with the plugin hung") from None
        if result.returncode != 0:
            how = (
                "failed"
                if result.returncode > 0
                else f"crashed ({signal.strsignal(-result.returncode)})"
            )
            raise Error(f"a trial load with the plugin {how}:\n{_tail(result.stderr)}")


def _make(wheel: Path, version: str, library: Path) -> None:
    """One process builds while others wait, and the library appears only when it is complete."""
    library.parent.mkdir(parents=True, exist_ok=True)
    with (library.parent / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if library.exists():
            return
        unfinished = library.with_suffix(f".{os.getpid()}.tmp")
        try:
            _compile(wheel, unfinished)
            if version not in TESTED_VERSIONS:
                _run_trial(unfinished)
            unfinished.replace(library)
        finally:
            unfinished.unlink(missing_ok=True)


def build() -> Path:
    """The plugin for the installed Paddle, from the cache if it is there."""
    import paddle

    wheel, version = Path(paddle.__file__).resolve().parent, paddle.__version__
    name = f"paddle-{version}-{_fingerprint(wheel, version, paddle.version.commit)}"
    library = _cache_folder() / name / "libloadcombine_paddle.so"
    try:
        if not library.exists():
            _make(wheel, version, library)
    except _NoCompilerError as error:
        raise Error(
            f"the Paddle plugin takes a C++ compiler (install g++, or set CXX): {error}"
        ) from None
    except OSError as error:
        raise Error(
            f"cannot store the Paddle plugin (LOADCOMBINE_CACHE says where): {error}"
        ) from error
    except Error as error:
        tested = " and ".join(TESTED_VERSIONS)
        message = f"cannot serve Paddle {version} ({tested} are tested); {error}"
        raise error_of("unsupported", message) from None
    return library
