name: build

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  wheels:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-24.04, ubuntu-24.04-arm, macos-14, windows-2022]
    runs-on: ${{ matrix.os }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: pip install cibuildwheel
      - run: cibuildwheel --output-dir dist
        env:
          CIBW_BUILD: cp311-* cp312-* cp313-*
          CIBW_SKIP: "*musllinux*"
          CIBW_ARCHS: native
          CIBW_TEST_COMMAND: rigloop demo demo
      - uses: actions/upload-artifact@v4
        with:
          name: wheels-${{ matrix.os }}
          path: dist/*.whl

  firmware:
    strategy:
      fail-fast: false
      matrix:
        board:
          - uno
          - leonardo
          - pro-mini
          - mega
          - pico
          - rpipico
          - pico2
          - esp32dev
          - esp32-s3-devkitc-1
          - esp32-c3-devkitm-1
          - bluepill_f103c8
          - blackpill_f411ce
          - nucleo_f446re
          - teensy40
          - teensy41
          - uno_r4_minima
          - uno_r4_wifi
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: pip install .
      # The runner has no avr-gcc, so every build goes through PlatformIO's own platform.
      - run: python tools/build_examples.py ${{ matrix.board }}
      - if: matrix.board == 'esp32dev'
        run: rigloop flash examples/simplefoc --no-upload
