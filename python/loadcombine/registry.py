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

TRUTHS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}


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
        return TRUTHS[value.lower()] if isinstance(default, bool) else type(default)(value)
    except (KeyError, ValueError):
        raise _refusal(f"{key} is {value!r}, and should be like {default!r}") from None


class Registered:
    """The base of a class that is built from settings.

    Attributes:
        KEYS: For each key, its default and a line about it.
        settings: Every key, with its default where none was given.
    """

    KEYS: ClassVar[Mapping[str, tuple[Any, str]]] = {}

    def __init__(self, settings: Mapping[str, Any] | None = None, folder: Path = "") -> None:
        """`folder` is where a relative path should be tried first."""
        given = {key: value for key, value in (settings or {}).items() if key != "NAME"}
        if unknown := given.keys() - self.KEYS.keys():
            name, known = type(self).__name__, ", ".join(self.KEYS)
            raise _refusal(f"{name} has no setting {min(unknown)!r}; it has {known}")
        self.folder = folder
        self.settings = {
            key: _like(default, key, given.get(key, default))
            for key, (default, _) in self.KEYS.items()
        }

    @classmethod
    def template(cls) -> str:
        """YAML that builds this class with its defaults."""
        keys = [(key, _as_setting(default), about) for key, (default, about) in cls.KEYS.items()]
        return _native.template_of(cls.__name__, keys)


Class = TypeVar("Class", bound=type[Registered])
_classes: dict[str, type[Registered]] = {}


def register(cls: Class) -> Class:
    """A decorator that lets `build` find a class by its name."""
    if not issubclass(cls, Registered):
        raise TypeError(f"{cls.__name__} must derive from loadcombine.registry.Registered")
    if _classes.setdefault(cls.__name__, cls) is not cls:
        raise ValueError(f"{cls.__name__} is registered already")
    return cls


def classes() -> dict[str, type[Registered]]:
    return dict(_classes)


def build(settings: Mapping[str, Any] | Path) -> Any:
    """From a mapping, a YAML file, or YAML text, which is a string with "NAME:" in it."""
    folder = ""
    if isinstance(settings, str) and "NAME:" in settings:
        settings = _native.parse_settings(settings)
    elif not isinstance(settings, Mapping):
        folder, settings = os.path.dirname(settings), _native.read_settings(settings)
    name = settings.get("NAME")
    if not isinstance(name, str) or name not in _classes:
        raise _refusal(f"NAME is {name!r}, and should be one of {', '.join(_classes)}")
    return _classes[name](settings, folder)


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
        return _native.build_tokenizer({**values, **overrides, "NAME": self._NAME}, self.folder)


class _BuiltInTokenizer(_BuiltIn, Tokenizer):
    def __init__(self, settings: Mapping[str, Any] | None = None, folder: Path = "") -> None:
        _BuiltIn.__init__(self, settings, folder)
        source = str(self.settings["PRETRAINED_PATH"])
        Tokenizer.__init__(self, with_download(source, "tokenizer", self._load)[0])
        self._report_warnings()


@register
class HuggingfaceTokenizer(_BuiltInTokenizer):
    """Any tokenizer, after cleaning, cut and padded to LENGTH."""


@register
class ClipTokenizer(_BuiltInTokenizer):
    """CLIP as transformers has it. It pads with the end token."""


@register
class OpenClipTokenizer(_BuiltInTokenizer):
    """CLIP as OpenCLIP has it. It always cleans and lowers, and pads with 0."""


@register
class PromptConditioner(_BuiltIn, Conditioner):
    """`loadcombine.Conditioner`, from settings."""

    def __init__(self, settings: Mapping[str, Any] | None = None, folder: Path = "") -> None:
        _BuiltIn.__init__(self, settings, folder)
        self._build(
            str(self.settings["PRETRAINED_PATH"]),
            lambda tables: self._load(PINYIN=tables) if tables else self._load(),
        )
