from setuptools import Extension, setup

# Optional: without a C compiler the same walk runs in Python.
setup(ext_modules=[Extension("dfx.ir._c_walker", ["dfx/ir/_c_walker.c"], optional=True, py_limited_api=True)])
