"""What a join can read."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Mapping, MutableMapping
from typing import NamedTuple

from dfx.datalog._checking.grounding import Hosts
from dfx.datalog._evaluation.lookups import Lookup
from dfx.datalog._evaluation.runtime import Runtime
from dfx.datalog._evaluation.stores import Store


class Context(NamedTuple):
    runtime: Runtime
    hosts: Hosts
    lookups: Mapping[str, Lookup]
    stores: MutableMapping[str, Store]
    """Of every relation that has been computed, except those that have a lookup."""

    def with_stores(self, stores: dict[str, Store]) -> Context:
        return self._replace(stores=ChainMap(stores, self.stores))
