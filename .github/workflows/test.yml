name: Test
on: [push, pull_request]

jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, windows-latest, macos-latest]
    runs-on: ${{ matrix.os }}
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version-file: .python-version
      - if: runner.os == 'Linux'
        run: sudo env "PATH=$PATH" scripts/test  # as root, it installs the system's libraries too
      - if: runner.os != 'Linux'
        shell: bash
        run: |
          python scripts/install.py test
          pytest
