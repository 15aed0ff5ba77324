"""Python source for the operators.

Source holds only our own templates and numbered names. Constants, indexes and locations reach it through its namespace,
so no text from rules or facts ever becomes code.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import count
from typing import Any

from dfx._errors import Location
from dfx.datalog._checking.clauses import Constant, Term, Variable
from dfx.datalog._evaluation import functions
from dfx.datalog._evaluation.runtime import Runtime
from dfx.datalog._operators import Operator, T
from dfx.datalog._types import Float


class Namespace:
    def __init__(self, runtime: Runtime) -> None:
        floats = runtime.bases["float"]
        assert isinstance(floats, Float)
        self._runtime = runtime
        self._values: dict[str, Any] = {**vars(functions), "run": runtime, "round_float": floats.round}
        self._numbers = count()

    def fresh(self, prefix: str) -> str:
        return f"{prefix}{next(self._numbers)}"

    def share(self, value: object) -> str:
        """A name by which source can read `value`."""
        name = self.fresh("k")
        self._values[name] = value
        return name

    def define(self, lines: Sequence[str]) -> Callable[..., Any]:
        """The function that `lines` define as `main`."""
        exec("\n".join(lines), self._values)
        return self._values.pop("main")  # type: ignore[no-any-return]

    def apply(
        self, operator: Operator, terms: Sequence[Term], cells: Sequence[str], result: Term | None, at: Location
    ) -> str:
        """Source for `operator` on `terms`, whose cells are called `cells`. It still has to be `wrapped`."""
        bases = self._runtime.bases
        typed = [term for term, parameter in zip(terms, operator.parameters, strict=False) if parameter == T]
        roles = {"type": [*typed, result][0], "first": [*terms, None][0], "result": result}
        code = operator.code.get("") or operator.code[bases[roles["type"].base].kind]  # type: ignore[union-attr]
        shared: dict[str, object] = {"at": at, "site": result, "is_constant": isinstance(roles["first"], Constant)} | {
            role: bases[term.base] for role, term in roles.items() if term
        }
        if "{function}" in code:
            shared["function"] = self._runtime.functor(operator, at)
        names = {field: self.share(value) for field, value in shared.items() if f"{{{field}}}" in code}
        bits = self._runtime.word_size
        return code.format(*cells, all=", ".join(cells), mask=(1 << bits) - 1, shift=bits - 1, **names)

    def wrapped(self, source: str, operator: Operator, result: Term) -> str:
        return self._runtime.bases[result.base].wrap(source) if operator.overflows else source


def compile_operator(runtime: Runtime, operator: Operator, bases: Sequence[str], at: Location) -> Callable[..., Any]:
    """`operator` as a function of cells. `bases` are those of its arguments, and then that of its result."""
    *terms, result = (Variable("", at, base) for base in bases)
    namespace, cells = Namespace(runtime), [f"v{number}" for number in range(len(terms))]
    source = namespace.apply(operator, terms, cells, result, at)
    wrapped = namespace.wrapped("result", operator, result)
    return namespace.define(
        [f"def main({', '.join(cells)}):", f" if (result := {source}) is not None: return {wrapped}"]
    )
