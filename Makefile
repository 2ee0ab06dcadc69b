PYTHON ?= python3
VENV := $(CURDIR)/.venv
BIN := $(VENV)/bin

.PHONY: build demo test lint bench

# Dependency groups need pip 25.1.
$(VENV)/.ready: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet "pip>=25.1"
	$(BIN)/python -m pip install --quiet --group dev
	touch $@

build: $(VENV)/.ready
	PIP_QUIET=1 VIRTUAL_ENV=$(VENV) $(BIN)/maturin develop --release --locked --quiet

demo: build
	$(BIN)/python examples/demo.py

test: build
	cargo test --locked --quiet
	MLRS_SIMD=avx2 cargo test --locked --quiet --lib
	MLRS_SIMD=baseline cargo test --locked --quiet --lib
	$(BIN)/python -m pytest --quiet --numprocesses 2

lint: $(VENV)/.ready
	cargo fmt --check
	cargo clippy --locked --quiet --all-targets --all-features -- -D warnings
	RUSTDOCFLAGS="-D warnings" cargo doc --locked --quiet --no-deps
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy

bench:
	cargo bench --locked
