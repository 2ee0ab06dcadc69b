name: CI

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

defaults:
  run:
    shell: bash

env:
  PYTHONUTF8: "1"

jobs:
  lint:
    runs-on: ubuntu-24.04
    timeout-minutes: 40
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - name: Install actionlint
        run: |
          go install github.com/rhysd/actionlint/cmd/actionlint@v1.7.12
          echo "$(go env GOPATH)/bin" >> "$GITHUB_PATH"
      - run: make lint

  wheel:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-24.04, ubuntu-24.04-arm, macos-15, windows-2025]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - name: Test the Rust library, with and without vector instructions
        run: |
          cargo test --locked --package mlrs
          MLRS_SIMD=baseline cargo test --locked --package mlrs --lib
      - name: Test the kernels with AVX-512's lane counts
        run: python scripts/wide_lanes.py
      # On Linux this builds in a container with an old glibc. Elsewhere `manylinux` has no effect.
      - uses: PyO3/maturin-action@v1
        with:
          args: --release --locked --compatibility pypi --out dist
          manylinux: "2014"
      - uses: actions/upload-artifact@v5
        with:
          name: wheel-${{ matrix.os }}
          path: dist/*.whl
      - run: python scripts/check_dist.py dist/*.whl

  sdist:
    runs-on: ubuntu-24.04
    timeout-minutes: 40
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - uses: PyO3/maturin-action@v1
        with:
          command: sdist
          args: --out dist
      - uses: actions/upload-artifact@v5
        with:
          name: sdist
          path: dist/*.tar.gz
      - run: python scripts/check_dist.py dist/*.tar.gz --examples-only

  scikit-learn:
    needs: wheel
    # A failure on another platform leaves the Linux wheel worth testing.
    if: ${{ !cancelled() }}
    strategy:
      fail-fast: false
      matrix:
        include:
          - { scikit-learn: "1.6", python: "3.11" }
          - { scikit-learn: "1.10", python: "3.12" }
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: ${{ matrix.python }}
      - uses: actions/download-artifact@v6
        with:
          name: wheel-ubuntu-24.04
          path: dist
      - run: >-
          python scripts/check_dist.py dist/*.whl
          --require "scikit-learn==${{ matrix.scikit-learn }}.*"
