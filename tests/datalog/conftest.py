"""`make test-sanitizers` names a folder with another build of the native core."""

import os

from dfx.datalog._core import library

library.FOLDER = os.environ.get("DFX_TEST_CORE", library.FOLDER)
