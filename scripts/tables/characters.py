"""Prints text/character_table.inc.

The `tokenizers` library takes its character classes from several versions of Unicode, from 8 on.
To give its ids for every character, whatever this machine has, each class is measured from it.
"""

import sys
import textwrap
import unicodedata
from collections.abc import Callable, Iterable

import regex
import tokenizers
from tokenizers import normalizers, pre_tokenizers

Test = Callable[[str], object]

NFD, NFKD = normalizers.NFD().normalize_str, normalizers.NFKD().normalize_str
LOWER = normalizers.Lowercase().normalize_str


def matches(pattern: str) -> Test:
    """Tests a character against the latest Unicode that `regex` knows."""
    compiled = regex.compile(pattern)
    return lambda c: compiled.match(c)


def removed_by(normalizer: normalizers.Normalizer) -> Test:
    return lambda c: not normalizer.normalize_str(c)


def in_class(pattern: str) -> Test:
    return removed_by(normalizers.Replace(tokenizers.Regex(pattern), ""))


def isolated_by(splitter: pre_tokenizers.PreTokenizer) -> Test:
    return lambda c: len(splitter.pre_tokenize_str(f"a{c}a")) == 3


def bert(step: str) -> normalizers.Normalizer:
    steps = ("clean_text", "handle_chinese_chars", "strip_accents", "lowercase")
    return normalizers.BertNormalizer(**{each: each == step for each in steps})


def properties() -> list[Test]:
    """In the order of the bits in text/characters.h."""
    words, spacer = pre_tokenizers.Whitespace(), bert("handle_chinese_chars")
    decomposes, has_class = matches(r"\p{NFKD_QC=N}"), matches(r"\P{ccc=0}")

    is_assigned = matches(r"\P{Cn}")
    if unicodedata.unidata_version != "14.0.0":
        sys.exit("this needs Python 3.11, for the characters of Unicode 14")

    def is_late(c: str) -> object:
        if decomposes(c):
            return NFKD(c) == c
        return has_class(c) and NFD(around := f"\u0345{c}\u0334") == around

    return [
        in_class(r"\s"),
        in_class(r"\p{L}"),
        in_class(r"\p{N}"),
        isolated_by(pre_tokenizers.Digits()),
        lambda c: len(words.pre_tokenize_str(f"a{c}a")) == 1,
        removed_by(bert("clean_text")),
        isolated_by(pre_tokenizers.Punctuation()),
        lambda c: len(spacer.normalize_str(c)) == 3,
        removed_by(bert("strip_accents")),
        removed_by(normalizers.StripAccents()),
        lambda c: LOWER(c) != c,
        matches(r"\p{NFD_QC=N}"),
        decomposes,
        matches(r"\p{NFC_QC=N}"),
        matches(r"\p{NFKC_QC=N}"),
        has_class,
        matches(r"\p{NFC_QC=M}"),
        is_late,
        matches(r"\p{Cased}"),
        matches(r"\p{Case_Ignorable}"),
        matches(r"\p{Lowercase}"),
        matches(r"\p{Uppercase}"),
        matches(r"\p{Nd}"),
        matches(r"\p{L}"),
        lambda c: unicodedata.category(c) == "Cn" and is_assigned(c),
        matches(r"\p{N}"),
    ]


def print_array(kind: str, name: str, rows: Iterable[tuple[int, ...]]) -> None:
    cells = ("{" + ",".join(f"{number:#x}" for number in row) + "}," for row in rows)
    print(f"constexpr {kind} {name}[] = {{", *textwrap.wrap(" ".join(cells), 100), "};", sep="\n")


def main() -> None:
    tests = properties()
    spans: list[tuple[int, int]] = []
    lower: list[tuple[int, int]] = []
    for point in range(sys.maxunicode + 1):
        if 0xD800 <= point <= 0xDFFF:
            continue
        c = chr(point)
        bits = sum(1 << bit for bit, test in enumerate(tests) if test(c))
        if not spans or spans[-1][1] != bits:
            spans.append((point, bits))
        if LOWER(c) != c:
            lower.append((point, ord(LOWER(c)[0])))
    print(f"// Made by scripts/make-tables, from tokenizers {tokenizers.__version__} and Unicode.")
    print_array("PropertySpan", "kPropertySpans", spans)
    print_array("CasePair", "kCasePairs", lower)


if __name__ == "__main__":
    main()
