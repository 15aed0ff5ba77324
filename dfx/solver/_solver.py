"""The worklist: makes elements on demand and runs them until none changes."""

from __future__ import annotations

import math
import warnings
from _thread import RLock
from collections.abc import Callable, Hashable, Iterable
from typing import Any, Self, TypeVar

from dfx.solver._element import Answer, Answering, BudgetWarning, Element, ElementError, Explanation, RuleBroken, blame
from dfx.solver._worklist import OrderedQueue, Stage, link, put_in_order

E = TypeVar("E", bound=Element[Any])
Shared = TypeVar("Shared")
Kind = type[Element[Any]]

# What a queued element is waiting to do.
_INITIALIZE, _UPDATE, _PUBLISH = 1, 2, 4
_MOST_EXTRA_CHANGES = 1000  # past its patience, before an element widens that is not the head of its cycle


class _OutOfBudget(BaseException):
    """Unwinds through users' elements, so it is no Exception."""


class Solver:
    """`solver[Kind, key]` solves what that answer depends on, and gives it.

    `budget` limits the number of updates. `shuffle` seeds a random worklist order, to test that it does not matter.
    Threads may share a solver; they take turns.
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
        self._lock = RLock()
        self._answers: dict[Any, dict[Any, Any]] = {}
        """For each kind that has a shortcut, the answers given so far."""

    def __getitem__(self, query: tuple[type[Answering[Answer]], Any]) -> Answer:
        kind, key = query
        self._check_usable()
        known = self._answers.get(kind)
        answer: Answer | None = known.get(key) if known and key.__hash__ else None
        return self._find_answer(kind, key) if answer is None else answer

    def state(self, kind: type[E], key: Any) -> E:
        """The solved element that answers for `key`, with its `known` and `assumed` parts."""
        return self.states(kind, (key,))[0]

    def states(self, kind: type[E], keys: Iterable[Any] | None = None) -> list[E]:
        """The solved elements for many keys, by default for all of `kind.positions`."""
        with self._lock:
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
        with self._lock:
            self._check_usable()
            return kind.explain(self, key, part)

    def shared(self, build: Callable[[Self], Shared]) -> Shared:
        """`build(self)`, computed once: a table that many elements read."""
        if build not in self._shared:
            with self._lock:
                if build not in self._shared:
                    self._shared[build] = build(self)
        table: Shared = self._shared[build]
        return table

    def _find_answer(self, kind: Any, key: Any) -> Any:
        with self._lock:
            if kind not in self._stages:
                self._stage(kind)
            if kind not in self._answers:
                return self.state(kind, key).answer
            answer = kind.shortcut(self, key)
            return self._answers[kind].setdefault(key, self.state(kind, key).answer if answer is None else answer)

    def _rebuild_causes(self, kind: Kind, key: Any, part: Any) -> Explanation:
        from dfx.solver._causes import rebuild_causes

        return rebuild_causes(self, self.state(kind, key), part)

    def _check_usable(self) -> None:
        if self._failure:
            raise ElementError(f"this solver was stopped half way by: {self._failure!r}")

    def _stage(self, kind: Kind) -> Stage:
        if kind not in self._stages:
            self._stages[kind] = Stage(kind, self._shuffle)
            if self._budget == math.inf and vars(kind).get("shortcut"):  # a subclass may find other answers
                self._answers[kind] = {}
        return self._stages[kind]

    def _make(self, stage: Stage, position: Hashable) -> Element[Any]:
        element = stage.elements[position] = stage.kind(self, position)
        element._todo = _INITIALIZE | _UPDATE
        stage.queue.append(element)
        return element

    def _dependency(self, asker: Element[Any], kind: Any, key: Any) -> Element[Any]:
        reader, stage = self._stages[type(asker)], self._stage(kind)
        if stage not in reader.reads:
            link(reader, stage, self._stages.values(), final=False)
        position = kind.locate(self, key)
        return stage.elements.get(position) or self._make(stage, position)

    def _final(self, asker: Element[Any], kind: Any, key: Any) -> Any:
        if kind in self._answers:
            self._link_final(asker, self._stages[kind])
            return self[kind, key]
        element = self._dependency(asker, kind, key)
        self._finish_for(asker, self._stages[kind])
        return element.answer

    def _link_final(self, asker: Element[Any], stage: Stage) -> None:
        reader = self._stages[type(asker)]
        if not reader.reads.get(stage):
            link(reader, stage, self._stages.values(), final=True)

    def _finish_for(self, asker: Element[Any], stage: Stage) -> None:
        # This nests at most once per kind, because `link` refuses cycles.
        self._link_final(asker, stage)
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
        """First find out what depends on what, then iterate in that order, and last narrow what was widened."""
        while waiting := [stage for stage in goal.needs if stage.queue]:
            ordered = {stage.kind: stage.queue for stage in waiting if isinstance(stage.queue, OrderedQueue)}
            if new := next((kind for kind, queue in ordered.items() if queue.new), None):
                self._run(self._stages[new], ordered[new].new)
            elif any(queue.unordered for queue in ordered.values()):
                kinds = {stage.kind for stage in goal.needs if isinstance(stage.queue, OrderedQueue)}
                put_in_order(ordered.values(), kinds)
            else:
                self._run(waiting[0], waiting[0].queue)
        if any(stage.to_narrow for stage in goal.needs):
            from dfx.solver._replay import narrow

            narrow(self, goal.needs)

    def _run(self, stage: Stage, queue: Any) -> None:
        """Run what waits in `queue`, until something has to be put in order first."""
        running, has_update = self._running, stage.kind.update is not Element.update
        unordered = queue.unordered if isinstance(queue, OrderedQueue) else ()
        while queue and not unordered:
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
                if element.assumed is not element._published and element.assumed != element._published:
                    self._publish(stage, element)
                elif element._went_around:
                    element._went_around = False
            except ElementError:
                raise
            except Exception as error:
                raise blame(running[-1], error) from error
            running.pop()

    def _publish(self, stage: Stage, element: Element[Any]) -> None:
        if element.lattice.patience is not None and element.widens:
            _widen(stage, element, element.lattice.patience)
        element._published = element.assumed
        if element._went_around:
            element._went_around = False
        if element._edges:
            # A transfer may ask for a final answer. If the budget runs out there, later dependents miss this change, so
            # `element` has to stay among the running ones.
            self._running.append(element)
            for edge in element._edges:
                dependent = self._running[-1] = edge.dependent  # the transfer is its code
                element._push(edge)
                if dependent.assumed is not dependent._published and dependent.assumed != dependent._published:
                    self._schedule(dependent, _PUBLISH, element)
            self._running.pop()
        if element._askers:
            for asker, required in element._askers.items():
                if required and not element.is_valid:
                    asker.indicate_pessimistic_fixpoint()
                self._schedule(asker, _UPDATE, element)

    def _schedule(self, element: Element[Any], todo: int, cause: Element[Any]) -> None:
        # Every cycle has an edge that does not go forward in the order.
        if element._order is not None and (cause._order is None or cause._order >= element._order):
            element._went_around = True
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
                unsolved += element._dependents()
        if not self._warned:
            self._warned = True
            message = f"the budget of {self._budget} updates ran out; unsolved answers are the pessimistic ones"
            warnings.warn(message, BudgetWarning, stacklevel=4)


def _widen(stage: Stage, element: Element[Any], patience: int) -> None:
    element._changes += 1
    went_around = element._went_around or not isinstance(stage.queue, OrderedQueue)
    element._trips += went_around
    # The second test ends a cycle whose head declines to widen.
    if (went_around and element._trips > patience) or element._changes > patience + _MOST_EXTRA_CHANGES:
        exact = element.assumed
        element.join(element.widen(element._published, exact))
        if element.assumed != exact:
            element._widened = True
            stage.to_narrow[element] = None


def _update(element: Element[Any]) -> None:
    lattice, before, known = element.lattice, element.assumed, element.known
    found = element.update()
    if element.known is not known:
        raise RuleBroken("what is known is fixed once `initialize` has run")
    # What it returns is compared with what it last returned: edges and widening may have moved `assumed` further.
    for old, new in ((before, element.assumed), (element._returned, found)):
        if new is None or new is old or old is lattice.best:
            continue
        if not lattice.covers(lattice.join(lattice.best, new), old):
            raise RuleBroken(f"`update` moved the wrong way, from {lattice.show(old)} to {lattice.show(new)}")
    if found is not None:
        element._returned = found
        element.join(found)
