"""Real text, and seeded strings that mix it with what tokenizers get wrong."""

import functools
import random
import re
import sysconfig
from pathlib import Path

import pytest

from support.paths import ROOT, packaged

PROSE = ROOT / ".cache" / "prose"

SPACES = " \t\n\r\v\f\x85\xa0\u1680\u180e\u2000\u2003\u200a\u200b\u2028\u202f\u2060\u3000\ufeff▁"
CONTROLS = "\0\x01\x04\x06\x13\x1b\x1d\x7f\x92\x9f\xad\u200c\u200d\u200e\u202e\ufffd\ue000"
MARKS = "\u0300\u0301\u0308\u0323\u0327\u0334\u0344\u0345\u05b0\u093c\u0f73\u3099\ufe0f\U0001d165"
EMOJI = ["😀", "👍🏽", "👩‍👩‍👧", "🇩🇪", "❤️", "1️⃣", "🏳️‍🌈", "©\u200d™", "🫠", "🫩"]
TRICKY = [
    *[
        "[CLS]",
        "[SEP]",
        "[MASK]",
        "<s>",
        "</s>",
        "<mask>",
        "<unk>",
        "<|endoftext|>",
        "<extra_id_7>",
    ],
    *[
        "<|im_start|>",
        "<start_of_text>",
        "<END_OF_TEXT>",
        "'s",
        "'ll",
        "'RE",
        "'ſ",
        "n't",
        "''",
        "##",
    ],
    *[
        "İ",
        "ΟΔΟΣ",
        "ẞ",
        "ǅ",
        "ﬁ",
        "ｶﾞ",
        "Ａ１",
        "½",
        "㎒",
        "ﷺ",
        "한글",
        "\u1112\u1161\u11ab",
        "\uf900",
    ],
    *["&amp;", "&lt;b&gt;", "&amp;amp;", "&#233;", "&#x1F600", "&EACUTE;", "&notit;", "\x1b[1;31m"],
    *["“q”", "\r\n", "...", "-----", "0000", "12345", "٣٤", "a_b", "x" * 101, "aaaaaaaaaaaaaaa"],
]


@functools.cache
def fortunes(language):
    """Debian's, in en, de, ru or zh."""
    if not (PROSE / "complete").exists():
        pytest.skip("the prose has not been fetched; scripts/test does that")
    files = sorted((PROSE / language / "usr/share/games/fortunes").rglob("*"))
    texts = (
        file.read_text("utf-8", "ignore")
        for file in files
        if file.is_file() and not file.is_symlink() and file.suffix != ".dat"
    )
    return [saying.strip() for text in texts for saying in text.split("\n%\n") if saying.strip()]


@functools.cache
def translations():
    """Django's messages, in some ninety languages."""
    files = sorted(packaged("django", "django/conf/locale").glob("*/LC_MESSAGES/django.po"))
    texts = (file.read_text("utf-8").replace('"\n"', "") for file in files)
    return [line for text in texts for line in re.findall(r'^msgstr\S* "(.{12,300})"$', text, re.M)]


@functools.cache
def code():
    files = sorted(Path(sysconfig.get_path("stdlib")).glob("[a-f]*.py"))
    return [part for file in files for part in file.read_text("utf-8").split("\n\n") if part]


def _oddity(rng):
    kind = rng.choice([SPACES, SPACES, CONTROLS, MARKS, EMOJI, TRICKY, TRICKY, None])
    if kind is not None:
        return "".join(rng.choices(kind, k=rng.choice([1, 1, 2, 3])))
    point = rng.randrange(rng.choice([0x250, 0x3400, 0x10000, 0x20000, 0x110000]))
    return "?" if 0xD800 <= point <= 0xDFFF else chr(point)


@functools.cache
def strings(count):
    """A longer list starts with every shorter one. Half are left as they were written."""
    rng = random.Random(10)
    sources = [
        *map(fortunes, ["en", "de", "ru", "zh"]),
        translations(),
        translations(),
        code(),
        [""],
    ]
    made = []
    for _ in range(count):
        text = rng.choice(rng.choice(sources))[:300]
        for _ in range(rng.randrange(1, 12) if not text or rng.random() < 0.45 else 0):
            at = rng.choice([0, len(text), *(rng.randint(0, len(text)) for _ in range(6))])
            text = text[:at] + _oddity(rng) + text[at:]
        made.append(text)
    return ["", *made[1:]]
