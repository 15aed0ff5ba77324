"""`dfx opt`: run rewrites and write the result."""

from __future__ import annotations

import argparse
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING

from dfx._errors import DfxError, suggest
from dfx._files import replacing
from dfx.cli._inputs import add_input_arguments, allows_unregistered, facts_for
from dfx.cli._passes import ALIASES, Pass, parse_pass, parse_pipeline
from dfx.cli._registry import Registry
from dfx.cli._table import printable

if TYPE_CHECKING:
    from dfx.ir import Program

_REWRITES = """rewrites, run in the order given:
  --refine-usage[=favor-transients]   give every stream resource its lifetime
  --hoist-enzyme-regions              move inactive work out of Enzyme's AD regions
  --hoist-loop-allocations[=max-hoisted-bytes=N]
                                      move scratch buffers out of loops
  --simplify-wrappers                 drop unused and repeated inputs of XLA wrappers
  --fold-constants                    replace what constants and ranges prove by literals
  --annotate-affinities               say on which devices each op runs and each value lives
  --elide-timepoints                  remove implied waits, and move the host's to the device
  --drop-copies[=donate=0+2], --separate-reads, --reuse-buffers, --hoist-reads, --place-copies,
  --signal-after-results, --coalesce-copies, --pack-scratch[=alignment=N], --form-waves,
  --free-buffers, --order-overwrites
                                      the steps of dfx compile
  --NAME[=OPTIONS]                    a rewrite of a plugin
  --pass-pipeline=builtin.module(NAME{OPTIONS}, ...)
  --iree-stream-refine-usage          the same as --refine-usage"""


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "dfx opt [REWRITE...] FILE [-o OUT] [options]"
    parser.epilog, parser.formatter_class = _REWRITES, argparse.RawDescriptionHelpFormatter
    add_input_arguments(parser, optional=True)
    parser.add_argument("-o", "--output", default="-", metavar="OUT", help="replaced only on success")
    for flag, summary in (
        ("--remarks", "say what was done to each candidate, or what prevented it"),
        ("--validate", "run the public functions before and after each rewrite, and fail if they differ"),
        ("--split-input-file", "treat each `// -----` chunk as a file of its own"),
        ("--emit-bytecode", "write bytecode"),
        ("--mlir-print-op-generic", "write generic form"),
        ("--mlir-print-debuginfo", "write locations"),
        ("--mlir-timing", "report the time of each step"),
    ):
        parser.add_argument(flag, action="store_true", help=summary)


def parse(parser: argparse.ArgumentParser, arguments: list[str]) -> argparse.Namespace:
    """Flags that argparse does not know are rewrites, since plugins can add any. LLVM's `-flag` is `--flag`."""
    flags: list[str] = []
    rest: list[str] = []
    for position, argument in enumerate(arguments):
        if argument == "--":
            rest += arguments[position:]
            break
        spelled = "--" + argument.lstrip("-")
        is_long = argument.startswith("-") and not argument.startswith("-o") and len(argument) > 2
        if flags[-1:] == ["--pass-pipeline"]:
            flags[-1] += f"={argument}"
        elif is_long and spelled.partition("=")[0] not in parser._option_string_actions:
            flags.append(spelled)
        else:
            rest.append(spelled if is_long else argument)
    args = parser.parse_args(rest)
    if args.split_input_file and args.emit_bytecode:
        parser.error("one bytecode file cannot hold the chunks of --split-input-file")
    args.registry, args.passes = Registry(args.plugin), []
    for flag in flags:
        name, _, text = flag[2:].partition("=")
        try:
            if name == "pass-pipeline":
                args.passes += parse_pipeline(text, args.registry)
            elif name in (*ALIASES, *args.registry.rewrite_names()):
                args.passes.append(parse_pass(name, text, args.registry))
            else:
                known = [*parser._option_string_actions, *(f"--{name}" for name in args.registry.rewrite_names())]
                parser.error(f"unknown flag --{name}{suggest('--' + name, known)}")
        except ValueError as error:
            parser.error(str(error))
    for position, (rewrite, _) in enumerate(args.passes):
        if rewrite.needs and rewrite.needs not in [later.rewrite.name for later in args.passes[position + 1 :]]:
            parser.error(f"--{rewrite.name} alone gives a program that is unfit to run; add --{rewrite.needs} after it")
    return args


def run(args: argparse.Namespace) -> int:
    from dfx.ir import load, load_chunks

    unregistered = allows_unregistered(args, args.registry)
    style = {"generic": args.mlir_print_op_generic, "locations": args.mlir_print_debuginfo}
    if not args.split_input_file:
        program = _rewritten(partial(load, args.file, allow_unregistered=unregistered), args)
        with _timed("write", args):
            program.save(args.output, bytecode=args.emit_bytecode, **style)
        args.program = program  # so that it lives until the process ends, instead of being freed piece by piece
        return 0
    texts, failures = [], 0
    for chunk in load_chunks(args.file, allow_unregistered=unregistered):
        try:
            texts.append(_rewritten(chunk, args).text(**style))
        except DfxError as error:
            print(error, file=sys.stderr)
            texts.append("")
            failures += 1
    if not failures or args.output == "-":
        with replacing(args.output) as file:
            file.write("// -----\n".join(texts).encode(errors="surrogateescape"))
    return int(failures > 0)


def _rewritten(load: Callable[[], Program], args: argparse.Namespace) -> Program:
    with _timed("read", args):
        program = load()
    for group in _groups(args.passes):
        if args.validate:
            from dfx.validation import validate_rewrite

            name = " ".join(f"--{each.rewrite.name}" for each in group)
            tried = validate_rewrite(program, partial(_apply, group, args), dialects=args.registry.dialects, name=name)
            print(printable(f"dfx: {name} passed validation: {tried}"), file=sys.stderr)
        else:
            _apply(group, args, program)
    return program


def _groups(passes: Sequence[Pass]) -> Iterator[list[Pass]]:
    """Each rewrite alone, or with those that it is sound only together with."""
    group, needed = list[Pass](), set[str | None]()
    for each in passes:
        group.append(each)
        needed = (needed | {each.rewrite.needs}) - {each.rewrite.name, None}
        if not needed:
            yield group
            group = []


def _apply(passes: Sequence[Pass], args: argparse.Namespace, program: Program) -> None:
    for rewrite, options in passes:
        with _timed(rewrite.name, args):
            remarks = rewrite(program, facts_for(program, args, args.registry), **options)
        for remark in remarks if args.remarks else ():
            print(remark, file=sys.stderr)


@contextmanager
def _timed(step: str, args: argparse.Namespace) -> Iterator[None]:
    start = time.perf_counter()
    yield
    if args.mlir_timing:
        print(f"{time.perf_counter() - start:9.4f} s  {step}", file=sys.stderr)
