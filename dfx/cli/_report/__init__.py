"""`dfx report`: write one self-contained page for exploring a program's facts.

The page is a viewer, the HTML, CSS and JavaScript files of this folder, and one JSON document that it draws.
"""

from __future__ import annotations

import argparse
import os

from dfx._errors import Location, OutputError
from dfx._files import STANDARD_STREAM, replacing
from dfx.cli._inputs import add_input_arguments
from dfx.cli._models import add_memory_arguments, parse, running_tools
from dfx.cli._registry import Registry

__all__ = ["configure", "parse", "run"]


def configure(parser: argparse.ArgumentParser) -> None:
    add_input_arguments(parser, summary="MLIR text or bytecode, or a model as `dfx memory` takes it")
    parser.add_argument("-o", dest="output", required=True, metavar="OUT.html", help="- is standard output")
    parser.add_argument("--analysis", action="append", default=[], metavar="NAME", help="also show this analysis")
    parser.add_argument("--no-timeline", action="store_true", help="leave out the timeline of stream IR")
    add_memory_arguments(parser)
    parser.epilog = "Other flags are iree-compile's, for the timeline."


def run(args: argparse.Namespace) -> int:
    from dfx.cli._report._contents import contents, render

    paths = args.file, args.output
    if STANDARD_STREAM not in paths and all(map(os.path.isfile, paths)) and os.path.samefile(*paths):
        raise OutputError("the page would replace the program", Location(args.output))
    registry = Registry(args.plugin)
    with running_tools(args):
        page = render(contents(args, registry))
    with replacing(args.output) as file:
        file.write(page)
    return 0
