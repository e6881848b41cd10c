name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  wheel:
    strategy:
      fail-fast: false
      matrix:
        python: [cp310, cp311, cp312, cp313, cp314]
        machine:
          # PyTorch's own wheels come from these, so ours runs wherever they do. nvcc 12's code
          # runs on the drivers of both CUDA 12 and 13.
          - {name: x86_64, runner: ubuntu-24.04, image: "pytorch/manylinux2_28-builder:cuda12.8"}
          - {name: aarch64, runner: ubuntu-24.04-arm, image: "pytorch/manylinuxaarch64-builder:cuda12.8"}
    runs-on: ${{ matrix.machine.runner }}
    container: ${{ matrix.machine.image }}
    timeout-minutes: 180
    steps:
      - uses: actions/checkout@v4
      - run: .ci/release wheel
        env:
          PYTHON: /opt/python/${{ matrix.python }}-${{ matrix.python }}/bin/python
      - uses: actions/upload-artifact@v4
        with:
          name: wheel-${{ matrix.python }}-${{ matrix.machine.name }}
          path: dist/*.whl

  sdist:
    runs-on: ubuntu-24.04
    container: python:3.11-bookworm
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v4
      - run: .ci/release sdist "$GITHUB_REF_NAME"
      - uses: actions/upload-artifact@v4
        with:
          name: sdist
          path: dist/*.tar.gz

  publish:
    needs: [wheel, sdist]
    runs-on: ubuntu-24.04
    environment: pypi
    permissions:
      id-token: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          path: dist
          merge-multiple: true
      - uses: pypa/gh-action-pypi-publish@release/v1
