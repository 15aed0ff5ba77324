"""`dfx query`: run Datalog over a program's facts."""

from __future__ import annotations

import argparse
import os
import sys
import textwrap
from collections.abc import Sequence
from typing import Any

from analyses.relations import RELATIONS, RULE_FILES
from analyses.relations._phase import check_preconditions
from dfx._errors import InputError, Location, suggest
from dfx._files import STANDARD_STREAM, display_name
from dfx.cli._datalog import add_evaluation_arguments, environment, format_profile, run_options
from dfx.cli._inputs import add_input_arguments, load_facts
from dfx.cli._progress import progress
from dfx.cli._registry import Registry
from dfx.cli._table import printable
from dfx.datalog._syntax.lexer import read_text
from dfx.query import PROGRAM_RELATIONS, Answers, Query, Relation

_FAILURES_SHOWN = 10


def configure(parser: argparse.ArgumentParser) -> None:
    add_input_arguments(parser, optional=True)
    parser.add_argument("rules", metavar="RULES.dl", nargs="?", help=f"a file, or one of {', '.join(RULE_FILES)}")
    parser.add_argument("-e", dest="text", metavar="TEXT", action="append", default=[], help="rules; may be repeated")
    parser.add_argument("--list", action="store_true", help="describe the ready-declared relations and rule files")
    parser.add_argument("--json", action="store_true", help="print an object with a list of rows for each relation")
    parser.add_argument("--export", metavar="DIR", help="write the outputs and what they read, for Souffle")
    parser.add_argument(
        "--fail-on", metavar="REL", action="append", default=[], help="exit with 1 if REL has a row; may be repeated"
    )
    add_evaluation_arguments(parser)
    parser.set_defaults(file=None)


def parse(parser: argparse.ArgumentParser, arguments: list[str]) -> argparse.Namespace:
    args = parser.parse_intermixed_args(arguments)
    if args.check and not (args.rules or args.text):  # no FILE is needed, so a lone name is that of the rules
        args.file, args.rules = None, args.file
    if not args.list:
        if args.file is None and not args.check:
            parser.error("name a FILE")
        if not (args.rules or args.text or args.json or args.export is not None or args.explain or args.fail_on):
            parser.error("give RULES.dl or -e TEXT; --list shows what rules can use")
        if args.file == args.rules == STANDARD_STREAM:
            parser.error("FILE and RULES.dl cannot both be standard input")
        if args.json and args.explain:
            parser.error("--explain prints text, so it cannot go with --json")
    return args


def run(args: argparse.Namespace) -> int:
    registry = Registry(args.plugin)
    path = None if args.list or not args.rules else _rule_path(args.rules)
    text, name = _rules(path, [] if args.list else args.text)
    added: list[Any] = [*registry.elements.values(), *registry.relations]
    # A plugin's relation hides ours of the same name, unless our own rules run.
    offered = (*added, *PROGRAM_RELATIONS, *RELATIONS) if path in RULE_FILES.values() else (*RELATIONS, *added)
    query = Query(text, (*offered, environment(args, registry.modules)), name)
    if args.list:
        print(_json_listing(query) if args.json else _listing(query))
        return 0
    for forbidden in args.fail_on:
        if forbidden not in query.columns:
            raise InputError(f"--fail-on: unknown relation `{forbidden}`{suggest(forbidden, list(query.columns))}")
    has_rules = bool(args.rules or args.text)
    if has_rules and not (query.outputs or query.counted or args.fail_on or args.explain):
        raise InputError("there is nothing to print; mark a relation with .output", Location(name))
    if args.check:
        return 0
    facts = load_facts(args, registry)
    checked = [] if has_rules else [query.offered[name] for name in args.fail_on]
    check_preconditions(
        facts.program, (*query.mentioned, *checked), is_gate=bool(args.fail_on) or path in RULE_FILES.values()
    )
    read = [each.name for each in (query.mentioned if has_rules else query.offered.values()) if each.can_be_listed]
    with progress("running the rules"):
        answers = query.run(facts, **run_options(args))
        undecided = ["undecided"] if args.fail_on and "undecided" in query.columns else []  # which fails any gate
        failures = {name: answers.printed(name) for name in (*args.fail_on, *undecided)}
        proofs = [str(answers.explain(fact)) for fact in args.explain]
        if args.export is not None:
            answers.export(args.export, dict.fromkeys([*read, *query.outputs]))
    if proofs:
        print("\n".join(printable(line) for proof in proofs for line in proof.split("\n")))
    elif args.json:
        print(_json(query, answers, [*query.outputs, *query.counted] if has_rules else args.fail_on or read))
    else:
        _print_rows(answers, query.outputs or args.fail_on, query.counted)
    sys.stdout.flush()
    if args.profile:
        print(format_profile(answers.profile), file=sys.stderr)
    for name, rows in failures.items():
        if rows:
            count = "1 row" if len(rows) == 1 else f"{len(rows)} rows"
            print(f"{facts.program.name}: error: {name} has {count}", file=sys.stderr)
        if query.outputs and name not in query.outputs:  # a log must show what failed the check
            sys.stderr.writelines(f"  {_line(row)}\n" for row in rows[:_FAILURES_SHOWN])
    return int(any(failures.values()))


def _rule_path(given: str) -> str:
    """The user's file, or else our rule file of that name."""
    if given == STANDARD_STREAM or (os.path.exists(given) and not os.path.isdir(given)):
        return given
    short = given.removesuffix(".dl").replace("_", "-")
    if short not in RULE_FILES and not os.path.exists(given):
        hint = "; rules on the command line go after -e" if ":-" in given else suggest(short, list(RULE_FILES))
        raise InputError(f"there is no such rule file{hint}", Location(given))
    return RULE_FILES.get(short, given)


def _rules(path: str | None, texts: list[str]) -> tuple[str, str]:
    """The text of the rules, and the name that errors cite."""
    if path is None:
        return "\n".join(texts), "<rules>"
    if not texts or path == STANDARD_STREAM:
        return "\n".join([read_text(path), *texts]), display_name(path)
    # Last, so that errors in the text of -e have their own line numbers.
    quoted = os.path.abspath(path).replace("\\", "\\\\").replace('"', '\\"')
    return "\n".join([*texts, f'.include "{quoted}"']), "<rules>"


def _print_rows(answers: Answers, outputs: Sequence[str], counted: Sequence[str]) -> None:
    """With several relations, each row starts with the name of its own."""
    for name in outputs:
        label = f"{name}\t" if len(outputs) + len(counted) > 1 else ""
        sys.stdout.writelines(f"{label}{_line(row)}\n" for row in answers.printed(name))
    for name in counted:
        print(f"{name}\t{answers._size(name)}")


def _line(row: Sequence[object]) -> str:
    return "\t".join([printable(str(cell)) for cell in row]) if row else "()"


def _json(query: Query, answers: Answers, names: Sequence[str]) -> str:
    import json

    parts = []
    for name in dict.fromkeys(names):
        keys = [column.name for column in query.columns[name]]
        rows = ",".join(f"\n    {json.dumps(dict(zip(keys, row, strict=True)))}" for row in answers.printed(name))
        parts.append(f"\n  {json.dumps(name)}: [{rows}" + ("\n  ]" if rows else "]"))
    return "{" + ",".join(parts) + "\n}"


def _listing(query: Query) -> str:
    entries = [(_signature(relation), relation.summary + _needs(relation)) for relation in query.offered.values()]
    entries += [(f"dfx query FILE {name}", _first_comment(path)) for name, path in RULE_FILES.items()]
    return "\n".join(
        "\n".join([title, *textwrap.wrap(printable(summary), 100, initial_indent="    ", subsequent_indent="    ")])
        for title, summary in entries
    )


def _json_listing(query: Query) -> str:
    import json

    entries = [
        {"name": each.name, "columns": each.columns, "summary": each.summary + _needs(each)}
        for each in query.offered.values()
    ]
    return json.dumps(entries, indent=2)


def _signature(relation: Relation) -> str:
    return f"{relation.name}({', '.join(f'{name}: {type}' for name, type in relation.columns.items())})"


def _needs(relation: Relation) -> str:
    ways = " or ".join(" and ".join(need) for need in relation.needs)
    return "" if relation.can_be_listed else f" On demand: the rest of the rule must bind {ways}."


def _first_comment(path: str) -> str:
    return read_text(path).partition("\n")[0].removeprefix("// ")
