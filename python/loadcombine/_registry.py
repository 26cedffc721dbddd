"""The table of classes that are built from settings. registry.py adds the built-in ones."""

import os
from collections.abc import Mapping
from typing import Any, ClassVar, TypeVar

from loadcombine import _native
from loadcombine._errors import error_of
from loadcombine._options import Limits, limits_of
from loadcombine._sources import Path

_BOOLEANS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}


def _bad_setting(message: str) -> Exception:
    return error_of("other", message, "INVALID_ARGUMENT")


def as_setting(value: object) -> str | list[str] | None:
    if isinstance(value, list | tuple):
        return [str(item) for item in value]
    return None if value is None else str(value).lower() if isinstance(value, bool) else str(value)


def _coerce(default: object, key: str, value: object) -> object:
    """YAML's scalars arrive as they were written, and take the type of their default."""
    if not isinstance(value, str) or not isinstance(default, int | float):
        return value
    try:
        return _BOOLEANS[value.lower()] if isinstance(default, bool) else type(default)(value)
    except (KeyError, ValueError):
        raise _bad_setting(f"{key} is {value!r}, and should be like {default!r}") from None


class Registered:
    """The base of a class that is built from settings.

    A subclass that has its own `__init__` must take these arguments, and pass them on.

    Attributes:
        KEYS: For each key, its default and a line about it.
        settings: Every key, with its default where none was given.
        folder: Where a relative path should be tried first.
        limits: What the files that it reads may ask for, as for `loadcombine.load`.
    """

    KEYS: ClassVar[Mapping[str, tuple[Any, str]]] = {}
    settings: dict[str, Any]
    folder: Path
    limits: Limits | None

    def __init__(
        self,
        settings: Mapping[str, Any] | None = None,
        *,
        folder: Path = "",
        limits: Limits | None = None,
    ) -> None:
        """Raises loadcombine.Error for an unknown key, or a scalar unlike its default."""
        given = {key: value for key, value in (settings or {}).items() if key != "NAME"}
        if unknown := given.keys() - self.KEYS.keys():
            name, known = type(self).__name__, ", ".join(self.KEYS)
            raise _bad_setting(f"{name} has no setting {min(unknown)!r}; it has {known}")
        self.folder, self.limits = folder, limits
        self.settings = {
            key: _coerce(default, key, given.get(key, default))
            for key, (default, _) in self.KEYS.items()
        }

    @classmethod
    def template(cls) -> str:
        """YAML that builds this class with its defaults."""
        keys = [(key, as_setting(default), about) for key, (default, about) in cls.KEYS.items()]
        return _native.template_of(cls.__name__, keys)


_Class = TypeVar("_Class", bound=type[Registered])
_classes: dict[str, type[Registered]] = {}


def register(cls: _Class) -> _Class:
    """A decorator that lets `build` find a class by its name, for the rest of the process.

    Raises:
        TypeError: It does not derive from `Registered`.
        ValueError: Another class has the name.
    """
    if not issubclass(cls, Registered):
        raise TypeError(f"{cls.__name__} must derive from loadcombine.registry.Registered")
    if _classes.setdefault(cls.__name__, cls) is not cls:
        raise ValueError(f"{cls.__name__} is registered already")
    return cls


def classes() -> dict[str, type[Registered]]:
    """A copy of what is registered, by name."""
    return dict(_classes)


def build(settings: Mapping[str, Any] | Path, *, limits: Limits | None = None) -> Any:
    """A new instance of the class that the key NAME gives. Any thread may call this.

    Args:
        settings: A mapping, a YAML file, or YAML text, which is a string with "NAME:" in it.
        limits: As for `loadcombine.load`.

    Raises:
        loadcombine.Error: The settings are wrong, or a file that they name cannot be read.
    """
    folder = ""
    if isinstance(settings, str) and "NAME:" in settings:
        settings = _native.parse_settings(settings)
    elif not isinstance(settings, Mapping):
        folder = os.path.dirname(settings)
        settings = _native.read_settings(settings, limits_of(limits))
    name = settings.get("NAME")
    if not isinstance(name, str) or name not in _classes:
        raise _bad_setting(f"NAME is {name!r}, and should be one of {', '.join(_classes)}")
    return _classes[name](settings, folder=folder, limits=limits)
