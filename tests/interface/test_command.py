"""Pins the command's subcommands, options, choices and JSON keys."""

import json
import re

import numpy as np
from support.paths import ROOT
from support.records import Tensor, dense_record

GOLDEN = ROOT / "tests/golden"


def keys_of(value, path=""):
    if isinstance(value, list):
        return set().union(*(keys_of(item, path + "[]") for item in value))
    if not isinstance(value, dict) or path in (".metadata", ".tokens[].feats"):
        return {path}
    return set().union(*(keys_of(item, f"{path}.{key}") for key, item in value.items()))


def test_the_command_interface(command, assert_pinned, tmp_path):
    def offers(*words):
        return command("__complete", *words, text=True).stdout.split()

    lines = offers("-")
    for name in offers(""):
        page = command(name, "--help", text=True).stdout
        operands = re.search(r"\[OPTIONS\] (.*)", page)[1]
        lines.append(f"{name} {operands}")
        for option in sorted(offers(name, "-")):
            lines.append(f"  {option} {'|'.join(offers(name, option, ''))}".rstrip())

    model, cast = GOLDEN / "indexed-v1.pdiparams", tmp_path / "cast"
    (tmp_path / "rules").write_text("transpose e.empty\nrename ** model.**\n")
    for name, dtype in ("tenth", np.float32), ("rounded", np.float16):
        (tmp_path / name).write_bytes(dense_record(Tensor.of(np.array([0.1], dtype))))
    for status, *arguments in [
        (0, "inspect", model),
        (0, "verify", model),
        (0, "load", model),
        (0, "convert", model, cast, "--rename", tmp_path / "rules"),
        (0, "convert", model, cast, "--dtype", "float8_e5m2"),
        (1, "diff", model, cast),
        (1, "diff", tmp_path / "tenth", tmp_path / "rounded"),
        (0, "tokenize", GOLDEN / "bpe-v1.pdiparams", "ab ab ab ab\tab", "--pairs", "--explain"),
        (0, "tokenize", GOLDEN / "bpe-v1.pdiparams", "ab " * 9, "--max-length", "4", "--pad"),
        (0, "tokenize", GOLDEN / "bpe-v1.pdiparams", "--decode", "7"),
        (0, "tokenize", GOLDEN / "bpe-v1.pdiparams", "--info"),
        (0, "tag", GOLDEN / "tagger-v1.pdiparams", "да нет"),
    ]:
        printed = json.loads(command(*arguments, "--json", status=status).stdout)
        options = [word for word in arguments[1:] if str(word).startswith("--")]
        lines.append(" ".join([arguments[0], *options, "--json"]))
        lines += (f"  {key}" for key in sorted(keys_of(printed)))
    assert_pinned("command.txt", lines)
