name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ci-${{ github.ref }}
  cancel-in-progress: true

jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        parts: [cpp, python, cuda lint]
    runs-on: ubuntu-24.04
    # The formatter's and the linter's verdicts depend on their versions, which this fixes.
    container: python:3.11-bookworm
    timeout-minutes: 60
    env:
      CCACHE_DIR: /tmp/ccache
    steps:
      - uses: actions/checkout@v4
      - uses: actions/cache@v4
        with:
          path: /tmp/ccache
          key: ccache-${{ strategy.job-index }}-${{ github.sha }}
          restore-keys: ccache-${{ strategy.job-index }}-
      - run: .ci/run ${{ matrix.parts }}
