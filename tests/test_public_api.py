"""Pins what users may rely on. A line may be added to public_api.txt, but never changed or removed.

A signature that gains optional parameters gets a new line, and keeps its old one.
After adding to the API, run `python -m tests.test_public_api` and review the difference.
"""

import argparse
import dataclasses
import enum
import inspect
import pkgutil
import re
from importlib import import_module
from pathlib import Path

from analyses.relations import RELATIONS
from dfx.cli import _COMMANDS
from dfx.query import PROGRAM_RELATIONS

PINNED = Path(__file__).with_name("public_api.txt")
PACKAGES = ("dfx", "analyses", "rewrites")
MADE_BY_DFX = [
    "Answers",
    "Attribute",
    "Block",
    "Causes",
    "ControlFlow",
    "Dominance",
    "Edge",
    "Group",
    "Lifespan",
    "Nesting",
    "PersistentMap",
    "PersistentSet",
    "Program",
    "Results",
    "Rewrite",
    "Rules",
    "Segment",
    "Type",
    "Value",
]
"""Users get objects of these classes and never make them, so their constructors are not public."""


def public_modules():
    for package in PACKAGES:
        yield package
        found = pkgutil.walk_packages(import_module(package).__path__, f"{package}.")
        yield from (module.name for module in found if "._" not in module.name)


def signature(function):
    parameters = inspect.signature(function).parameters.values()
    bare = [parameter.replace(annotation=parameter.empty) for parameter in parameters]
    return str(inspect.Signature(bare))


def is_ours(item):
    return getattr(item, "__module__", "").partition(".")[0] in PACKAGES


def members(cls, exported):
    """Its own and those of private bases, except what a public base has too."""
    if issubclass(cls, enum.Enum):
        yield from cls.__members__
    if hasattr(cls, "_fields"):
        yield f"_fields = {cls._fields}"
    inherited = [base for base in cls.__mro__[1:] if base in exported]
    for base in cls.__mro__:
        if base is cls or (is_ours(base) and base not in exported):
            for name in {*vars(base), *inspect.get_annotations(base)} - set(getattr(cls, "_fields", ())):
                if not name.startswith("_") and not any(name in dir(other) for other in inherited):
                    item = getattr(cls, name, None)
                    yield name + (signature(item) if inspect.isfunction(item) or inspect.ismethod(item) else "")


def python_api():
    modules = {name: import_module(name) for name in public_modules()}
    items = {f"{home}.{name}": getattr(module, name) for home, module in modules.items() for name in module.__all__}
    classes = {item: path for path, item in items.items() if inspect.isclass(item) and is_ours(item)}
    for path, item in items.items():
        function = getattr(item, "plan", item)
        yield path + (signature(function) if inspect.isfunction(function) else "")
    for cls, path in classes.items():
        yield from (f"{path}.{member}" for member in members(cls, classes))
        if dataclasses.is_dataclass(cls):  # its fields are listed one by one, so that more can follow
            continue
        if "__init__" in vars(cls) and inspect.isfunction(cls.__init__) and cls.__name__ not in MADE_BY_DFX:
            yield f"{path}.__init__{signature(cls.__init__)}"


def command_line():
    for command in _COMMANDS:
        parser = argparse.ArgumentParser()
        import_module(f"dfx.cli._{command}").configure(parser)
        yield from (f"dfx {command} {flag}" for flag in parser._option_string_actions)
    yield from (f"relation {relation.name}{tuple(relation.columns)}" for relation in (*PROGRAM_RELATIONS, *RELATIONS))


def current():
    return sorted({*python_api(), *command_line()})


def still_holds(line, lines):
    """Whether one of `lines` is the signature `line` with more parameters at its end, all of them optional."""
    added = (other.removeprefix(line[:-1])[:-1] for other in lines if other.startswith(f"{line[:-1]}, "))
    return line.endswith(")") and any(re.fullmatch(r"(, \*|, \w+=[^,]+)+", rest) for rest in added)


def expected():
    lines = current()
    return sorted({*lines, *(line for line in PINNED.read_text().splitlines() if still_holds(line, lines))})


def test_the_public_api_is_as_pinned():
    assert expected() == PINNED.read_text().splitlines()


def test_a_signature_may_gain_only_optional_parameters():
    assert still_holds("f(a)", ["f(a, *, b=None, c=())"])
    assert not still_holds("f(a)", ["f(a, b)", "f(a, *, b)", "f(ab=1)", "g(a, b=1)"])


if __name__ == "__main__":
    PINNED.write_text("\n".join(expected()) + "\n")
