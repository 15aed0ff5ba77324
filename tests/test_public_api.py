"""The public API is what the manual shows. public_api.txt lists it, so that no change to it goes unseen.

After changing it, run `python -m tests.test_public_api` and review the difference. A line that goes or changes needs
an upgrade step in CHANGELOG.md.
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

ROOT = Path(__file__).parents[1]
PINNED = ROOT / "tests" / "public_api.txt"
PACKAGES = ("dfx", "analyses", "rewrites")
MADE_BY_DFX = [
    "Answers",
    "Attribute",
    "Block",
    "CallGraph",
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


def undocumented():
    """The lines of the API whose name is in no example and no code span of the manual.

    An enum's member may be shown as it is printed, and a rewrite as its flag.
    """
    manual = "".join(page.read_text() for page in [ROOT / "README.md", *(ROOT / "docs").rglob("*.md")])
    code = " ".join(re.findall(r"(?s)```.*?```|`[^`]+`", manual))
    shown = {*re.findall(r"\w+", code), *re.findall(r"-[\w-]+", code), "__init__", "_fields", "-h", "--help"}
    shown |= {word.upper() for word in shown} | {word.strip("-").replace("-", "_") for word in shown}
    return [line for line in current() if re.split(r"[. ]", re.split(r"\(| =", line)[0])[-1] not in shown]


def test_the_public_api_is_as_pinned():
    assert current() == PINNED.read_text().splitlines()


def test_the_manual_shows_all_of_it():
    assert undocumented() == []


if __name__ == "__main__":
    PINNED.write_text("\n".join(current()) + "\n")
    print(*(f"not in the manual: {line}" for line in undocumented()), sep="\n")
