"""The worklist: makes elements on demand and runs them until none changes."""

from __future__ import annotations

import math
import warnings
from collections.abc import Callable, Hashable, Iterable
from typing import TYPE_CHECKING, Any, Self, TypeVar

from dfx._errors import describe
from dfx.solver._element import Element
from dfx.solver._errors import BudgetWarning, ElementError, RuleBroken
from dfx.solver._stages import Stage, link

if TYPE_CHECKING:
    from dfx.solver._causes import Explanation

E = TypeVar("E", bound=Element[Any])
Shared = TypeVar("Shared")
Kind = type[Element[Any]]

# What a queued element is waiting to do.
_INITIALIZE, _UPDATE, _PUBLISH = 1, 2, 4


class _OutOfBudget(BaseException):
    """Unwinds through users' elements, so it is no Exception."""


class Solver:
    """`solver[Kind, key]` solves what that answer depends on, and gives it.

    `budget` limits the number of updates. `shuffle` seeds a random worklist order, to test that it does not matter.
    """

    def __init__(self, context: Any = None, *, budget: int | None = None, shuffle: int | None = None) -> None:
        self.context = context
        self.updates = 0
        self._budget = math.inf if budget is None else budget
        self._shuffle = shuffle
        self._stages: dict[Kind, Stage] = {}
        self._shared: dict[Callable[[Any], Any], Any] = {}
        self._running: list[Element[Any]] = []
        self._failure: BaseException | None = None
        self._warned = False

    def __getitem__(self, query: tuple[Kind, Any]) -> Any:
        return self.state(*query).answer

    def state(self, kind: type[E], key: Any) -> E:
        """The solved element that answers for `key`, with its `known` and `assumed` parts."""
        return self.states(kind, (key,))[0]

    def states(self, kind: type[E], keys: Iterable[Any] | None = None) -> list[E]:
        """The solved elements for many keys, by default for all of `kind.positions`."""
        self._check_usable()
        stage = self._stage(kind)
        find, locate, make = stage.elements.get, kind.locate, self._make
        positions = [locate(self, key) for key in (kind.positions(self) if keys is None else keys)]
        elements: list[Any] = [find(position) or make(stage, position) for position in positions]
        if self._running:  # an element, or a shared table that it uses, is asking
            self._finish_for(self._running[-1], stage)
        else:
            self._finish(stage)
        return elements

    def why(self, kind: Kind, key: Any, part: Any = None) -> Explanation:
        """A shortest chain of causes for the answer at `key`, or for one `part` of it, such as a bit."""
        self._check_usable()
        return kind.explain(self, key, part)

    def shared(self, build: Callable[[Self], Shared]) -> Shared:
        """`build(self)`, computed once: a table that many elements read."""
        if build not in self._shared:
            self._shared[build] = build(self)
        table: Shared = self._shared[build]
        return table

    def _check_usable(self) -> None:
        if self._failure:
            raise ElementError(f"this solver was stopped half way by: {self._failure!r}")

    def _stage(self, kind: Kind) -> Stage:
        return self._stages.get(kind) or self._stages.setdefault(kind, Stage(kind, self._shuffle))

    def _make(self, stage: Stage, position: Hashable) -> Element[Any]:
        element = stage.elements[position] = stage.kind(self, position)
        element._todo = _INITIALIZE | _UPDATE
        stage.queue.append(element)
        return element

    def _dependency(self, asker: Element[Any], kind: Kind, key: Any) -> Element[Any]:
        reader, stage = self._stages[type(asker)], self._stage(kind)
        if stage not in reader.reads:
            link(reader, stage, self._stages.values(), final=False)
        position = kind.locate(self, key)
        return stage.elements.get(position) or self._make(stage, position)

    def _final(self, asker: Element[Any], kind: Kind, key: Any) -> Element[Any]:
        element = self._dependency(asker, kind, key)
        self._finish_for(asker, self._stages[kind])
        return element

    def _finish_for(self, asker: Element[Any], stage: Stage) -> None:
        # This nests at most once per kind, because `link` refuses cycles.
        reader = self._stages[type(asker)]
        if not reader.reads.get(stage):
            link(reader, stage, self._stages.values(), final=True)
        self._drain(stage)

    def _finish(self, stage: Stage) -> None:
        try:
            self._drain(stage)
        except _OutOfBudget:
            self._give_up()
        except BaseException as error:
            self._failure = error
            raise

    def _drain(self, goal: Stage) -> None:
        while True:
            for stage in goal.needs:
                if stage.queue:
                    self._run(stage)
                    break
            else:
                return

    def _run(self, stage: Stage) -> None:
        queue, running = stage.queue, self._running
        has_update = stage.kind.update is not Element.update
        while queue:
            if self.updates >= self._budget:
                raise _OutOfBudget
            self.updates += 1
            element = queue.popleft()
            todo, element._todo = element._todo, 0
            running.append(element)
            try:
                if todo & _INITIALIZE:
                    element.initialize()
                    element._initialized = True
                if has_update and todo & _UPDATE and element.assumed != element.known:
                    _update(element)
                if element.assumed != element._published:
                    self._publish(element)
            except ElementError:
                raise
            except Exception as error:
                raise _blame(running[-1], error) from error
            running.pop()

    def _publish(self, element: Element[Any]) -> None:
        lattice = element.lattice
        if lattice.patience is not None and element.widens:
            element._changes += 1
            if element._changes > lattice.patience:
                element.join(element.widen(element._published, element.assumed))
        element._published = element.assumed
        if element._edges:
            # A transfer may ask for a final answer. If the budget runs out there, later heirs miss this change, so
            # `element` has to stay among the running ones.
            self._running.append(element)
            for edge in element._edges:
                heir = self._running[-1] = edge.heir  # the transfer is the heir's code
                element._push(edge)
                if heir.assumed != heir._published:
                    self._schedule(heir, _PUBLISH)
            self._running.pop()
        if element._askers:
            for asker, required in element._askers.items():
                if required and not element.is_valid:
                    asker.indicate_pessimistic_fixpoint()
                self._schedule(asker, _UPDATE)

    def _schedule(self, element: Element[Any], todo: int) -> None:
        if not element._todo:
            self._stages[type(element)].queue.append(element)
        element._todo |= todo

    def _give_up(self) -> None:
        """Make pessimistic every element with work left, and all that depend on one."""
        unsolved = [*self._running, *(element for stage in self._stages.values() for element in stage.queue)]
        self._running.clear()
        for stage in self._stages.values():
            stage.queue.clear()
        for element in unsolved:
            if not element.cut_short:
                element.cut_short = True
                element.assumed = element._published = element.known
                unsolved.extend(edge.heir for edge in element._edges or ())
                unsolved.extend(element._askers or ())
        if not self._warned:
            self._warned = True
            message = f"the budget of {self._budget} updates ran out; unsolved answers are the pessimistic ones"
            warnings.warn(message, BudgetWarning, stacklevel=4)


def _update(element: Element[Any]) -> None:
    lattice, before, known = element.lattice, element.assumed, element.known
    found = element.update()
    if element.known is not known:
        raise RuleBroken("what is known is fixed once `initialize` has run")
    # What it returns is compared with what it last returned: edges and widening may have moved `assumed` further.
    for old, new in ((before, element.assumed), (element._returned, found)):
        if new is not None and new is not old and lattice.join(old, new) != lattice.join(lattice.best, new):
            raise RuleBroken(f"`update` moved the wrong way, from {lattice.show(old)} to {lattice.show(new)}")
    if found is not None:
        element._returned = found
        element.join(found)


def _blame(element: Element[Any], error: Exception) -> ElementError:
    problem = describe(error).removeprefix(f"{RuleBroken.__name__}: ")
    place = getattr(element.position, "location", None)
    return ElementError(f"in {type(element).__name__} at {element.position}: {problem}", place)
