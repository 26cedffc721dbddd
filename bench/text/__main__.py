import argparse
import tempfile
from pathlib import Path

from text import tokenizing


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/bench-text")
    parser.add_argument("--rounds", type=int, default=5, help="figures are medians of so many")
    for option in ("--prose", "--peer-python"):
        parser.add_argument(option, required=True, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        prose = Path(arguments.prose)
        tokenizing.run(prose, Path(scratch), arguments.peer_python, arguments.rounds)


if __name__ == "__main__":
    main()
