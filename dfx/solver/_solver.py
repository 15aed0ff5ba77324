"""The solver, which makes elements on demand and runs them until none changes."""

from __future__ import annotations

import math
import warnings
from _thread import RLock
from collections.abc import Callable, Iterable
from typing import Any, Self, TypeVar

from dfx.solver._element import Answer, Answering, BudgetWarning, Element, ElementError, Explanation, RuleBroken, blame
from dfx.solver._worklist import Stage, link, put_in_order

E = TypeVar("E", bound=Element[Any])
Shared = TypeVar("Shared")
Kind = type[Element[Any]]

# What a queued element is waiting to do.
_INITIALIZE, _UPDATE, _PUBLISH = 1, 2, 4
_MOST_EXTRA_CHANGES = 1000  # past its patience, before an element widens that is not the head of its cycle
_DEEPEST = 24  # elements that run inside one another's `ask`


class _OutOfBudget(BaseException):
    """Unwinds through users' elements, so it is not an Exception."""


class Solver:
    """`solver[Kind, key]` solves what that answer depends on, and gives it.

    `budget` limits the number of updates. `shuffle` seeds a random worklist order, to test that it does not matter.
    Threads may share a solver; they take turns.
    """

    def __init__(self, context: Any = None, *, budget: int | None = None, shuffle: int | None = None) -> None:
        self.context = context
        self.updates = 0
        self._has_budget = budget is not None
        self._budget = math.inf if budget is None else budget
        self._shuffle = shuffle
        self._deepest = _DEEPEST if shuffle is None else 0
        self._stages: dict[Kind, Stage] = {}
        self._shared: dict[Callable[[Any], Any], Any] = {}
        self._running: list[Element[Any]] = []
        self._busy: set[Stage] = set()
        """The stages that may have elements to run or to narrow. It is empty between questions."""
        self._failure: BaseException | None = None
        self._warned = False
        self._lock = RLock()
        self._answers: dict[Any, dict[Any, Any]] = {}
        """For each kind that has a shortcut, the answers given so far."""

    def __getitem__(self, query: tuple[type[Answering[Answer]], Any]) -> Answer:
        kind: Any
        kind, key = query
        if kind not in self._stages:
            self._stage(kind)
        answer: Answer = self._by_shortcut(kind, key) if kind in self._answers else self.state(kind, key).answer
        return answer

    def state(self, kind: type[E], key: Any) -> E:
        """The solved element that answers for `key`, with its `known` and `assumed` parts."""
        with self._lock:
            self._check_usable()
            stage = self._stages.get(kind) or self._stage(kind)
            is_nested = bool(self._running)  # an element is asking, or a shared table that it uses
            if is_nested:
                self._link_final(self._running[-1], stage)
            try:
                element: Any = self._find(stage, key, run_now=True)
                if self._busy:
                    self._drain(stage)
                if self._failure:  # an element caught the error of one that it asked
                    raise self._failure
            except _OutOfBudget:
                if is_nested:
                    raise
                self._give_up()
                element = self._find(stage, key, run_now=False)
            except BaseException as error:
                if not is_nested and (self._running or self._busy or not isinstance(error, Exception)):
                    self._failure = error
                raise
            return element  # type: ignore[no-any-return]

    def states(self, kind: type[E], keys: Iterable[Any] | None = None) -> list[E]:
        """The solved elements for many keys, by default for all of `kind.positions`.

        Each is solved to the end before the next is made, so on code without cycles most run only once.
        """
        with self._lock:
            self._check_usable()
            stage = self._stage(kind)
            keys = list(kind.positions(self) if keys is None else keys)
            if self._shuffle is not None:  # so that all of them are shuffled together
                for key in keys:
                    self._find(stage, key, run_now=False)
            return [self.state(kind, key) for key in keys]

    def why(self, kind: Kind, key: Any, part: Any = None) -> Explanation:
        """A shortest chain of causes for the answer at `key`, or for one `part` of it, such as a bit."""
        with self._lock:
            self._check_usable()
            return kind.explain(self, key, part)

    def validate(self, kind: Kind, keys: Iterable[Any] | None = None) -> str:
        """Test `kind`, and every kind that it reads, at `keys` or all its positions. Return a line on what was tried.

        It raises ElementError if a lattice breaks a law, an element is not monotone, or an order changes an answer.
        """
        from dfx.solver._validation import validate

        self._check_usable()
        return validate(self._twin, kind, None if keys is None else list(keys))

    def _twin(self, shuffle: int | None) -> Self:
        """A solver for the same context, with no answers and no budget."""
        twin = object.__new__(type(self))
        vars(twin).update(vars(self))
        Solver.__init__(twin, self.context, shuffle=shuffle)
        return twin

    def shared(self, build: Callable[[Self], Shared]) -> Shared:
        """`build(self)`, computed once: a table that many elements read."""
        if build not in self._shared:
            with self._lock:
                if build not in self._shared:
                    self._shared[build] = build(self)
        table: Shared = self._shared[build]
        return table

    def _by_shortcut(self, kind: Kind, key: Any) -> Any:
        self._check_usable()
        answers = self._answers[kind]
        if key.__hash__ and (answer := answers.get(key)) is not None:
            return answer
        with self._lock:
            answer = kind.shortcut(self, key)
            return answers.setdefault(key, self.state(kind, key).answer if answer is None else answer)

    def _rebuild_causes(self, kind: Kind, key: Any, part: Any) -> Explanation:
        from dfx.solver._causes import rebuild_causes

        return rebuild_causes(self.state(kind, key), part)

    def _check_usable(self) -> None:
        if self._failure:
            raise ElementError(f"this solver cannot be used, as it was stopped half way by {self._failure!r}")

    def _stage(self, kind: Kind) -> Stage:
        with self._lock:
            if kind not in self._stages:
                stage = Stage(kind, self._shuffle)
                if not self._has_budget and vars(kind).get("shortcut"):  # a subclass may find other answers
                    self._answers[kind] = {}
                self._stages[kind] = stage
            return self._stages[kind]

    def _find(self, stage: Stage, key: Any, *, run_now: bool) -> Element[Any]:
        """Return the element for `key`. If it is new, run it at once or put it on the worklist."""
        try:
            if (element := stage.by_key.get(key)) is not None:
                return element
            located = stage.by_key
        except TypeError:  # `locate` may accept a key that is not hashable
            located = None
        position = stage.kind.locate(self, key)
        if is_new := (element := stage.by_position.get(position)) is None:
            element = stage.by_position[position] = stage.kind(self, position)
            element._resolved, element._todo = stage.inputs, _INITIALIZE | _UPDATE
        assert element is not None
        if located is not None:
            located[key] = element
        if is_new and run_now and len(self._running) < self._deepest:
            self._run(stage, element)
        elif is_new:
            stage.worklist.append(element)
            self._busy.add(stage)
        return element

    def _dependency(self, asker: Element[Any], kind: Any, key: Any) -> Element[Any]:
        """Running a new element at once spares the asker a second update.

        It waits while the asker is initialized, as that may still `know` more and must not be read until then.
        """
        reader, stage = self._stages[type(asker)], self._stages.get(kind) or self._stage(kind)
        if stage not in reader.reads:
            link(reader, stage, self._stages.values(), final=False)
        return self._find(stage, key, run_now=asker._initialized)

    def _link_final(self, asker: Element[Any], stage: Stage) -> None:
        # Solving for `final` nests at most once per kind, because `link` refuses cycles.
        reader = self._stages[type(asker)]
        if not reader.reads.get(stage):
            link(reader, stage, self._stages.values(), final=True)

    def _final(self, asker: Element[Any], kind: Any, key: Any) -> Any:
        self._link_final(asker, self._stages.get(kind) or self._stage(kind))
        return self[kind, key]

    def _drain(self, goal: Stage) -> None:
        """First find out what depends on what, then iterate in that order, and last narrow what was widened."""
        while busy := [stage for stage in goal.needs if stage in self._busy]:
            if stage := next((stage for stage in busy if stage.worklist.new), None):
                while stage.worklist.new:
                    self._run(stage, stage.worklist.pop())
            elif any(stage.worklist.unordered for stage in busy):
                if len(busy) == 1 and (element := busy[0].worklist.pop_lone()):
                    self._run(busy[0], element)
                else:
                    put_in_order(goal.needs)
            elif stage := next((stage for stage in busy if stage.worklist.ordered), None):
                worklist = stage.worklist
                while (worklist.ordered or worklist.new) and not worklist.unordered:
                    self._run(stage, worklist.pop())
            else:
                if any(stage.to_narrow for stage in busy):
                    from dfx.solver._replay import narrow

                    narrow(self, goal.needs)
                self._busy.difference_update(goal.needs)

    def _run(self, stage: Stage, element: Element[Any]) -> None:
        self._running.append(element)
        if self.updates >= self._budget:
            raise _OutOfBudget
        self.updates += 1
        todo, element._todo = element._todo, 0
        try:
            if todo & _INITIALIZE:
                element.initialize()
                element._initialized = True
            if todo & _UPDATE and stage.has_update and element.assumed != element.known:
                _update(element)
            if element.assumed is not element._published and element.assumed != element._published:
                self._publish(stage, element)
            elif element._went_around:
                element._went_around = False
        except ElementError as error:
            self._failure = error
            raise
        except Exception as error:
            self._failure = blame(self._running[-1], error)
            raise self._failure from error
        self._running.pop()

    def _publish(self, stage: Stage, element: Element[Any]) -> None:
        if element.lattice.patience is not None and element.widens:
            self._widen(stage, element, element.lattice.patience)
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
                if asker._published is not asker.known:  # otherwise it can change no more
                    self._schedule(asker, _UPDATE, element)

    def _widen(self, stage: Stage, element: Element[Any], patience: int) -> None:
        element._changes += 1
        if element._went_around:
            element._trips += 1
        # The second test ends a cycle whose head declines to widen.
        if (element._went_around and element._trips > patience) or element._changes > patience + _MOST_EXTRA_CHANGES:
            exact = element.assumed
            element.join(element.widen(element._published, exact))
            if element.assumed != exact:
                element._widened = True
                stage.to_narrow[element] = None
                self._busy.add(stage)

    def _schedule(self, element: Element[Any], todo: int, cause: Element[Any]) -> None:
        # Every cycle has an edge that does not go forward in the order.
        if element._order is not None and (cause._order is None or cause._order >= element._order):
            element._went_around = True
        if not element._todo:
            stage = self._stages[type(element)]
            stage.worklist.append(element)
            self._busy.add(stage)
        element._todo |= todo

    def _give_up(self) -> None:
        """Make pessimistic every element with work left, and all that depend on one."""
        unsolved = [*self._running, *(element for stage in self._busy for element in stage.worklist.take_all())]
        self._running.clear()
        self._busy.clear()
        for element in unsolved:
            if not element.cut_short:
                element.cut_short = True
                element.assumed = element._published = element.known
                unsolved += element._dependents()
        if not self._warned:
            self._warned = True
            message = f"the budget of {self._budget} updates ran out; unsolved answers are the pessimistic ones"
            warnings.warn(message, BudgetWarning, stacklevel=3)


def _update(element: Element[Any]) -> None:
    before, known = element.assumed, element.known
    found = element.update()
    if element.known is not known:
        raise RuleBroken("what is known is fixed once `initialize` has run")
    if before is not element.assumed and before is not element.lattice.best:
        _check_direction(element, before, element.assumed)
    if found is not None:
        # It is compared with the last one returned, since edges and widening may have moved `assumed` further.
        if found is not element._returned and element._returned is not element.lattice.best:
            _check_direction(element, element._returned, found)
        element._returned = found
        element.join(found)


def _check_direction(element: Element[Any], old: Any, new: Any) -> None:
    lattice = element.lattice
    if not lattice.covers(lattice.join(lattice.best, new), old):
        raise RuleBroken(f"`update` moved the wrong way, from {lattice.show(old)} to {lattice.show(new)}")
