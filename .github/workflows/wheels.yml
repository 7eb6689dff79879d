# Builds and tests the wheels and the source distribution, and keeps them as artifacts.
name: Wheels

on:
  push:
    branches: [main]
    tags: ["v*"]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  wheels:
    name: ${{ matrix.platform }}
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 45
    strategy:
      fail-fast: false
      matrix:
        # Each is built on its own architecture, so that its tests run.
        include:
          - { platform: manylinux_x86_64, runner: ubuntu-24.04 }
          - { platform: musllinux_x86_64, runner: ubuntu-24.04 }
          - { platform: manylinux_aarch64, runner: ubuntu-24.04-arm }
          - { platform: musllinux_aarch64, runner: ubuntu-24.04-arm }
          - { platform: macosx_x86_64, runner: macos-15-intel }
          - { platform: macosx_arm64, runner: macos-15 }
          - { platform: win_amd64, runner: windows-2025 }
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.13"
      - run: python -m pip install "cibuildwheel~=4.4"
      - run: python -m cibuildwheel --output-dir wheelhouse
        env:
          CIBW_BUILD: cp3{11,12,13,14}-${{ matrix.platform }}
      - name: Check that the wheel is under 3.5 MB
        shell: bash
        run: test "$(cat wheelhouse/*.whl | wc -c)" -lt 3500000
      - uses: actions/upload-artifact@v6
        with:
          name: ${{ matrix.platform }}
          path: wheelhouse/*.whl

  sdist:
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - run: pipx run build # Also builds a wheel from it, to show that it is whole.
      - uses: actions/upload-artifact@v6
        with:
          name: sdist
          path: dist/*.tar.gz
