"""`dfx datalog`: run Datalog over fact files, as Soufflé does."""

from __future__ import annotations

import argparse
import os
import re
import sys
import time
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from types import ModuleType
from typing import Any

from dfx import datalog
from dfx._errors import InputError
from dfx._files import STANDARD_STREAM, replacing
from dfx._version import __version__
from dfx.cli._progress import progress
from dfx.cli._registry import load_plugins
from dfx.cli._sizes import parse_size
from dfx.cli._table import format_table

_DEFINITION = re.compile(r'(?:"(?:\\.|[^"\\])*"|\S)+')  # ends at a space outside quotes
_LIBRARY_SUFFIX = ".dylib" if sys.platform == "darwin" else ".so"
_MAX_JOBS = 256
_SECONDS_PER_UPDATE = 0.25

# Soufflé's flags that change no row. The second kind takes a value.
_IGNORED_SWITCHES = (
    "-c --compile -C --compile-many -v --verbose --no-preprocessor --emit-statistics --profile-frequency"
)
_IGNORED_OPTIONS = (
    "-m --magic-transform --magic-transform-exclude --inline-exclude -z --disable-transformers -a --auto-schedule "
    "-W --warn --wno"
)
_REFUSED = {
    "-o --dl-program -g --generate -G --generate-many -N --generate-namespace": "dfx generates no C++; run the rules",
    "-s --swig": "use dfx.datalog from Python",
    "-t --provenance": "--explain FACT prints a proof",
    "-r --debug-report --show --live-profile": "--profile shows the order and the cost of each rule",
    "--preprocessor": "dfx has a C preprocessor of its own",
}


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("rules", metavar="RULES.dl", help="the program, or - for standard input")
    summary = "where .output writes NAME.csv, or - for standard output (default: .)"
    parser.add_argument("-D", "--output-dir", metavar="DIR", default=".", help=summary)
    add_evaluation_arguments(parser)
    parser.add_argument("-p", dest="profile_file", metavar="FILE", help="write the profile to FILE")
    parser.add_argument("--plugin", action="append", default=[], metavar="FILE.py", help="add functors and lattices")
    parser.add_argument("--word-size", type=int, choices=(32, 64), default=32, help="bits in a number (default: 32)")
    parser.add_argument("-P", "--pragma", metavar="KEY[:VALUE]", action="append", default=[], help="set a pragma")
    parser.add_argument("--legacy", dest="pragma", action="append_const", const="legacy", help="the same as -P legacy")
    parser.add_argument("-w", "--no-warn", action="store_true", help="print no warnings")
    parser.add_argument("--version", action="version", version=f"dfx {__version__}")
    parser.add_argument("--parse-errors", dest="check", action="store_true", help=argparse.SUPPRESS)
    parser.add_argument(*_IGNORED_SWITCHES.split(), action="store_true", help=argparse.SUPPRESS)
    parser.add_argument(*_IGNORED_OPTIONS.split(), help=argparse.SUPPRESS)
    for flags, advice in _REFUSED.items():
        parser.add_argument(*flags.split(), action=_Refusal, nargs="?", const=advice, help=argparse.SUPPRESS)
    parser.epilog = "Souffle's flags that only tune it, such as -c and -m, are accepted and ignored."


class _Refusal(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, args: Any, value: Any, flag: str | None = None) -> None:
        parser.error(f"Souffle's {flag} is not supported; {self.const}")


def parse(parser: argparse.ArgumentParser, arguments: list[str]) -> argparse.Namespace:
    """`--profile` takes no value, so that the rules can follow it. Soufflé's `--profile=FILE` is `-p FILE`."""
    return parser.parse_intermixed_args([re.sub("^--profile=", "-p=", argument) for argument in arguments])


def add_evaluation_arguments(parser: argparse.ArgumentParser) -> None:
    def repeatable(*flags: str, metavar: str, summary: str) -> None:
        parser.add_argument(*flags, metavar=metavar, action="append", default=[], help=f"{summary}; may be repeated")

    summary = "where .input reads NAME.facts (default: .)"
    parser.add_argument("-F", "--fact-dir", metavar="DIR", default=".", help=summary)
    repeatable("-I", "--include-dir", metavar="DIR", summary="where to look for included files")
    repeatable("-M", "--macro", metavar="'NAME[=TEXT] ...'", summary="define macros for the preprocessor")
    repeatable("-l", "--libraries", metavar="LIBRARY", summary=f"take functors in C from libLIBRARY{_LIBRARY_SUFFIX}")
    repeatable("-L", "--library-dir", metavar="DIR", summary="where to look for those libraries (default: .)")
    repeatable("--explain", metavar="FACT", summary="print the proof tree of a row, such as 'path(1, 3)'")
    parser.add_argument("--check", action="store_true", help="only check the rules: read no facts, and write nothing")
    summary = "use N threads, or with `auto`, one for each core (default: 1)"
    parser.add_argument("-j", "--jobs", metavar="N", type=_jobs, default=1, help=summary)
    summary = "print the time, rounds, rows and join order of each rule on standard error"
    parser.add_argument("--profile", action="store_true", help=summary)
    summary = "stop if the relations need more than SIZE, such as 8GiB (default: half of the machine's memory)"
    parser.add_argument("--max-memory", metavar="SIZE", type=parse_size, help=summary)
    summary = "stop if the rules derive more than N rows of one relation"
    parser.add_argument("--max-tuples", metavar="N", type=_positive, help=summary)
    summary = "stop a recursion that may never end after N steps (default: %(default)s)"
    parser.add_argument("--max-work", metavar="N", type=_positive, default=datalog.MAX_WORK, help=summary)


def run_options(args: argparse.Namespace) -> dict[str, Any]:
    """The keyword arguments of a run."""
    names = ("max_tuples", "max_memory", "max_work", "jobs", "profile")
    return {"fact_directory": args.fact_dir} | {name: getattr(args, name) for name in names}


def environment(
    args: argparse.Namespace, plugins: Iterable[ModuleType], pragmas: Iterable[str] = ()
) -> datalog.Environment:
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
    return datalog.Environment(
        functors=functors,
        lattices=lattices,
        macros={name: text if equals else "1" for name, equals, text in definitions},
        include_directories=args.include_dir,
        libraries=[] if args.check else _libraries(args.libraries, args.library_dir or ["."]),
        pragmas={key: value for key, _, value in (pragma.partition(":") for pragma in pragmas)},
    )


def _libraries(names: Sequence[str], directories: Sequence[str]) -> list[str]:
    """The paths for `-l`. As in Soufflé, the default is `functors`, and the system's folders come last."""
    paths = []
    for name in filter(None, names or ["functors"]):
        file = f"lib{name}{_LIBRARY_SUFFIX}"
        candidates = [name] if os.sep in name else [os.path.join(directory, file) for directory in directories]
        if found := next(filter(os.path.isfile, candidates), None):
            paths.append(os.path.abspath(found))
        elif os.sep in name:
            raise InputError(f"-l: there is no file {name}")
        elif names:
            paths.append(file)
    return paths


def run(args: argparse.Namespace) -> int:
    if args.no_warn:
        warnings.simplefilter("ignore")
    rules = environment(args, load_plugins(args.plugin), args.pragma).load(args.rules, word_size=args.word_size)
    if args.check:
        return 0
    with _progress_line() as show:
        options = run_options(args)
        options["profile"] = bool(args.profile or args.profile_file)
        results = rules.run(**options, progress=show)
    profile = format_profile(results.profile)
    results.write(args.output_dir)
    for fact in args.explain:
        _write(STANDARD_STREAM, str(results.explain(fact)))
    if args.profile_file:
        _write(args.profile_file, profile)
    if args.profile:
        print(profile, file=sys.stderr)
    return 0


def format_profile(rules: Sequence[datalog.RuleProfile]) -> str:
    return format_table(
        [
            {
                "seconds": f"{rule.seconds:.3f}",
                "rounds": f"{rule.rounds:,}",
                "rows": f"{rule.rows:,}",
                "rule": str(rule.location),
                "order": f"{rule.relation} :- {', '.join(rule.order) or 'true'}",
            }
            for rule in rules
        ]
    )


@contextmanager
def _progress_line() -> Iterator[Callable[[str], None]]:
    """Gives a function that puts its text on the terminal, a few times a second, until the block ends."""
    start, is_open = time.monotonic(), True
    due = start + _SECONDS_PER_UPDATE

    def show(text: str) -> None:
        nonlocal due
        if is_open and (now := time.monotonic()) >= due:
            due = now + _SECONDS_PER_UPDATE
            line.close()
            line.enter_context(progress(f"{now - start:.0f} s, {text}"))

    with ExitStack() as line:
        yield show
    is_open = False  # a proof may compute more, between lines of output


def _write(path: str, text: str) -> None:
    with replacing(path) as output:
        output.write(f"{text}\n".encode(errors="surrogateescape"))


def _positive(text: str) -> int:
    if not text.isdecimal() or not int(text):
        raise argparse.ArgumentTypeError(f"expected a positive whole number, not {text!r}")
    return int(text)


def _jobs(text: str) -> int:
    if text not in ("auto", "0"):
        return min(_positive(text), _MAX_JOBS)
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
