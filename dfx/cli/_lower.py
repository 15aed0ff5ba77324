"""`dfx lower`: take a model to the IR that usage analysis reads."""

from __future__ import annotations

import argparse

from dfx.cli._models import add_model_argument, parse, running_tools
from dfx.cli._progress import progress
from dfx.pipeline import lower

__all__ = ["configure", "parse", "run"]


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "dfx lower MODEL [-o OUT] [IREE-COMPILE FLAGS]"
    add_model_argument(parser)
    summary = "replaced only on success; bytecode if it ends in .mlirbc"
    parser.add_argument("-o", "--output", default="-", metavar="OUT", help=summary)
    parser.add_argument("--emit-bytecode", action="store_true", help="write bytecode, whatever the name")


def run(args: argparse.Namespace) -> int:
    flags = [*args.flags, "--emit-mlir-bytecode"] if args.emit_bytecode else args.flags
    with running_tools(args):
        lower(args.model, args.output, flags=flags, progress=progress)
    return 0
