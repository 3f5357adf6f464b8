# `make demo` and `make test` set up all that they need.
PYTHON ?= python3
BIN := .venv/bin
SOURCES := $(wildcard $(addprefix kernels/rigloop_kernels/*.,pyx pxi h)) CMakeLists.txt .venv/modules
PIP := flock .venv/install.lock $(BIN)/pip install --quiet
# Only Rigloop builds without isolation, which keeps its rebuilds incremental. Dependencies build in their own.
BUILD := $(PIP) --no-deps --no-build-isolation --editable . \
	--config-settings cmake.define.CMAKE_COMPILE_WARNING_AS_ERROR=ON
COMPILE := $(BIN)/python -m compileall -q host/rigloop */rigloop_*

.PHONY: install demo test lint site packaging floors windows aarch64 tools browser protocol

install: .venv/installed

demo: tools install
	$(BIN)/rigloop demo

test: browser install .venv/developer
	$(BIN)/pytest -n auto --dist worksteal
	RIGLOOP_KERNELS=baseline $(BIN)/pytest -q -n auto kernels/tests codegen/tests/test_tape.py \
		host/tests/test_gp.py host/tests/test_plants.py host/tests/test_discovery.py

lint: install .venv/developer
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

site: install .venv/developer
	$(BIN)/python tools/build_site.py

packaging: tools
	sh tools/check-packaging.sh

floors: tools
	sh tools/check-floors.sh

windows: install
	bash tools/windows.sh

aarch64: install
	bash tools/aarch64.sh

tools:
	@sh tools/install-system-packages.sh

# The live page is tested in Chromium.
browser: tools
	@sh tools/install-system-packages.sh chromium

protocol: .venv/developer
	$(BIN)/python -m grpc_tools.protoc -Iproto --python_out=proto --pyi_out=proto rigloop_proto/rigloop.proto

.venv/builder: | tools
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet scikit-build-core cython numpy cmake ninja
	touch $@

# An editable install maps each module to its file, so it is redone when one is added, moved or removed.
.venv/modules: .venv/builder tools
	@find host/rigloop */rigloop_* -name '*.py' | sort > $@.new
	@cmp -s $@.new $@ || mv $@.new $@

.venv/requirements: .venv/builder pyproject.toml
	$(BIN)/python tools/requirements.py > $@.txt
	$(PIP) --requirement $@.txt
	touch $@

.venv/installed: .venv/requirements $(SOURCES)
	$(BUILD)
	$(COMPILE)
	touch $@

.venv/developer: .venv/requirements | .venv/installed
	$(BIN)/python tools/requirements.py dev > $@.txt
	$(PIP) --requirement $@.txt
	touch $@
