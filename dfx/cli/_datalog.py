"""`dfx datalog`: run Datalog over fact files, as Soufflé does."""

from __future__ import annotations

import argparse
import re
from collections.abc import Iterable
from types import ModuleType

from dfx import datalog
from dfx._files import STANDARD_STREAM, replacing
from dfx.cli._registry import load_plugins

_DEFINITION = re.compile(r'(?:"(?:\\.|[^"\\])*"|\S)+')  # ends at a space outside quotes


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
    parser.add_argument("--plugin", action="append", default=[], metavar="FILE.py", help="add functors and lattices")
    parser.add_argument("--word-size", type=int, choices=(32, 64), default=32, help="bits in a number (default: 32)")


def add_evaluation_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-F", "--fact-dir", metavar="DIR", default=".", help="where .input reads NAME.facts (default: .)"
    )
    parser.add_argument(
        "-I",
        "--include-dir",
        metavar="DIR",
        action="append",
        default=[],
        help="where to look for included files; may be repeated",
    )
    parser.add_argument(
        "-M",
        "--macro",
        metavar="'NAME[=TEXT] ...'",
        action="append",
        default=[],
        help="define macros for the preprocessor; may be repeated",
    )
    parser.add_argument("--check", action="store_true", help="only check the rules: read no facts, and write nothing")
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


def environment(args: argparse.Namespace, plugins: Iterable[ModuleType]) -> datalog.Environment:
    """A plugin's public lattices can be columns, and its other public callables can be functors."""
    functors, lattices = {}, {}
    for plugin in plugins:
        from dfx.solver import Lattice

        for name, item in vars(plugin).items():
            if name.startswith("_"):
                continue
            if isinstance(item, Lattice) or (isinstance(item, type) and issubclass(item, Lattice)):
                lattices[name] = item
            elif callable(item):
                functors[name] = item
    definitions = (word.partition("=") for words in args.macro for word in _DEFINITION.findall(words))
    macros = {name: text if equals else "1" for name, equals, text in definitions}
    return datalog.Environment(
        functors=functors, lattices=lattices, macros=macros, include_directories=args.include_dir
    )


def run(args: argparse.Namespace) -> int:
    rules = environment(args, load_plugins(args.plugin)).load(args.rules, word_size=args.word_size)
    if args.check:
        return 0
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
