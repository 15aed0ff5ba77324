PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
CORE := $(wildcard dfx/datalog/_core/*.[ch])
BUILT_FROM := pyproject.toml setup.py dfx/ir/_c_walker.c $(CORE)
OLDEST_TESTS := dialects test_cases.py device/test_compile.py device/test_process.py validation/test_modules.py
SANITIZED_TESTS := generated large language files stores lattices records limits host demand

.PHONY: demo test lint test-peers test-install test-sanitizers test-oldest bench

demo: $(VENV)/.run
	$(BIN)/dfx memory examples/decoder.mlir
	@mkdir -p build
	$(BIN)/dfx report examples/decoder.mlir -o build/decoder.html
	@echo "Open build/decoder.html for the timeline."

test: $(VENV)/.dev
	$(BIN)/pytest -n auto

lint: $(VENV)/.dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

# Needs Debian's mlir-22-tools, chromium, firefox-esr, mesa-vulkan-drivers and libvulkan1, and downloads a model.
test-peers: $(VENV)/.dev $(VENV)/.peers .venv-enzyme/.ready
	DFX_ENZYME_PYTHON=$(CURDIR)/.venv-enzyme/bin/python $(BIN)/pytest -m peers

test-install: $(VENV)/.dev
	$(BIN)/pytest -m install

# Builds the Datalog core with GCC, with warnings as errors, and runs its tests under the sanitizers.
test-sanitizers: $(VENV)/.dev build/sanitized/core32.so build/sanitized/core64.so
	LD_PRELOAD=$$(gcc -print-file-name=libasan.so) ASAN_OPTIONS=detect_leaks=0 PYTHONMALLOC=malloc \
	DFX_TEST_CORE=build/sanitized $(BIN)/pytest --capture=sys $(SANITIZED_TESTS:%=tests/datalog/test_%.py)

build/sanitized/core%.so: $(CORE)
	@mkdir -p $(@D)
	gcc -std=gnu11 -D_GNU_SOURCE -DWORD_BITS=$* -O1 -g -ffp-contract=off -Wall -Wextra -Wshadow -Werror \
	    -fsanitize=address,undefined -fno-sanitize-recover=all -shared -fPIC $(filter %.c,$^) -lm -pthread -o $@

# A sample of the tests, on the oldest IREE that dfx supports.
test-oldest: .venv-oldest/.ready
	.venv-oldest/bin/pytest -n auto $(OLDEST_TESTS:%=tests/%)

# The last two need what test-peers needs.
bench: $(VENV)/.bench $(VENV)/.peers .venv-enzyme/.ready
	$(BIN)/python -m compileall -q dfx analyses rewrites
	$(BIN)/python -m benchmarks.rewrites
	$(BIN)/python -m benchmarks.enzyme .venv-enzyme/bin/python
	$(BIN)/python -m benchmarks.analyses
	$(BIN)/python -m benchmarks.dense
	$(BIN)/python -m benchmarks.against_mlir
	$(BIN)/python -m benchmarks.iree_analyses
	$(BIN)/python -m benchmarks.memory
	$(BIN)/python -m benchmarks.compile_growth
	$(BIN)/python -m benchmarks.datalog
	$(BIN)/python -m benchmarks.queries
	$(BIN)/python -m benchmarks.allocations
	$(BIN)/python -m benchmarks.report

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.run: $(BUILT_FROM) | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	@touch $@

$(VENV)/.dev $(VENV)/.peers $(VENV)/.bench: $(VENV)/.%: $(BUILT_FROM) | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[$*]'
	@touch $@

.venv-oldest/.ready: $(BUILT_FROM)
	$(PYTHON) -m venv .venv-oldest
	.venv-oldest/bin/python -m pip install --quiet --editable '.[dev]' 'iree-base-compiler==3.12.*' 'iree-base-runtime==3.12.*'
	@touch $@

# Enzyme brings an MLIR of its own, so it gets an environment of its own.
.venv-enzyme/.ready:
	$(PYTHON) -m venv .venv-enzyme
	.venv-enzyme/bin/python -m pip install --quiet enzyme-ad==0.0.16
	@touch $@
