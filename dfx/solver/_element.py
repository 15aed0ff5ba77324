"""An element: a state at a position, and the rules that move it."""

from __future__ import annotations

import enum
from collections.abc import Callable, Hashable, Iterable
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from dfx.solver._errors import RuleBroken
from dfx.solver._state import State

if TYPE_CHECKING:
    from dfx.solver._causes import Explanation
    from dfx.solver._solver import Solver

T = TypeVar("T")
Shared = TypeVar("Shared")
Transfer = Callable[[Any], Any]


class Resolution(enum.Enum):
    """What happens to an element when one that it depends on becomes invalid."""

    REQUIRED = "it goes to its pessimistic fixpoint"
    OPTIONAL = "it sees the change like any other"


REQUIRED, OPTIONAL = Resolution.REQUIRED, Resolution.OPTIONAL


class Edge(NamedTuple):
    """A standing edge, kept by the element that it starts from."""

    heir: Element[Any]
    transfer: Transfer | None
    required: bool


class Element(State[T]):
    """Subclass this, set `lattice`, and write `initialize`, `update` or both.

    `because` and `at`, wherever they are taken, cost nothing while solving and become the steps of `why`.
    """

    position: Any
    cut_short = False
    """Whether the budget ran out before this element was solved."""
    widens = True
    """Set this to False where no cycle can pass, to keep an infinite lattice from widening there."""

    # The solver's bookkeeping. Defaults live on the class, which makes a new element cheap.
    _todo = 0
    _changes = 0
    _initialized = False
    _published: T
    _returned: T
    _edges: list[Edge] | None = None
    _askers: dict[Element[Any], bool] | None = None

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if (lattice := cls.__dict__.get("lattice")) is not None:
            for name in ("assumed", "_published", "_returned"):
                setattr(cls, name, lattice.best)
            setattr(cls, "known", lattice.worst)  # noqa: B010 - mypy allows no generic attribute on a class

    def __init__(self, solver: Solver, position: Hashable) -> None:
        self._solver = solver
        self.position = position

    def initialize(self) -> None:
        """Runs once: say what is known, join what holds here, and declare standing edges."""

    def update(self) -> T | None:
        """Runs after `initialize`, and again when something it asked for changes. May return the value it found."""
        return None

    def rank(self) -> Any:
        """Override this to order the worklist: of the waiting elements of one kind, the lowest rank runs first.

        In a tall lattice, ranking each element after those that it reads saves sending every passing value along.
        """
        return 0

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
    def explain(cls, solver: Any, key: Any, part: Any = None) -> Explanation:
        """Why the answer at `key`, or one `part` of it, holds."""
        from dfx.solver._causes import rebuild_causes

        return rebuild_causes(solver, solver.state(cls, key), part)

    @property
    def context(self) -> Any:
        """What the solver was made with."""
        return self._solver.context

    @property
    def subject(self) -> str:
        """What the steps of `why` call the position."""
        return str(self.position)

    @property
    def answer(self) -> Any:
        """What `ask`, `final` and users get for this element."""
        return self.lattice.export(self.assumed)

    def shared(self, build: Callable[[Any], Shared]) -> Shared:
        """`build(solver)`, computed once for all elements."""
        return self._solver.shared(build)

    def join(self, value: T, because: str = "", at: object = None) -> None:
        """Give up assuming anything better than `value`."""
        State.join(self, value)

    def know(self, value: T) -> None:
        if self._initialized:
            raise RuleBroken("what is known is fixed once `initialize` has run")
        super().know(value)

    def indicate_pessimistic_fixpoint(self, because: str = "", at: object = None) -> None:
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
        edge = Edge(self, transfer, resolution is REQUIRED)
        if other._edges is None:
            other._edges = [edge]
        else:
            other._edges.append(edge)
        other._push(edge)

    def ask(self, kind: type[Element[Any]], key: Any, resolution: Resolution = OPTIONAL) -> Any:
        """The other element's answer so far. `update` runs again when it changes."""
        if not self._initialized:
            raise RuleBroken("`initialize` runs only once, so it cannot `ask`; use `inherit`, `final` or `update`")
        other = self._solver._dependency(self, kind, key)
        if other._askers is None:
            other._askers = {}
        required = other._askers[self] = resolution is REQUIRED or other._askers.get(self, False)
        if required and not other.is_valid:
            self.indicate_pessimistic_fixpoint()
        return other.answer

    def final(self, kind: type[Element[Any]], key: Any) -> Any:
        """The answer of another kind, which is solved to the end first. It may be used in any way."""
        return self._solver._final(self, kind, key).answer

    def _push(self, edge: Edge) -> None:
        heir, transfer, required = edge
        if required and not self.is_valid:
            heir.indicate_pessimistic_fixpoint()
        else:
            heir.join(transfer(self.assumed) if transfer else self.assumed)
