"""Tests an analysis on the values that occur in one problem: its lattice's laws, monotonicity, and order independence.

These are the assumptions under which the solver's answer is the one least fixpoint (Kam and Ullman, 1977). A test can
refute them, and cannot prove them.
"""

from __future__ import annotations

import random
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import islice, permutations
from typing import Any

from dfx.graphs import reachable
from dfx.solver._element import Element, ElementError, RuleBroken, Transfer, blame
from dfx.solver._lattices import Lattice, check_laws
from dfx.solver._replay import Kind, Replay

_SHUFFLES = 3
_MOST_INPUTS = 8  # of one element, that are varied
_MOST_VALUES = 4  # that are tried for one input, and that the laws are checked on together
_MOST_LAW_CHECKS = 100  # for one lattice, as each is cubic in its samples


def validate(new_solver: Callable[[int | None], Any], kind: Kind, keys: list[Any] | None) -> str:
    """`new_solver` makes an empty solver from a seed for its worklist, or from None for the usual order."""
    usual = _Solved(new_solver(None), kind, keys, lambda keys: None)
    others = [_Solved(new_solver(None), kind, keys, list.reverse, "the questions are reversed")]
    for seed in range(_SHUFFLES):
        how = f"the work is shuffled with the seed {seed}"
        others.append(_Solved(new_solver(seed), kind, keys, random.Random(seed).shuffle, how))
    checks = _Checks([usual, *others])
    elements = usual.elements()
    for element in elements:
        with _blaming(element):
            checks.check(element)
    widened = _check_order(kind, usual, others)
    tried = (
        f"{len(elements):,} elements, {checks.comparisons:,} tests of monotonicity, "
        f"{checks.law_checks.total():,} of the laws, and {len(others) + 1} orders"
    )
    return f"{tried}; {widened:,} answers were widened, so the order may change them" if widened else tried


class _Solved:
    """The problem, solved in one order, with the values that each element had on the way."""

    def __init__(
        self, solver: Any, kind: Kind, keys: list[Any] | None, reorder: Callable[[list[Any]], None], how: str = ""
    ) -> None:
        self.solver, self.how = solver, how
        self.history: dict[tuple[Kind, Any], list[Any]] = {}
        publish = solver._publish

        def recording(stage: Any, element: Element[Any]) -> None:
            publish(stage, element)
            self.history.setdefault((type(element), element.position), []).append(element.assumed)

        solver._publish = recording
        solver._stage(kind)
        self.keys = list(kind.positions(solver)) if keys is None else keys
        reorder(questions := list(self.keys))
        solver.states(kind, questions)

    def elements(self) -> list[Element[Any]]:
        """Those of the kinds that are read come first, as a fault in one spreads to its readers."""
        stages = sorted(self.solver._stages.values(), key=lambda stage: len(stage.needs))
        return [element for stage in stages for element in stage.by_position.values()]

    def widened(self) -> set[Element[Any]]:
        """The elements that may depend on a widened value. Reads through `final` are known only by kind."""
        stages = self.solver._stages.values()
        widening = {stage for stage in stages if any(map(_is_widened, stage.by_position.values()))}
        starts = [element for element in self.elements() if _is_widened(element)]
        for stage in stages:
            if any(is_final and not widening.isdisjoint(read.needs) for read, is_final in stage.reads.items()):
                starts += stage.by_position.values()
        return set(reachable(starts, Element._dependents))


def _is_widened(element: Element[Any]) -> bool:
    return element._widened or not element.lattice.is_exact


class _Checks:
    """The checks of single elements, which replay each on other values of its inputs."""

    def __init__(self, solutions: list[_Solved]) -> None:
        self._solutions = solutions
        self._lawful: set[tuple[Lattice[Any], frozenset[str]]] = set()
        self.law_checks: Counter[Lattice[Any]] = Counter()
        self.comparisons = 0

    def check(self, element: Element[Any]) -> None:
        lattice, replay = element.lattice, Replay(element)
        value = replay.value()
        joined = [lattice.join(lattice.best, each) for each, _, _ in replay.joins]
        self._check_laws(lattice, [element.assumed, *joined, *self._earlier_values(element)])
        if not lattice.is_exact:  # a better input can then give a worse answer, and no fault is to blame
            return
        for transfer in element._transfers():
            self._check_transfer(*transfer)
        for source in replay.inputs[:_MOST_INPUTS]:
            for supposed in (source.lattice.best, *self._earlier_values(source)):
                if source.lattice.covers(source.assumed, supposed):  # narrowing may have passed it
                    better = Replay(element, {source: supposed}).value()
                    self._compare(element, source, (supposed, source.assumed), (better, value))
            if source.assumed != source.known:
                try:
                    worse = Replay(element, {source: source.known}).value()
                except Exception:  # the user's code need not handle a value that never occurs
                    continue
                self._compare(element, source, (source.assumed, source.known), (value, worse))
        if not lattice.covers(element.assumed, value):
            raise RuleBroken(
                f"it was solved as {element}, but gives {lattice.show(value)} when it runs again; "
                "it must have no side effects, and read other elements only through `ask`, `inherit` and `final`"
            )

    def _earlier_values(self, element: Element[Any]) -> list[Any]:
        found: list[Any] = []
        for solution in self._solutions:
            for value in solution.history.get((type(element), element.position), ()):
                if len(found) < _MOST_VALUES and value != element.assumed and value not in found:
                    found.append(value)
        return found

    def _compare(
        self, element: Element[Any], source: Element[Any], inputs: tuple[Any, Any], outputs: tuple[Any, Any]
    ) -> None:
        self.comparisons += 1
        if not element.lattice.covers(outputs[1], outputs[0]):
            (better, worse), (first, second) = map(source.lattice.show, inputs), map(element.lattice.show, outputs)
            raise RuleBroken(
                f"it is not monotone: when {source._author} of {source.subject} worsens from {better} to {worse}, "
                f"it goes from {first} to {second}; to use a finished answer in any way, read it with `final`"
            )

    def _check_transfer(self, place: object, lattice: Lattice[Any], transfer: Transfer, states: list[Any]) -> None:
        """The first of `states` is the real input. The others occur near it."""
        results = [lattice.join(lattice.best, transfer(states[0]))]
        self._check_laws(lattice, [*results, *states])
        inputs = states[:1]
        for state in (lattice.best, *states[1:]):
            with suppress(Exception):  # the user's code may count on what earlier ops put in the state
                results.append(lattice.join(lattice.best, transfer(state)))
                inputs.append(state)
        for (better, first), (worse, second) in permutations(zip(inputs, results, strict=True), 2):
            if lattice.covers(worse, better):
                self.comparisons += 1
                if not lattice.covers(second, first):
                    raise RuleBroken(
                        f"`transfer` is not monotone for {place}: it turns {lattice.show(better)} into "
                        f"{lattice.show(first)}, but the worse {lattice.show(worse)} into {lattice.show(second)}"
                    )

    def _check_laws(self, lattice: Lattice[Any], values: Iterable[Any]) -> None:
        """Only values that meet in one element are combined, since ranges of two widths, say, have no join."""
        if self.law_checks[lattice] == _MOST_LAW_CHECKS:
            return
        samples = dict(islice({lattice.show(value): value for value in values}.items(), _MOST_VALUES))
        if (key := (lattice, frozenset(samples))) not in self._lawful:
            self._lawful.add(key)
            self.law_checks[lattice] += 1
            try:
                check_laws(lattice, samples.values())
            except AssertionError as error:
                raise RuleBroken(str(error)) from None


def _check_order(kind: Kind, usual: _Solved, others: list[_Solved]) -> int:
    """Compare the answers of all orders, and of the kind's shortcut. Return how many were exempt, being widened."""
    exempt: set[int] = set()
    widened = usual.widened()
    for other in others:
        widened_there = other.widened()
        for index, (key, twin_key) in enumerate(zip(usual.keys, other.keys, strict=True)):
            element, twin = usual.solver.state(kind, key), other.solver.state(kind, twin_key)
            with _blaming(element):
                if element in widened or twin in widened_there:
                    exempt.add(index)
                elif not _same(element.lattice, element.assumed, twin.assumed):
                    raise RuleBroken(f"its answer depends on the order: it is {element}, but {twin} if {other.how}")
    for key in usual.keys if kind in usual.solver._answers else ():
        element = usual.solver.state(kind, key)
        with _blaming(element):
            answer = usual.solver[kind, key]
            if element not in widened and not _same(element.lattice, answer, element.answer):
                raise RuleBroken(f"its `shortcut` gives {answer}, but solving it gives {element.answer}")
    return len(exempt)


def _same(lattice: Lattice[Any], a: Any, b: Any) -> bool:
    """Values may hold objects that each solver makes for itself, so equal texts count too."""
    with suppress(Exception):  # an answer need not be a value of the lattice
        return bool(a == b or lattice.show(a) == lattice.show(b))
    return str(a) == str(b)


@contextmanager
def _blaming(element: Element[Any]) -> Iterator[None]:
    try:
        yield
    except ElementError:
        raise
    except Exception as error:
        raise blame(element, error) from error
