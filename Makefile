PYTHON ?= python3
VENV ?= .venv
VOLUME ?= /Volumes/main/synthlake/files
WHEELS ?= dist/wheels
BIN := $(VENV)/bin

.PHONY: demo test test-runtime test-wheel lint wheels

demo: $(VENV)/.installed
	$(BIN)/synthlake demo

test: $(VENV)/.installed
	$(BIN)/pytest -n 2 --dist worksteal

test-runtime:
	$(MAKE) test PYTHON=python3.12 VENV=.venv-runtime PINS="--constraint runtime/has.txt"

test-wheel: $(VENV)/.installed
	PATH="$(abspath $(BIN)):$$PATH" UV_NATIVE_TLS=1 tests/install.sh

lint: $(VENV)/.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# For a workspace with no internet: upload the folder to $(VOLUME)/wheels.
wheels:
	$(PYTHON) -m pip wheel --quiet --no-deps --wheel-dir $(WHEELS) .
	$(PYTHON) -m pip download --quiet --no-deps --dest $(WHEELS) --only-binary :all: \
		--python-version 3.12 --platform manylinux_2_28_x86_64 --platform manylinux2014_x86_64 \
		--requirement runtime/lacks.txt
	printf '%s\n' --no-index '--find-links $(VOLUME)/wheels' | cat - runtime/lacks.txt \
		> $(WHEELS)/requirements.txt

# uv shares one cache between environments, which matters for torch's several gigabytes.
$(VENV)/.installed: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet uv
	UV_NATIVE_TLS=1 $(BIN)/uv pip install --quiet --compile-bytecode --python $(BIN)/python \
		$(PINS) -e '.[local,benchmark,dev]'
	touch $@
