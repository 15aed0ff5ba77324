"""Rewrites: functions from facts to a plan, and the one driver that applies them."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any, overload

from dfx._errors import DfxError, Location, describe
from dfx._facts import Facts
from dfx.dialects import Dialect
from dfx.ir import EditError, Plan, Program, Remark, StaleError

_UNWATCHED_ROUNDS = 16
_SPARE_ROUNDS, _SPARE_OPS = 1_000, 200_000
Repeat = bool | Callable[[Facts], bool]


class Rewrite:
    """Made by `@rewrite`. Calling it edits a program and returns the remarks."""

    def __init__(self, plan: Callable[..., Plan], *, repeat: Repeat, needs: str | None) -> None:
        self.plan = plan
        """The function itself, to see what would be done without doing it."""
        self.name = plan.__name__.replace("_", "-")
        self.__doc__ = plan.__doc__
        self.needs = needs
        """The name of a rewrite that must run later, because this one alone leaves the program incorrect."""
        self._repeat = repeat

    def __call__(self, program: Program, facts: Facts | None = None, **options: Any) -> list[Remark]:
        if facts is None:
            facts = Facts(program, dialects=self._own_dialects())
        elif facts.program is not program:
            raise StaleError(f"{self.name} was given facts about another program")
        if unknown := options.keys() - (self.plan.__kwdefaults__ or {}).keys():
            raise TypeError(f"{self.name} has no option {min(unknown)}")
        facts._check_usable()
        done, progress = list[Remark](), _Progress(program, self.name)
        while True:
            plan = self._plan(facts, options)
            goes_on = plan and (self._repeat(facts) if callable(self._repeat) else self._repeat)
            try:
                program.apply(plan)
            except EditError as error:
                place = error.location or Location(program.name)
                raise EditError(f"in the rewrite {self.name}: {error.message}", place) from None
            if not goes_on:
                return done + plan.remarks
            # What was declined in this round is decided again in the next.
            done += [remark for remark in plan.remarks if remark.applied]
            facts = facts.refreshed()
            progress.check()

    def _own_dialects(self) -> list[Dialect]:
        """The tables of the plugin that defines it, as the command line would use them."""
        names = getattr(self.plan, "__globals__", {})
        return [item for name, item in names.items() if isinstance(item, Dialect) and not name.startswith("_")]

    def _plan(self, facts: Facts, options: dict[str, Any]) -> Plan:
        try:
            plan = self.plan(facts, **options)
        except DfxError:
            raise
        except Exception as error:
            raise EditError(f"in the rewrite {self.name}: {describe(error)}") from error
        if not isinstance(plan, Plan):
            raise EditError(f"the rewrite {self.name} must return a Plan")
        return plan


class _Progress:
    """Stops a rewrite that goes round in a circle, or that goes on without making the program smaller."""

    def __init__(self, program: Program, name: str) -> None:
        self._program, self._name = program, name
        self._first_size = self._least_size = len(program.ops())
        self._rounds = self._rounds_at_least_size = 0
        self._checkpoint = (0, "")
        """The size and the text at the last round that was a power of two, as in Brent's search for a cycle."""

    def check(self) -> None:
        program, self._rounds = self._program, self._rounds + 1
        if (size := len(program.ops())) < self._least_size:
            self._least_size, self._rounds_at_least_size = size, self._rounds
        problem = None
        if size == self._checkpoint[0] and program.text(generic=True) == self._checkpoint[1]:
            problem = "goes round in a circle: it gives a program that it has given before"
        elif size > 10 * self._first_size + _SPARE_OPS:
            problem = f"grows without end: {self._first_size:,} ops have become {size:,}"
        elif self._rounds - self._rounds_at_least_size > 2 * self._first_size + _SPARE_ROUNDS:
            problem = "still has edits, and " + (
                "the program grows" if size > self._least_size else "is no nearer an end"
            )
        if problem:
            raise EditError(f"after {self._rounds:,} rounds, {self._name} {problem}", Location(program.name))
        if self._rounds >= _UNWATCHED_ROUNDS and self._rounds.bit_count() == 1:
            self._checkpoint = size, program.text(generic=True)


@overload
def rewrite(plan: Callable[..., Plan], /) -> Rewrite: ...
@overload
def rewrite(*, repeat: Repeat = True, needs: str | None = None) -> Callable[[Callable[..., Plan]], Rewrite]: ...
def rewrite(plan: Callable[..., Plan] | None = None, /, *, repeat: Repeat = True, needs: str | None = None) -> Any:
    """Make a rewrite of `def name(facts, *, option=default) -> Plan`.

    It is planned and applied again, on fresh facts, until a plan is empty; with `repeat=False`, once. `repeat` may
    also be a function of the facts that says whether another round can find more. `needs` names a rewrite that is
    sound only together with this one, and `dfx opt` refuses to run this one unless that follows.
    """
    return Rewrite(plan, repeat=repeat, needs=needs) if plan else partial(Rewrite, repeat=repeat, needs=needs)
