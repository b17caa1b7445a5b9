name: Test

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v7
        with:
          fetch-depth: 0 # scripts/install-release needs the released commit
      - uses: actions/setup-python@v7
        with:
          python-version: "3.11"
      - run: .ci/run

  # Without the outside programs that `test` installs: their tests are skipped here.
  platforms:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, macos-latest, windows-latest]
        python: ["3.11", "3.12", "3.13"]
        exclude:
          - {os: ubuntu-latest, python: "3.11"}
    runs-on: ${{ matrix.os }}
    timeout-minutes: 45
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v7
        with:
          fetch-depth: 0 # scripts/install-release needs the released commit
      - uses: actions/setup-python@v7
        with:
          python-version: ${{ matrix.python }}
      - run: python -m venv .venv
      - run: scripts/setup dev
      - run: |
          export PATH="$PWD/.venv/bin:$PWD/.venv/Scripts:$PATH"
          CI=false pytest -n auto

  long:
    runs-on: ubuntu-latest
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v7
        with:
          fetch-depth: 0 # scripts/install-release needs the released commit
      - uses: actions/setup-python@v7
        with:
          python-version: "3.13"
      - run: scripts/setup dev
      - run: .venv/bin/pytest -n auto -m "long and not clients"
