PYTHON ?= python3
VENV := $(CURDIR)/.venv
BIN := $(VENV)/bin
ACTIONLINT := $(or $(shell command -v actionlint),$(VENV)/actionlint/bin/actionlint)

.PHONY: build demo test lint docs wheel cross bench

# Dependency groups need pip 25.1.
$(VENV)/.ready: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet "pip>=25.1"
	$(BIN)/python -m pip install --quiet --group dev
	touch $@

# actionlint is no Python package. If it is not on the PATH, it comes from conda-forge.
$(VENV)/actionlint/bin/actionlint: | $(VENV)/.ready
	@command -v micromamba >/dev/null || { echo "Install actionlint, or micromamba."; exit 1; }
	micromamba create --yes --quiet --prefix $(VENV)/actionlint --channel conda-forge actionlint

build: $(VENV)/.ready
	PIP_QUIET=1 VIRTUAL_ENV=$(VENV) $(BIN)/maturin develop --release --locked --quiet

demo: build
	$(BIN)/python examples/demo.py

test: build
	cargo test --locked --quiet
	MLRS_SIMD=avx2 cargo test --locked --quiet --lib
	MLRS_SIMD=baseline cargo test --locked --quiet --lib
	$(BIN)/python -m pytest --quiet --numprocesses 2

# stubtest imports the extension, to compare it with its stubs. They need not repeat the `__all__`
# that PyO3 generates.
lint: build docs $(ACTIONLINT)
	cargo fmt --check
	cargo clippy --locked --quiet --all-targets --all-features -- -D warnings
	RUSTDOCFLAGS="-D warnings" cargo doc --locked --quiet --no-deps
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	echo 'mlrs._core.*__all__' | $(BIN)/stubtest mlrs._core --allowlist /dev/stdin --mypy-config-file pyproject.toml
	$(ACTIONLINT)

docs: $(VENV)/.ready
	$(BIN)/mkdocs build --strict

# pip compiles the sdist in the same target folder, so it reuses the wheel's dependencies.
wheel: $(VENV)/.ready
	rm -rf dist
	$(BIN)/maturin sdist --out dist
	$(BIN)/maturin build --release --locked --compatibility pypi --out dist
	$(BIN)/python scripts/check_dist.py dist/*.whl
	CARGO_TARGET_DIR=$(CURDIR)/target $(BIN)/python scripts/check_dist.py dist/*.tar.gz --examples-only

# The other platforms and vector widths, from x86-64 Linux. Each script says what it needs.
cross:
	$(PYTHON) scripts/wide_lanes.py
	scripts/cross.sh

bench:
	cargo bench --locked
