"""`dfx datalog`: run Datalog over fact files, as Soufflé does."""

from __future__ import annotations

import argparse

from dfx import datalog
from dfx._files import STANDARD_STREAM, replacing


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("rules", metavar="RULES.dl", help="the program, or - for standard input")
    parser.add_argument(
        "-D",
        "--output-dir",
        metavar="DIR",
        default=".",
        help="where .output writes NAME.csv, or - for standard output (default: .)",
    )
    add_evaluation_arguments(parser)
    parser.add_argument("--word-size", type=int, choices=(32, 64), default=32, help="bits in a number (default: 32)")


def add_evaluation_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-F", "--fact-dir", metavar="DIR", default=".", help="where .input reads NAME.facts (default: .)"
    )
    parser.add_argument(
        "--explain",
        metavar="FACT",
        action="append",
        default=[],
        help="print the proof tree of a row, such as 'path(1, 3)'; may be repeated",
    )
    parser.add_argument(
        "--max-tuples",
        metavar="N",
        type=_positive,
        default=datalog.MAX_TUPLES,
        help="stop if the rules derive more than N rows of one relation (default: %(default)s)",
    )


def run(args: argparse.Namespace) -> int:
    rules = datalog.load(args.rules, word_size=args.word_size)
    results = rules.run(fact_directory=args.fact_dir, max_tuples=args.max_tuples)
    results.write(args.output_dir)
    for fact in args.explain:
        proof = results.explain(fact)
        with replacing(STANDARD_STREAM) as output:
            output.write(f"{proof}\n".encode(errors="surrogateescape"))
    return 0


def _positive(text: str) -> int:
    if not text.isdecimal() or not int(text):
        raise argparse.ArgumentTypeError(f"expected a positive whole number, not {text!r}")
    return int(text)
