"""Rewrites: functions from facts to a plan, and the one driver that applies them."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any, overload

from dfx._errors import DfxError, Location, describe
from dfx._facts import Facts
from dfx.ir import EditError, Plan, Program, Remark, StaleError

_MOST_ROUNDS = 100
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
            facts = Facts(program)
        elif facts.program is not program:
            raise StaleError(f"{self.name} was given facts about another program")
        if unknown := options.keys() - (self.plan.__kwdefaults__ or {}).keys():
            raise TypeError(f"{self.name} has no option {min(unknown)}")
        facts._check_usable()
        done: list[Remark] = []
        for _ in range(_MOST_ROUNDS):
            plan = self._plan(facts, options)
            goes_on = plan and (self._repeat(facts) if callable(self._repeat) else self._repeat)
            program.apply(plan)
            if not goes_on:
                return done + plan.remarks
            # What was declined in this round is decided again in the next.
            done += [remark for remark in plan.remarks if remark.applied]
            facts = facts.refreshed()
        raise EditError(f"{self.name} still has edits after {_MOST_ROUNDS} rounds", Location(program.name))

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
