"""`dfx compile`: compile a model with dfx's refinement in place of IREE's."""

from __future__ import annotations

import argparse
import sys
from typing import TYPE_CHECKING

from dfx.cli._models import add_model_argument, parse, running_tools
from dfx.cli._progress import progress
from dfx.cli._registry import Registry
from dfx.cli._table import printable
from dfx.pipeline import compile_model

if TYPE_CHECKING:
    from dfx.ir import Program

__all__ = ["configure", "parse", "run"]


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "dfx compile MODEL -o OUT.vmfb [options] [IREE-COMPILE FLAGS]"
    add_model_argument(parser)
    parser.add_argument("-o", "--output", required=True, metavar="OUT", help="replaced only on success")
    parser.add_argument("--favor-transients", action="store_true", help="copy rather than make more buffers external")
    parser.add_argument("--remarks", action="store_true", help="say where the refinement put a transfer")
    parser.add_argument("--plugin", action="append", default=[], metavar="FILE.py", help="add dialect tables")


def run(args: argparse.Namespace) -> int:
    registry = Registry(args.plugin)
    remarks: list[str] = []

    def refine(program: Program) -> None:
        from dfx import Facts
        from rewrites import refine_usage

        facts = Facts(program, dialects=registry.dialects)
        made = refine_usage(program, facts, favor_transients=args.favor_transients)
        remarks.extend(map(str, made) if args.remarks else ())

    try:
        with running_tools(args):
            compile_model(args.model, args.output, refine, flags=args.flags, progress=progress)
    finally:
        for remark in remarks:
            print(printable(remark), file=sys.stderr)
    return 0
