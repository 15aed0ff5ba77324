"""Builds the native parts: the Datalog engine's core, and the IR walker.

Their compiler is PyPI's `ziglang`, which brings the C library's headers, and neither needs Python's. So installing
takes no tools on the machine.
"""

import os
import platform
import subprocess
import sys
from pathlib import Path

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

CORE = Path("dfx/datalog/_core")
FLAGS = ["-std=gnu11", "-D_GNU_SOURCE", "-O3", "-mcpu=baseline", "-ffp-contract=off", "-shared", "-fPIC", "-s"]
if platform.libc_ver()[0] == "glibc":
    FLAGS += ["-target", f"{platform.machine()}-linux-gnu.2.28"]
if sys.platform == "darwin":
    FLAGS += ["-undefined", "dynamic_lookup"]


class Core(Extension):
    """A plain C library, which ctypes loads."""

    def __init__(self, word_size: int) -> None:
        super().__init__(
            f"dfx.datalog._core.core{word_size}",
            sorted(map(str, CORE.glob("*.c"))),
            depends=[str(CORE / "core.h")],
            extra_compile_args=[f"-DWORD_BITS={word_size}", "-lm", "-pthread"],
        )


class Build(build_ext):
    def get_ext_filename(self, fullname: str) -> str:
        if isinstance(self.ext_map.get(fullname), Core):
            return f"{Path(*fullname.split('.'))}.so"
        return super().get_ext_filename(fullname)

    def build_extension(self, ext: Extension) -> None:
        library = Path(self.get_ext_fullpath(ext.name))
        library.parent.mkdir(parents=True, exist_ok=True)
        command = [sys.executable, "-m", "ziglang", "cc", *ext.sources, *FLAGS, *ext.extra_compile_args, "-o", library]
        cache = os.path.abspath(self.build_temp)  # the default is in the home folder, which may be read-only
        subprocess.run(command, check=True, env={"ZIG_GLOBAL_CACHE_DIR": cache, **os.environ})


WALKER = Extension("dfx.ir._c_walker", ["dfx/ir/_c_walker.c"], py_limited_api=True)

setup(ext_modules=[Core(32), Core(64), WALKER], cmdclass={"build_ext": Build})
