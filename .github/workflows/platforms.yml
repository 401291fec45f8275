# This workflow has not run yet. It starts by hand until it has passed once.
name: Other platforms (not yet run)
on: workflow_dispatch
permissions:
  contents: read
env:
  PIP_EXTRA_INDEX_URL: https://download.pytorch.org/whl/cpu
  OMP_NUM_THREADS: "1"
  PYTHONUTF8: "1"
jobs:
  test:
    runs-on: ${{ matrix.os }}
    timeout-minutes: 45
    strategy:
      fail-fast: false
      matrix:
        include:
          - {os: macos-latest, python: "3.12"}
          - {os: windows-latest, python: "3.12"}
          - {os: ubuntu-latest, python: "3.x"}  # The newest release.
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
          check-latest: true
      - run: python -m pip install --editable ".[test]"
      - run: cagcn demo
      - run: python -m pytest --quiet -n auto
