"""What the commands that take a model share: a model, iree-compile's flags among our own, and a tidy end."""

from __future__ import annotations

import argparse
import re
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from dfx.cli._inputs import count
from dfx.cli._sizes import parse_size
from dfx.toolchain._flags import FlagError, Flags, expand_files, flag_name, takes_next


def add_model_argument(
    parser: argparse.ArgumentParser, summary: str = "what iree-compile takes, or an .onnx file"
) -> None:
    parser.add_argument("model", metavar="MODEL", help=f"{summary}; - is standard input")
    parser.epilog = "Other flags, and @FILEs of flags, are iree-compile's. The target is the local CPU by default."


def add_donate_argument(parser: argparse.ArgumentParser) -> None:
    summary = "the arguments that a call may overwrite: indices, or @function:index"
    parser.add_argument("--donate", type=_donations, action="extend", default=[], metavar="ARG,...", help=summary)


def add_plugin_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--plugin", action="append", default=[], metavar="FILE.py", help="add dialect tables")


def add_memory_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--compiler", choices=("iree", "dfx"), default="iree", help="whose module to describe")
    summary = "describe the module that `dfx compile --max-peak=SIZE` makes"
    parser.add_argument("--budget-peak", type=parse_size, metavar="SIZE", help=summary)
    add_shape_argument(parser)
    summary = "the most that a dimension, or a number that depends on data, can be if the model declares no bound"
    parser.add_argument("--bound", type=count, metavar="N", help=summary)
    add_donate_argument(parser)


def add_shape_argument(parser: argparse.ArgumentParser) -> None:
    summary = "give an argument's dynamic dimensions their values, as in 0=8x128"
    parser.add_argument("--shape", type=_shape, action="append", default=[], metavar="ARG=DIMS", help=summary)


def _shape(text: str) -> tuple[int, list[int]]:
    if not (found := re.fullmatch(r"%?(?:arg|input)?([0-9]+)=([0-9]+(?:[x,][0-9]+)*)?(?:x[a-z]\w*)?", text)):
        raise argparse.ArgumentTypeError(f"{text!r} is not an argument's index with its dimensions, such as 0=8x128")
    return int(found[1]), [int(each) for each in re.findall(r"\d+", found[2] or "")]


def _donations(text: str) -> list[str]:
    listed = [re.sub(r"(^|:)(%?arg|%?input)", r"\1", each.strip()) for each in text.split(",")]
    if not all(re.fullmatch(r"(@?[^:+]+:)?[0-9]+", each) for each in listed):
        raise argparse.ArgumentTypeError(f"{text!r} is no list of arguments, such as 1,2 or @step:1")
    return listed


def parse(parser: argparse.ArgumentParser, arguments: list[str]) -> argparse.Namespace:
    """Set iree-compile's flags aside as `flags`. Only it knows which of them take the next argument as a value."""
    ours: list[str] = []
    flags: list[str] = []
    end = arguments.index("--") if "--" in arguments else len(arguments)
    try:
        words = iter(list(expand_files(arguments[:end])))
    except FlagError as error:
        parser.error(error.message)
    for word in words:
        if word == "-" or not word.startswith("-") or word.partition("=")[0] in parser._option_string_actions:
            ours.append(word)
        elif flag_name(word) == "o":
            ours.append(word[1:])
        else:
            value = next(words, None) if takes_next(word) else None
            flags.append(word if value is None else f"{word}={value}")
    args, extra = parser.parse_known_args(ours + arguments[end:])
    if extra:
        parser.error(
            f"one model at a time: {getattr(args, 'model', None) or args.file} or {extra[0]}?" + _unknown(flags)
        )
    for index, shape in getattr(args, "shape", ()):
        if dict(args.shape)[index] != shape:
            parser.error(f"--shape gives argument {index} two shapes")
    args.flags, args.parser = flags, parser
    return args


def _unknown(flags: list[str]) -> str:
    """A second model is most often the value of a misspelled flag."""
    try:
        Flags(flags)
    except FlagError as error:
        return f" Also, {error.message}"
    return ""


@contextmanager
def running_tools(args: argparse.Namespace) -> Iterator[None]:
    """A refused flag is bad usage; and a closed terminal unwinds as Ctrl-C does, so no tool or file stays behind."""
    can_catch = hasattr(signal, "SIGHUP") and threading.current_thread() is threading.main_thread()
    catches = can_catch and signal.getsignal(signal.SIGHUP) is signal.SIG_DFL  # nohup stays in force
    if catches:
        signal.signal(signal.SIGHUP, signal.default_int_handler)
    try:
        yield
    except FlagError as error:
        args.parser.error(error.message)
    finally:
        if catches:
            signal.signal(signal.SIGHUP, signal.SIG_DFL)
