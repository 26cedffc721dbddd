"""Builds tokenizers by class name from YAML settings.

>>> tokenizer = build({"NAME": "HuggingfaceTokenizer", "PRETRAINED_PATH": "bert-base-cased"})
>>> tokenizer(["a photo of a cat"]).ids.shape
(1, 77)
"""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any, ClassVar, TypeVar

from loadcombine import _native
from loadcombine._conditioner import Conditioner
from loadcombine._errors import from_status
from loadcombine._hub import with_download
from loadcombine._options import Limits, limits_of
from loadcombine._sources import Path
from loadcombine._tokenizer import Tokenizer

__all__ = [
    "ClipTokenizer",
    "HuggingfaceTokenizer",
    "OpenClipTokenizer",
    "PromptConditioner",
    "Registered",
    "build",
    "classes",
    "register",
]

_TRUTHS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}


def _refusal(message: str) -> Exception:
    return from_status("INVALID_ARGUMENT", message, False)


def _as_setting(value: object) -> str | list[str] | None:
    if isinstance(value, list | tuple):
        return [str(item) for item in value]
    return None if value is None else str(value).lower() if isinstance(value, bool) else str(value)


def _like(default: object, key: str, value: object) -> object:
    """YAML's scalars arrive as they were written, and take the type of their default."""
    if not isinstance(value, str) or not isinstance(default, int | float):
        return value
    try:
        return _TRUTHS[value.lower()] if isinstance(default, bool) else type(default)(value)
    except (KeyError, ValueError):
        raise _refusal(f"{key} is {value!r}, and should be like {default!r}") from None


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
            raise _refusal(f"{name} has no setting {min(unknown)!r}; it has {known}")
        self.folder, self.limits = folder, limits
        self.settings = {
            key: _like(default, key, given.get(key, default))
            for key, (default, _) in self.KEYS.items()
        }

    @classmethod
    def template(cls) -> str:
        """YAML that builds this class with its defaults."""
        keys = [(key, _as_setting(default), about) for key, (default, about) in cls.KEYS.items()]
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
        raise _refusal(f"NAME is {name!r}, and should be one of {', '.join(_classes)}")
    return _classes[name](settings, folder=folder, limits=limits)


class _BuiltIn(Registered):
    """Has the keys of the native class of its name, and is built by that."""

    _NAME: ClassVar[str]

    def __init_subclass__(cls) -> None:
        if cls.__module__ == __name__ and not cls.__name__.startswith("_"):
            cls._NAME = cls.__name__
            cls.KEYS = {
                key: (usual, about) for key, usual, about in _native.keys_of_class(cls._NAME)
            }

    def _load(self, **overrides: str) -> _native._Built:
        values = {
            key: _as_setting(self.settings[key]) for key, _, _ in _native.keys_of_class(self._NAME)
        }
        values |= {**overrides, "NAME": self._NAME}
        return _native.build_tokenizer(values, self.folder, limits_of(self.limits))


class _BuiltInTokenizer(_BuiltIn, Tokenizer):
    def __init__(
        self,
        settings: Mapping[str, Any] | None = None,
        *,
        folder: Path = "",
        limits: Limits | None = None,
    ) -> None:
        _BuiltIn.__init__(self, settings, folder=folder, limits=limits)
        source = str(self.settings["PRETRAINED_PATH"])
        # Settings name models as transformers does, and the default has no owner.
        native, *_ = with_download(source, "tokenizer", self._load, needs_owner=False)
        Tokenizer.__init__(self, native)
        self._report_warnings()


@register
class HuggingfaceTokenizer(_BuiltInTokenizer):
    """Any `loadcombine.Tokenizer`, after cleaning, cut and padded to LENGTH."""


@register
class ClipTokenizer(_BuiltInTokenizer):
    """A `loadcombine.Tokenizer` for CLIP as transformers has it. It pads with the end token."""


@register
class OpenClipTokenizer(_BuiltInTokenizer):
    """A `loadcombine.Tokenizer` for CLIP as OpenCLIP has it. It cleans, lowers and pads with 0."""


@register
class PromptConditioner(_BuiltIn, Conditioner):
    """`loadcombine.Conditioner`, from settings."""

    def __init__(
        self,
        settings: Mapping[str, Any] | None = None,
        *,
        folder: Path = "",
        limits: Limits | None = None,
    ) -> None:
        _BuiltIn.__init__(self, settings, folder=folder, limits=limits)
        self._build(
            str(self.settings["PRETRAINED_PATH"]),
            lambda tables: self._load(PINYIN=tables) if tables else self._load(),
        )
