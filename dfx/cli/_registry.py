"""The analyses, rewrites, relations and dialect tables that a command can use: ours, and plugins'."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Container, Iterable
from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING, Any

from dfx._errors import InputError, Location, describe, suggest
from dfx._files import read_bytes

if TYPE_CHECKING:
    from dfx._annotations import Annotation
    from dfx._elements import ProgramElement
    from dfx._facts import Facts
    from dfx._rewrite import Rewrite
    from dfx.dialects import Dialect
    from dfx.query import Relation

    Annotator = Callable[[Facts], Iterable[Annotation]]

ENTRY_POINT_GROUP = "dfx.plugins"
BUILT_IN_ANALYSES = {
    "activity": "analyses.activity:Activity",
    "affinity": "analyses.affinity:Affinity",
    "alias": "analyses.alias:PointsTo",
    "alignment": "analyses.alignment:Alignment",
    "axes": "analyses.tensors:Independence",
    "buffer_liveness": "analyses.liveness:LiveBuffers",
    "constants": "analyses.constants:Constant",
    "covered": "analyses.timepoints:Covered",
    "dispatch_arguments": "analyses.dispatch_arguments:DispatchArguments",
    "dominance": "analyses.dominance:BlockDominance",
    "effects": "analyses.effects:Effects",
    "escape": "analyses.escape:Escape",
    "float_ranges": "analyses.float_ranges:FloatRange",
    "globals": "analyses.globals:GlobalAccesses",
    "liveness": "analyses.liveness:LiveValues",
    "load_time": "analyses.load_time:LoadTime",
    "origins": "analyses.storage:Origins",
    "ownership": "analyses.ownership:Ownership",
    "pending": "analyses.timepoints:PendingWork",
    "ranges": "analyses.ranges:IntegerRange",
    "reachable": "analyses.constants:Reachable",
    "reached": "analyses.timepoints:Reached",
    "runs_on": "analyses.affinity:RunsOn",
    "storage": "analyses.storage:Sharing",
    "usage": "analyses.usage:ResourceUsage",
    "usage_favoring_transients": "analyses.usage:ResourceUsageFavoringTransients",
    "used_on": "analyses.affinity:UsedOn",
}
_ANNOTATING = ("ownership", "usage", "alias", "escape", "effects")


class Registry:
    """A plugin's analysis or rewrite hides a built-in one of the same name. Two plugins may not share a name."""

    def __init__(self, plugins: Iterable[str] = ()) -> None:
        self.elements: dict[str, type[ProgramElement[Any]]] = {}
        """Users' elements, by name."""
        self.rewrites: dict[str, Rewrite] = {}
        """Users' rewrites, by name."""
        self.dialects: list[Dialect] = []
        self.relations: list[Relation] = []
        self._incomplete: dict[str, Location] = {}
        self.modules = load_plugins(plugins)
        for module in self.modules:
            self._adopt(module)

    def analysis(self, name: str) -> type[ProgramElement[Any]]:
        name = name.replace("-", "_")
        for known, element in self.elements.items():
            if name in (known.replace("-", "_"), element.__name__):
                return element
        if name in BUILT_IN_ANALYSES:
            module, _, attribute = BUILT_IN_ANALYSES[name].partition(":")
            kind: type[ProgramElement[Any]] = getattr(import_module(module), attribute)
            return kind
        if name in self._incomplete:
            raise InputError(f"{name} has no lattice; give it one, as in `lattice = Boolean()`", self._incomplete[name])
        names = [*BUILT_IN_ANALYSES, *self.elements]
        raise InputError(f"there is no analysis {name}{suggest(name, names) or '; there are ' + ', '.join(names)}")

    def default_annotators(self) -> list[Annotator]:
        """What the page of `dfx report` shows unasked. Each says nothing of a program that is not of its kind."""
        from rewrites._enzyme.hoisting_remarks import hoisting_annotations

        return [*(self.analysis(name).annotations for name in _ANNOTATING), hoisting_annotations]

    def rewrite_names(self) -> list[str]:
        import rewrites

        return list(dict.fromkeys([*(name.replace("_", "-") for name in rewrites.__all__), *self.rewrites]))

    def rewrite(self, name: str) -> Rewrite:
        import rewrites

        return self.rewrites.get(name) or getattr(rewrites, name.replace("-", "_"))

    def _adopt(self, module: ModuleType) -> None:
        """Take the public elements, rewrites, relations and tables that a module holds, other than our own."""
        from dfx._elements import ProgramElement
        from dfx._rewrite import Rewrite
        from dfx.dialects import Dialect
        from dfx.dialects._checks import checked
        from dfx.query import Relation

        place = Location(getattr(module, "__file__", None) or module.__name__)
        for name, item in vars(module).items():
            if name.startswith("_"):
                continue
            if isinstance(item, Dialect):
                checked(item, place)
                self.dialects.append(item)
            elif isinstance(item, Relation) and not _is_ours(item.rows):
                self.relations.append(item)
            elif isinstance(item, Rewrite) and not _is_ours(item.plan):
                if not (item.name in self.rewrites and _is_same(self.rewrites[item.name].plan, item.plan)):
                    _check_free(item.name, self.rewrites, place)
                    self.rewrites[item.name] = item
            elif isinstance(item, type) and issubclass(item, ProgramElement) and not _is_ours(item):
                self._adopt_element(item, place)

    def _adopt_element(self, kind: type[ProgramElement[Any]], place: Location) -> None:
        if not hasattr(kind, "lattice"):  # it may be a base for others, so this is an error only if it is asked for
            self._incomplete |= dict.fromkeys((kind.name, kind.__name__), place)
        elif not (kind.name in self.elements and _is_same(self.elements[kind.name], kind)):
            _check_free(kind.name, self.elements, place)
            self.elements[kind.name] = kind


def load_plugins(paths: Iterable[str]) -> list[ModuleType]:
    """The installed plugins, then those in these files."""
    return [*_installed(), *map(_run_file, paths)]


def _is_ours(item: Any) -> bool:
    return item.__module__.partition(".")[0] in ("dfx", "analyses", "rewrites")


def _is_same(one: Any, other: Any) -> bool:
    """Whether both are the same definition. A plugin runs twice if another plugin imports it."""
    files = [getattr(sys.modules.get(item.__module__), "__file__", None) or "" for item in (one, other)]
    return one is other or (one.__qualname__ == other.__qualname__ and len(set(map(os.path.realpath, files))) == 1)


def _check_free(name: str, taken: Container[str], place: Location) -> None:
    if name in taken:
        raise InputError(f"a plugin already defines {name}; rename one of them", place)


def _run_file(path: str) -> ModuleType:
    source = read_bytes(path)
    module = ModuleType(f"dfx_plugin_{len(sys.modules)}")
    module.__file__ = path
    sys.modules[module.__name__] = module
    # Like a script, it can import the files next to it; but last, so that none of them can hide a library.
    if (folder := os.path.dirname(os.path.abspath(path))) not in sys.path:
        sys.path.append(folder)
    try:
        exec(compile(source, path, "exec", dont_inherit=True), vars(module))
    except SyntaxError as error:
        raise InputError(error.msg, Location(error.filename or path, error.lineno or 0, error.offset or 0)) from None
    except (Exception, SystemExit) as error:
        import traceback

        lines = [frame.lineno or 0 for frame in traceback.extract_tb(error.__traceback__) if frame.filename == path]
        place = Location(path, *lines[-1:])
        raise InputError(describe(error).removesuffix(f" (raised at {place})"), place) from None
    return module


def _installed() -> list[ModuleType]:
    if not _any_entry_point():
        return []
    from importlib.metadata import entry_points

    modules = []
    for entry in entry_points(group=ENTRY_POINT_GROUP):
        try:
            modules.append(import_module(entry.module))
        except (Exception, SystemExit) as error:
            raise InputError(f"the plugin {entry.name} cannot be loaded: {describe(error)}") from None
    return modules


def _any_entry_point() -> bool:
    """A quick look, because importing importlib.metadata takes as long as IREE's whole pass on a small model."""
    for folder in filter(os.path.isdir, sys.path):
        for name in os.listdir(folder) if os.access(folder, os.R_OK) else ():
            path = os.path.join(folder, name, "entry_points.txt") if name.endswith("-info") else ""
            if path and os.access(path, os.R_OK) and f"[{ENTRY_POINT_GROUP}]".encode() in read_bytes(path):
                return True
    return False
