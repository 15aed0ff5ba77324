"""Builds the two native parts: the Datalog engine's core, and the IR walker."""

import sys
from pathlib import Path

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

CORE = Path("dfx/datalog/_core")
CORE_FLAGS = ["-std=gnu11", "-D_GNU_SOURCE", "-O3", "-mcpu=baseline", "-ffp-contract=off", "-shared", "-fPIC", "-s"]


class Core(Extension):
    """A plain C library that ctypes loads. It needs no Python headers, and its compiler comes from PyPI."""

    def __init__(self, word_size: int) -> None:
        sources = sorted(map(str, CORE.glob("*.c")))
        super().__init__(f"dfx.datalog._core.core{word_size}", sources, depends=[str(CORE / "core.h")])
        self.word_size = word_size


class Build(build_ext):
    def get_ext_filename(self, fullname: str) -> str:
        if isinstance(self.ext_map.get(fullname), Core):
            return f"{Path(*fullname.split('.'))}.so"
        return super().get_ext_filename(fullname)

    def build_extension(self, ext: Extension) -> None:
        if not isinstance(ext, Core):
            super().build_extension(ext)
            return
        library = Path(self.get_ext_fullpath(ext.name))
        library.parent.mkdir(parents=True, exist_ok=True)
        flags = [*CORE_FLAGS, f"-DWORD_BITS={ext.word_size}", "-lm", "-pthread"]
        self.spawn([sys.executable, "-m", "ziglang", "cc", *ext.sources, *flags, "-o", str(library)])


# The walker is optional: without a C compiler the same walk runs in Python.
WALKER = Extension("dfx.ir._c_walker", ["dfx/ir/_c_walker.c"], optional=True, py_limited_api=True)

setup(ext_modules=[Core(32), Core(64), WALKER], cmdclass={"build_ext": Build})
