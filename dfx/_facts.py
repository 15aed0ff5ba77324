"""Facts: a solver over one state of one program."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

from dfx.dialects import Dialect
from dfx.explorer import Action, Explorer
from dfx.ir import Program, StaleError
from dfx.solver import Element, Solver


class Facts(Solver):
    """`facts[Kind, value]` gives an answer, solving it first if need be. Editing the program makes facts stale."""

    def __init__(
        self,
        program: Program,
        *,
        dialects: Iterable[Dialect] = (),
        actions: Mapping[str, Action] | None = None,
        budget: int | None = None,
    ) -> None:
        self.program = program
        self._settings: dict[str, Any] = {"dialects": tuple(dialects), "actions": actions, "budget": budget}
        self.explorer = Explorer(program, dialects=self._settings["dialects"], actions=actions)
        self._snapshot = program.module._snapshot
        super().__init__(self.explorer, budget=budget)

    def with_dialects(self, *dialects: Dialect) -> Facts:
        """New facts about the same program, for which these tables replace rows. They answer "what if"."""
        settings: dict[str, Any] = {**self._settings, "dialects": (*self._settings["dialects"], *dialects)}
        return Facts(self.program, **settings)

    def refreshed(self) -> Facts:
        """These facts, or new ones with the same settings if the program has been edited since."""
        return Facts(self.program, **self._settings) if self._snapshot.stale else self

    def with_executables(self) -> Facts:
        """Facts that also see the device code in IREE's executables. If these do not, they become stale."""
        self.program.enter_executables()
        return self.refreshed()

    def graph(self, of: str, *kinds: type[Element[Any]]) -> Any:
        """A networkx MultiDiGraph of "flows", "calls", "control", or the "dependencies" of `kinds`."""
        from dfx._export import OF_A_PROGRAM, dependencies

        self._check_usable()
        if of == "dependencies" and kinds:
            return dependencies(self, kinds)
        if of in OF_A_PROGRAM and not kinds:
            return OF_A_PROGRAM[of](self.explorer)
        raise ValueError('ask for "flows", "calls" or "control", or for "dependencies" and the kinds of element')

    def _check_usable(self) -> None:
        if self._failure or self._snapshot.stale:
            super()._check_usable()
            raise StaleError("these facts are from before the program was edited; solve it again")


def solve(
    program: Program,
    *kinds: type[Element[Any]],
    dialects: Iterable[Dialect] = (),
    actions: Mapping[str, Action] | None = None,
    budget: int | None = None,
) -> Facts:
    """Solve `kinds` everywhere in `program`. Any other kind is solved when it is asked for.

    `dialects` and `actions` are the Explorer's; `budget` limits the number of updates.
    """
    facts = Facts(program, dialects=dialects, actions=actions, budget=budget)
    for kind in kinds:
        facts._stage(kind)  # refuses what is not an element
        for key in kind.positions(facts):
            facts[kind, key]  # unlike `states`, this takes shortcuts
    return facts
