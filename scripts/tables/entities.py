"""Prints text/tokenizer/steps/entity_table.inc."""

import html.entities
import textwrap


def main() -> None:
    print("// Made by scripts/make-tables, from the HTML standard's named character references.")
    entries = (
        name + "=" + ",".join(f"{ord(c):x}" for c in text)
        for name, text in html.entities.html5.items()
    )
    for line in textwrap.wrap(" ".join(entries), 96):
        print(f'"{line} "')


if __name__ == "__main__":
    main()
