import argparse
import tempfile
from pathlib import Path

from text import tagging, tokenizing


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/bench-text")
    parser.add_argument("--rounds", type=int, default=5, help="figures are medians of so many")
    parser.add_argument("--only", choices=["tokenizers", "taggers"])
    for option in ("--prose", "--peer-python"):
        parser.add_argument(option, required=True, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        prose = Path(arguments.prose)
        if arguments.only != "taggers":
            tokenizing.run(prose, Path(scratch), arguments.peer_python, arguments.rounds)
            print()
        if arguments.only != "tokenizers":
            tagging.run(prose, Path(scratch), arguments.rounds)


if __name__ == "__main__":
    main()
