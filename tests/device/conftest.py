import pytest

import dfx.device
from tests.device.models import CACHE, DYNAMIC


@pytest.fixture(scope="session")
def cache_report():
    return dfx.device.memory(CACHE)


@pytest.fixture(scope="session")
def scheduled(cache_report, tmp_path_factory):
    """The cache model as scheduled IR, which `dfx memory` reads without running a tool."""
    cache_report.program.save(path := tmp_path_factory.mktemp("device") / "scheduled.mlirbc", bytecode=True)
    return str(path)


@pytest.fixture(scope="session")
def dynamic(tmp_path_factory):
    dfx.device.memory(DYNAMIC).program.save(path := tmp_path_factory.mktemp("device") / "dynamic.mlir")
    return str(path)
