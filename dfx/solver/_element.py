"""An element: a state at a position, the rules that update it, and the errors that those can raise."""

from __future__ import annotations

import enum
from collections.abc import Callable, Hashable, Iterable
from types import FunctionType
from typing import Any, Generic, NamedTuple, Protocol, TypeVar

from dfx._errors import DfxError, describe, suggest
from dfx.solver._lattices import Lattice


class ElementError(DfxError):
    """An element raised an exception or broke one of the solver's rules."""


class BudgetWarning(UserWarning):
    """The budget of updates ran out, so some answers are the pessimistic ones."""


class RuleBroken(Exception):
    """Raised inside an element; the solver turns it into an ElementError that names the element."""


def blame(element: Any, error: Exception) -> ElementError:
    """Wrap an exception from an element's code in an ElementError that names the element and its position."""
    problem = describe(error).removeprefix(f"{RuleBroken.__name__}: ")
    place = getattr(element.position, "location", None)
    return ElementError(f"in {element._author} at {element.position}: {problem}", place)


class Step(NamedTuple):
    """One link of a chain: what happens, the thing (an op, for IR) where it does, and the position it is about."""

    text: str
    at: Any = None
    position: Any = None

    def __str__(self) -> str:
        return self.text if self.at is None else f"{self.text}: {self.at}"


class Explanation(NamedTuple):
    """An answer, and the steps from it to its first cause."""

    headline: str
    steps: tuple[Step, ...] = ()

    def lines(self, *, fold: bool = True) -> list[str]:
        """The text, with the middle of a long chain left out unless `fold` is False."""
        steps: list[object] = list(self.steps)
        if fold and len(steps) > 12:
            steps[5:-5] = [f"... {len(steps) - 10} more steps ..."]
        return [self.headline, *(f"  {step}" for step in steps)]

    def __str__(self) -> str:
        return "\n".join(self.lines())


T = TypeVar("T")


Shared = TypeVar("Shared")
Transfer = Callable[[Any], Any]
Answer = TypeVar("Answer", covariant=True)


class HasLattice(Protocol[T]):
    @property
    def lattice(self) -> Lattice[T]: ...


class Answering(Protocol[Answer]):
    """A kind of element as type checkers see it: its answers have its lattice's type, unless it overrides `answer`."""

    @property
    def answer(self) -> Answer: ...


class Solving(Protocol):
    """The solver, as the elements that it runs see it."""

    context: Any

    def shared(self, build: Callable[[Any], Shared]) -> Shared: ...
    def state(self, kind: Any, key: Any) -> Any: ...
    def _dependency(self, asker: Element[Any], kind: Any, key: Any) -> Element[Any]: ...
    def _final(self, asker: Element[Any], kind: Any, key: Any) -> Any: ...


class Resolution(enum.Enum):
    """What happens to an element when one that it depends on becomes invalid."""

    REQUIRED = "it goes to its pessimistic fixpoint"
    OPTIONAL = "it sees the change like any other"


REQUIRED, OPTIONAL = Resolution.REQUIRED, Resolution.OPTIONAL


_HOOKS = ("initialize", "update", "transfer", "boundary", "along", "claim_holds")
"""The methods whose defaults do nothing, and say nothing of it."""


class StandingEdge(NamedTuple):
    """A standing edge, kept by the element that it starts from."""

    dependent: Element[Any]
    transfer: Transfer | None
    required: bool


def _differ(one: Lattice[Any], other: Lattice[Any]) -> bool:
    """Whether the values of one lattice are plainly not values of the other."""
    are_related = isinstance(one, type(other)) or isinstance(other, type(one))
    return not are_related and type(one.best) is not type(other.best)


def refuse_misspelt_methods(kind: type) -> None:
    """Refuse a method that no other calls, and whose name is close to that of a hook which `kind` does not override."""
    own = [each for each in kind.__mro__ if each.__module__.partition(".")[0] not in ("dfx", "analyses")]
    items = {name: getattr(item, "__func__", item) for each in own for name, item in vars(each).items()}
    methods = {name: item for name, item in items.items() if isinstance(item, FunctionType)}
    called = {name for method in methods.values() for name in method.__code__.co_names}
    missing = [hook for hook in _HOOKS if hasattr(kind, hook) and hook not in methods]
    for name in methods.keys() - called - set(_HOOKS):
        if not name.startswith("_") and (
            meant := suggest("initialize" if name == "init" else name, missing, cutoff=0.8)
        ):
            raise ElementError(f"nothing calls the method {name} of {kind.__name__}{meant}")


class Element(Generic[T]):
    """Subclass this, set `lattice`, and write `initialize`, `update` or both.

    `assumed` starts at the lattice's best value and moves towards `known`, the worst that is possible.
    `because` and `at`, wherever they are taken, cost nothing while solving and become the steps of `why`.
    """

    lattice: Lattice[T]
    assumed: T
    known: T
    position: Any
    cut_short = False
    """Whether the budget ran out before this element was solved."""
    widens = True
    """Set this to False to keep an infinite lattice from widening here. Every cycle needs an element that widens."""

    # The solver's bookkeeping. Defaults live on the class, which makes a new element cheap.
    _todo = 0
    _changes = 0
    _order: int | None = None
    _cycle_end = 0
    _went_around = False  # whether it waits because of a change that came back around a cycle
    _ran_alone = False
    _trips = 0
    _widened = False
    _narrowings = 0
    _initialized = False
    _published: T
    _returned: T
    _resolved: dict[Any, dict[Any, Element[Any]]] = {}  # noqa: RUF012 - replaced by its stage's `inputs`
    _edges: list[StandingEdge] | None = None
    _askers: dict[Element[Any], bool] | None = None

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if (lattice := cls.__dict__.get("lattice")) is not None:
            for name in ("assumed", "_published", "_returned"):
                setattr(cls, name, lattice.best)
            setattr(cls, "known", lattice.worst)  # noqa: B010 - mypy allows no generic attribute on a class

    def __init__(self, solver: Solving, position: Hashable) -> None:
        self._solver = solver
        self.position = position

    def initialize(self) -> None:
        """Runs once: say what is known, join what holds here, and declare standing edges."""

    def update(self) -> T | None:
        """Runs after `initialize`, and again when something it asked for changes. May return the value it found."""
        return None

    def widen(self, old: T, new: T) -> T:
        """The lattice's `widen`. Override it to use what is known about the position."""
        return self.lattice.widen(old, new)

    @classmethod
    def positions(cls, solver: Any) -> Iterable[Hashable]:
        """Everywhere that this kind has an answer, if that can be listed."""
        return ()

    @classmethod
    def locate(cls, solver: Any, key: Any) -> Hashable:
        """The position that answers for `key`. Override it to let many keys share one element, or to refuse a key."""
        position: Hashable = key
        return position

    @classmethod
    def shortcut(cls, solver: Any, key: Any) -> Any:
        """The answer at `key`, where it needs no fixpoint; otherwise None. It spares making and running an element.

        It must equal what the element would find, which is what `why` explains. A solver with a budget does not use it.
        """
        return None

    @classmethod
    def explain(cls, solver: Any, key: Any, part: Any = None) -> Explanation:
        """Why the answer at `key`, or one `part` of it, holds."""
        explanation: Explanation = solver._rebuild_causes(cls, key, part)
        return explanation

    @property
    def context(self) -> Any:
        """What the solver was made with."""
        return self._solver.context

    @property
    def _author(self) -> str:
        """The name of the user's class whose code this element runs."""
        return type(self).__name__

    @property
    def subject(self) -> str:
        """What the steps of `why` call the position."""
        return str(self.position)

    @property
    def answer(self: HasLattice[Shared]) -> Shared:
        """What `ask`, `final` and users get for this element."""
        answer: Shared = self.lattice.export(self.assumed)  # type: ignore[attr-defined]
        return answer

    @property
    def is_valid(self) -> bool:
        return self.lattice.is_valid(self.assumed)

    @property
    def is_at_fixpoint(self) -> bool:
        """Whether `assumed` has met `known`, so that it cannot move again."""
        return self.assumed == self.known

    def __str__(self) -> str:
        return self.lattice.show(self.assumed)

    def shared(self, build: Callable[[Any], Shared]) -> Shared:
        """`build(solver)`, computed once for all elements."""
        return self._solver.shared(build)

    def join(self, value: T, because: str = "", at: object = None) -> None:
        """Give up assuming anything better than `value`."""
        lattice = self.lattice
        value = lattice.join(self.assumed, value)
        self.assumed = value if self.known is lattice.worst else lattice.clamp(value, self.known)

    def know(self, value: T) -> None:
        """State as proven that the answer is no worse than `value`."""
        if self._initialized:
            raise RuleBroken("what is known is fixed once `initialize` has run")
        self.known = self.lattice.clamp(self.lattice.join(self.lattice.best, value), self.known)
        self.assumed = self.lattice.clamp(self.assumed, self.known)

    def indicate_optimistic_fixpoint(self) -> None:
        """Take what is assumed as known."""
        self.know(self.assumed)

    def indicate_pessimistic_fixpoint(self, because: str = "", at: object = None) -> None:
        """Assume no more than what is known."""
        self.join(self.known, because, at)

    def inherit(
        self,
        kind: type[Element[Any]],
        key: Any,
        transfer: Transfer | None = None,
        resolution: Resolution = OPTIONAL,
        *,
        because: str = "",
        at: object = None,
    ) -> None:
        """Declare a standing edge: join the other element's value, through `transfer`, now and whenever it changes."""
        if self._initialized:
            raise RuleBroken("standing edges are declared in `initialize`; `update` can `ask`")
        other = self._solver._dependency(self, kind, key)
        if transfer is None and other.lattice is not self.lattice and _differ(self.lattice, other.lattice):
            names = [type(lattice).__name__ for lattice in (self.lattice, other.lattice)]
            raise RuleBroken(
                f"its lattice is {names[0]} and that of {kind.__name__} is {names[1]}; give `inherit` a transfer"
            )
        edge = StandingEdge(self, transfer, resolution is REQUIRED)
        if other._edges is None:
            other._edges = [edge]
        else:
            other._edges.append(edge)
        other._push(edge)

    def ask(self, kind: type[Answering[Answer]], key: Any, resolution: Resolution = OPTIONAL) -> Answer:
        """The other element's answer so far. `update` runs again when it changes."""
        if not self._initialized:
            raise RuleBroken("`initialize` runs only once, so it cannot `ask`; use `inherit`, `final` or `update`")
        try:
            other = self._resolved[kind].get(key)
        except (KeyError, TypeError):
            other = None
        if other is None:
            other = self._solver._dependency(self, kind, key)
        if (askers := other._askers) is None:
            askers = other._askers = {}
        if resolution is REQUIRED:
            askers[self] = True
            if not other.is_valid:
                self.indicate_pessimistic_fixpoint()
        elif self not in askers:
            askers[self] = False
        answer: Answer = other.answer
        return answer

    def final(self, kind: type[Answering[Answer]], key: Any) -> Answer:
        """The answer of another kind, which is solved to the end first. It may be used in any way."""
        answer: Answer = self._solver._final(self, kind, key)
        return answer

    def _push(self, edge: StandingEdge) -> None:
        dependent, transfer, required = edge
        if required and not self.is_valid:
            dependent.indicate_pessimistic_fixpoint()
        else:
            dependent.join(transfer(self.assumed) if transfer else self.assumed)

    def _transfers(self) -> Iterable[tuple[object, Lattice[Any], Transfer, list[Any]]]:
        """For `validate`, the functions that `update` is made of: each with its place, its lattice and some inputs."""
        return ()

    def _dependents(self) -> list[Element[Any]]:
        askers = list(self._askers or ())
        return [edge.dependent for edge in self._edges] + askers if self._edges else askers
