"""`dfx compile`: compile a model with dfx's copies and memory plan in place of IREE's."""

from __future__ import annotations

import argparse
import sys

from dfx.cli._models import (
    add_donate_argument,
    add_model_argument,
    add_plugin_argument,
    add_shape_argument,
    parse,
    running_tools,
)
from dfx.cli._progress import progress
from dfx.cli._registry import Registry
from dfx.cli._sizes import parse_size
from dfx.cli._table import printable

__all__ = ["configure", "parse", "run"]


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "dfx compile MODEL -o OUT.vmfb [options] [IREE-COMPILE FLAGS]"
    add_model_argument(parser)
    parser.add_argument("-o", "--output", required=True, metavar="OUT", help="replaced only on success")
    add_shape_argument(parser)
    add_donate_argument(parser)
    summary = "compute in chunks, so that no call needs more than SIZE, such as 64MiB; or else exit with 1"
    parser.add_argument("--max-peak", type=parse_size, metavar="SIZE", help=summary)
    parser.add_argument("--no-plan-memory", action="store_true", help="do only what correctness needs")
    parser.add_argument("--remarks", action="store_true", help="say what each step did or left alone, and why")
    parser.add_argument("--validate", action="store_true", help="run it against a build that copies for every write")
    add_plugin_argument(parser)


def run(args: argparse.Namespace) -> int:
    from dfx.device._compile import compile
    from dfx.device._models import Named

    if any(flag.startswith("--budget-peak") for flag in args.flags):
        args.parser.error("--budget-peak describes a module; to compile to a budget, pass --max-peak")
    remarks: list[str] = []
    try:
        with running_tools(args):
            tried = compile(
                Named(args.model),
                args.output,
                flags=args.flags,
                donate=args.donate,
                shapes=dict(args.shape),
                plan_memory=not args.no_plan_memory,
                max_peak=args.max_peak,
                validate=args.validate,
                dialects=Registry(args.plugin).dialects,
                on_remark=remarks.append if args.remarks else None,
                progress=progress,
            )
    finally:
        for remark in remarks:
            print(printable(remark), file=sys.stderr)
    if tried:
        print(printable(f"dfx: the module passed validation: {tried}"), file=sys.stderr)
    return 0
