"""The `dfx` command. A subcommand is a module with `configure(parser)` and `run(args)`, loaded only when used."""

from __future__ import annotations

import argparse
import gc
import os
import signal
import sys
import warnings
from collections.abc import Sequence
from contextlib import suppress
from importlib import import_module
from typing import NoReturn

from dfx import _siblings
from dfx._errors import DfxError
from dfx._version import __version__

__all__ = ["main"]

_COMMANDS = {
    "opt": "run rewrites in the order given; with none, verify and print",
    "analyze": "print an analysis",
    "why": "print the chain of causes behind an answer",
    "alias": "say whether two values may be the same memory, and why",
    "graph": "write flows, calls, control flow or an analysis's dependencies as a graph",
    "query": "run Datalog over a program's facts",
    "datalog": "run Datalog over fact files, as Souffle does",
    "report": "write a page for exploring the results",
    "lower": "take a model to the IR that usage analysis reads",
    "memory": "say what a model needs and copies on the device, and which lines are to blame",
    "compile": "compile a model with dfx's copies and memory plan in place of IREE's",
}


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command line in this process, and return its exit status."""
    arguments = list(sys.argv[1:] if arguments is None else arguments)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_: print(f"dfx: warning: {message}", file=sys.stderr)
            _siblings.refuse_a_clash()
            status = _dispatch(arguments)
        sys.stdout.flush()
    except SystemExit as stop:
        return stop.code if isinstance(stop.code, int) else 1
    except DfxError as error:
        print(error, file=sys.stderr)
    except BrokenPipeError:
        return 141  # as if SIGPIPE had ended us, which is what a shell expects of `dfx ... | head`
    except KeyboardInterrupt:
        print("dfx: interrupted", file=sys.stderr)
        return 130
    except MemoryError:
        print("dfx: error: out of memory", file=sys.stderr)
    except OSError as error:
        print(f"{error.filename or 'dfx'}: error: {error.strerror or error}", file=sys.stderr)
    else:
        return status
    return 1


def run() -> NoReturn:
    """The entry point. The process is ours and short-lived, so it skips collection, teardown and most of start-up."""
    from dfx import _startup

    gc.disable()
    _siblings.prefer_ours()
    _stand_in_for_closed_streams()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that half-written files are removed
    _startup.lean(keep_numpy=any(argument.startswith("--plugin") for argument in sys.argv))
    for stream in (sys.stdout, sys.stderr):
        if reconfigure := getattr(stream, "reconfigure", None):
            reconfigure(errors="backslashreplace")
    status = main()
    for stream in (sys.stdout, sys.stderr):
        with suppress(OSError):
            stream.flush()
    os._exit(status)


def _stand_in_for_closed_streams() -> None:
    """Open /dev/null for each closed stream, so that no file gets its descriptor. Only stderr then works."""
    for name, mode, access in (("stdin", "r", os.O_WRONLY), ("stdout", "w", os.O_RDONLY), ("stderr", "w", os.O_WRONLY)):
        if getattr(sys, name) is None:
            setattr(sys, name, os.fdopen(os.open(os.devnull, access), mode))


def _dispatch(arguments: list[str]) -> int:
    if arguments and arguments[0] in _COMMANDS:
        name, rest = arguments[0], arguments[1:]
        command = import_module(f"dfx.cli._{name}")
        description = _COMMANDS[name][0].upper() + _COMMANDS[name][1:]
        parser = argparse.ArgumentParser(f"dfx {name}", description=description, allow_abbrev=False)
        command.configure(parser)
        status: int = command.run(
            getattr(command, "parse", argparse.ArgumentParser.parse_intermixed_args)(parser, rest)
        )
        return status
    parser = argparse.ArgumentParser(
        "dfx", description="Fixpoint static analysis for MLIR, with a reason for every answer."
    )
    parser.add_argument("--version", action="store_true", help="print dfx's version and IREE's")
    commands = parser.add_subparsers(metavar="COMMAND")
    for name, summary in _COMMANDS.items():
        commands.add_parser(name, help=summary)
    if not parser.parse_args(arguments).version:
        parser.error("name a command; `dfx --help` lists them")
    from importlib.metadata import version

    print(f"dfx {__version__} (IREE {version('iree-base-compiler')})")
    return 0
