"""Finds the plugin for the installed Paddle: a prebuilt one, or one that it compiles once."""

import hashlib
import importlib.util
import os
import shlex
import signal
import subprocess
import sys
import sysconfig
from pathlib import Path

from _loadcombine_startup import environment
from loadcombine import _platform
from loadcombine._adapters.paddle import recipe
from loadcombine._adapters.paddle.recipe import Wheel
from loadcombine._errors import Error, error_of
from loadcombine._files import PACKAGE

# The versions that all the tests run on. A plugin compiled for any other must pass a trial first.
TESTED_VERSIONS = ("2.6.2", "3.3.1")
TRIAL_SECONDS = 300

# Only a release's wheel for x86-64 has this folder.
PREBUILT = PACKAGE / "plugins"


class _NoCompilerError(Exception):
    pass


def require_platform() -> None:
    if not _platform.HAS_PADDLE_PLUGIN:
        raise error_of(
            "unsupported",
            "the Paddle plugin is not available on Windows; loadcombine.enable() and "
            "`python -m loadcombine.run` still serve paddle.load and paddle.save",
        )


def import_paddle() -> Wheel:
    require_platform()
    import paddle

    folder = Path(paddle.__file__).resolve().parent
    variant = recipe.variant_of(vars(paddle.version))
    return Wheel(folder, paddle.__version__, paddle.version.commit, variant)


def find_paddle() -> Wheel | None:
    """What `import_paddle` would return. The import takes seconds, and changes the environment."""
    spec = importlib.util.find_spec("paddle")
    if spec is None or spec.origin is None:
        return None

    try:
        return recipe.read_wheel(Path(spec.origin).resolve().parent)
    except (OSError, ImportError, KeyError):
        return None


def _cache_folder() -> Path:
    if "LOADCOMBINE_CACHE" in os.environ:
        return Path(os.environ["LOADCOMBINE_CACHE"]).absolute()
    try:
        return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "loadcombine"
    except RuntimeError as error:  # The user has no home folder.
        raise OSError(error) from error


def _command(wheel: Wheel) -> list[str]:
    """The compiler's command line, without its output. It reads the source from stdin."""
    c_library = PACKAGE / "lib/libloadcombine_c.so"
    includes = [PACKAGE / "src", PACKAGE / "include", Path(sysconfig.get_path("include"))]
    run_path = [library.parent for library in (c_library, *wheel.libraries)]
    compiler = shlex.split(os.environ.get("CXX") or "c++")
    return [*compiler, *recipe.compiler_arguments(wheel, includes, c_library, run_path)]


def _fingerprint(wheel: Wheel) -> str:
    """Changes with anything that the plugin is made from or points to, except the compiler."""
    digest = hashlib.sha256(os.fsencode(f"{wheel.folder} {wheel.version} {wheel.commit} {PACKAGE}"))
    for library in wheel.libraries:
        digest.update(str(library.stat().st_size).encode())
    sources = [*(PACKAGE / "src").rglob("*.*"), *(PACKAGE / "include").rglob("*.h")]
    for source in sorted([Path(__file__), Path(recipe.__file__), *sources]):
        digest.update(source.read_bytes())
    return digest.hexdigest()[:16]


def _tail(output: str) -> str:
    return "\n".join(output.strip().splitlines()[-15:])


def _compile(wheel: Wheel, library: Path) -> None:
    unit = recipe.translation_unit(PACKAGE / "src")
    try:
        command = [*_command(wheel), "-o", str(library)]
        result = subprocess.run(
            command, input=unit, capture_output=True, text=True, errors="replace"
        )
    except (OSError, ValueError) as error:  # The latter is for unbalanced quotes in CXX.
        raise _NoCompilerError(error) from error
    if result.returncode != 0:
        raise Error(f"the plugin does not compile against it:\n{_tail(result.stderr)}")


def _run_python(what: str, arguments: list[str], **variables: str) -> None:
    """Runs in a subprocess, so that a crash becomes an error here."""
    try:
        result = subprocess.run(
            [sys.executable, *arguments],
            # Under a launcher, a trial must not wait for the build that runs it.
            env={**os.environ, "LOADCOMBINE_PADDLE": "", environment.HOSTS: "", **variables},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=TRIAL_SECONDS,
        )
    except subprocess.TimeoutExpired:
        raise Error(f"{what} hung") from None

    if result.returncode > 0:
        raise Error(f"{what} failed:\n{_tail(result.stderr)}")
    if result.returncode < 0:
        cause = signal.strsignal(-result.returncode)
        raise Error(f"{what} crashed ({cause}):\n{_tail(result.stderr)}")


def _run_trial(library: Path) -> None:
    for pir in ("0", "1"):
        _run_python(
            "a trial load with the plugin",
            ["-m", "loadcombine._adapters.paddle.trial", str(library)],
            FLAGS_enable_pir_api=pir,
            PYTHONPATH=os.pathsep.join(sys.path),
        )


def _make(wheel: Wheel, library: Path) -> None:
    """One process builds while others wait, and the library appears only when it is complete."""
    library.parent.mkdir(parents=True, exist_ok=True)
    with (library.parent / "lock").open("w") as lock, _platform.locked(lock):
        unfinished = library.with_suffix(f".{os.getpid()}.tmp")
        try:
            if library.exists():
                return
            _compile(wheel, unfinished)
            if wheel.version not in TESTED_VERSIONS:
                _run_trial(unfinished)
            unfinished.replace(library)
        finally:
            unfinished.unlink(missing_ok=True)


def _why_it_is_compiled(wheel: Wheel) -> str:
    if not _may_use_prebuilt():
        return "LOADCOMBINE_PADDLE_PREBUILT is 0"
    versions = recipe.versions_with_plugins(PREBUILT)
    if not versions:
        return "this build of loadcombine has no prebuilt plugins"
    return (
        f"it is prebuilt only for PyPI's paddlepaddle {', '.join(versions)}, and this is "
        f"{wheel.version} ({wheel.variant}, commit {wheel.commit[:10]})"
    )


def _may_use_prebuilt() -> bool:
    return os.environ.get("LOADCOMBINE_PADDLE_PREBUILT") != "0"


def build(wheel: Wheel) -> Path:
    """The plugin for this Paddle: prebuilt, from the cache, or else compiled now."""
    # Only an exact match will do. Another version's plugin may load, and then corrupt Paddle.
    prebuilt = PREBUILT / wheel.plugin_name
    if _may_use_prebuilt() and os.path.isfile(prebuilt):
        return prebuilt

    name = f"paddle-{wheel.version}-{_fingerprint(wheel)}"
    try:
        library = _cache_folder() / name / "libloadcombine_paddle.so"
        if not library.exists():
            _make(wheel, library)
    except _NoCompilerError as error:
        raise Error(
            "the Paddle plugin takes a C++ compiler (install g++, or set CXX), since "
            f"{_why_it_is_compiled(wheel)}: {error}"
        ) from None
    except OSError as error:
        raise Error(
            f"cannot store the Paddle plugin (LOADCOMBINE_CACHE says where): {error}"
        ) from error
    except Error as error:
        tested = " and ".join(TESTED_VERSIONS)
        message = f"cannot serve Paddle {wheel.version} ({tested} are tested); {error}"
        raise error_of("unsupported", message) from None
    return library


def check(wheel: Wheel, library: Path) -> None:
    """Raises Error unless a process can load this plugin and enable it."""
    script = Path(__file__).with_name("check.py")
    _run_python(
        f"loading the Paddle plugin {library} (remove it to build it again)",
        ["-S", str(script), str(library), *map(str, wheel.libraries)],
    )
