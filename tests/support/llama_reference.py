"""The conditioner by transformers 4.44.2 and pypinyin. Runs in its own environment, on JSON."""

import json
import re
import sys

from pypinyin import Style, lazy_pinyin
from transformers import LlamaTokenizer


def spelt(run):
    syllables = lazy_pinyin(run[0], style=Style.TONE3, neutral_tone_with_five=True)
    for i in range(len(syllables) - 1):
        if syllables[i].endswith("3") and syllables[i + 1].endswith("3"):
            syllables[i] = syllables[i][:-1] + "2"
    words = (s[0] if "\u4e00" <= s[0] <= "\u9fa5" else f"<{s}>" for s in syllables)
    return f" {' '.join(words)} "


def main():
    job = json.load(sys.stdin)
    texts = [re.sub("[\u4e00-\u9fa5]+", spelt, text) for text in job["texts"]]
    result = {}
    for legacy in (True, False):
        tokenizer = LlamaTokenizer(job["model"], legacy=legacy)
        tokenizer.add_tokens(job["added"], special_tokens=True)
        result[legacy] = {"size": len(tokenizer), "ids": tokenizer(texts)["input_ids"]}
    json.dump(result, sys.stdout)


if __name__ == "__main__":
    main()
