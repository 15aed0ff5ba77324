"""A proof tree, and how it is drawn."""

from __future__ import annotations

from dfx._errors import Location
from dfx.datalog._relations import Row

_MAX_INDENT = 32


class Proof:
    """Why `text` holds: because all its `premises` do. `str()` draws the tree.

    A node for a row has its `relation` and `row`; `location` is the rule or fact that gave it, or None for an input.
    For a row that a lattice or an equivalence made from its premises, it is the relation's declaration.
    Other nodes (a negation, a comparison, an aggregate, a host's cause) have only text. A row that is used twice is
    one shared node. `premises` is a plain list, which the caller may extend.
    """

    __slots__ = ("_how", "location", "premises", "relation", "row", "text")

    def __init__(self, text: str, relation: str | None = None, row: Row = ()) -> None:
        self.text = text
        self.relation = relation
        self.row = row
        self.location: Location | None = None
        self.premises: list[Proof] = []
        self._how = ""  # if no rule gave the row: "joined", "widened", "equivalence" or "round"

    def __repr__(self) -> str:
        return f"<Proof of {self.text}>"

    def __str__(self) -> str:
        lines, shown, stack = [], set(), [(self, 0)]
        while stack:
            node, depth = stack.pop()
            indent = "  " * min(depth, _MAX_INDENT)
            if depth > _MAX_INDENT:
                indent += f"({depth}) "
            if node in shown and node.premises:
                note = "  [proved above]"
            else:
                note = f"  [{node._how or node.location or 'input'}]" if node.location or node.relation else ""
                stack += [(premise, depth + 1) for premise in reversed(node.premises)]
            shown.add(node)
            lines.append(indent + node.text + note)
        return "\n".join(lines)
