"""Builds tokenizers by class name from YAML settings.

>>> tokenizer = build({"NAME": "HuggingfaceTokenizer", "PRETRAINED_PATH": "bert-base-cased"})
>>> tokenizer(["a photo of a cat"]).ids.shape
(1, 77)
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, ClassVar

from loadcombine import _native
from loadcombine._conditioner import Conditioner
from loadcombine._hub import with_download
from loadcombine._options import Limits, limits_of
from loadcombine._registry import Registered, as_setting, build, classes, register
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

Registered.__module__ = __name__  # So that tracebacks and pickles name no private module.


class _BuiltIn(Registered):
    """Takes its keys from the native class of the same name, which also builds it."""

    _NAME: ClassVar[str]

    def __init_subclass__(cls) -> None:
        if cls.__module__ == __name__ and not cls.__name__.startswith("_"):
            cls._NAME = cls.__name__
            cls.KEYS = {
                key: (default, about) for key, default, about in _native.keys_of_class(cls._NAME)
            }

    def _load(self, **overrides: str) -> _native._Built:
        values = {
            key: as_setting(self.settings[key]) for key, _, _ in _native.keys_of_class(self._NAME)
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
    """Any `loadcombine.Tokenizer`, after cleaning, truncated and padded to LENGTH."""


@register
class ClipTokenizer(_BuiltInTokenizer):
    """A `loadcombine.Tokenizer` for CLIP as transformers has it. It pads with the end token."""


@register
class OpenClipTokenizer(_BuiltInTokenizer):
    """A `loadcombine.Tokenizer` for CLIP as in OpenCLIP. It cleans, lowercases and pads with 0."""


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
