#!/bin/sh
# Checks the CUDA backend on a real GPU. It downloads nothing, and builds in build/gpu against the
# PyTorch of $PYTHON. The arguments are stages, and none means all of them in this order.
set -eu
cd "$(dirname "$0")/../.."
: "${PYTHON:=python3}"
folder=$PWD/build/gpu
export PYTHONPATH="$folder/site" SAMEBITS_TEST_DEVICE=cuda

build() {
  cmake -G Ninja -B "$folder" -DSAMEBITS_PYTHON=ON -DSAMEBITS_CUDA=ON \
    -DPython_EXECUTABLE="$(command -v "$PYTHON")" ${HIGHWAY:+-DSAMEBITS_HIGHWAY_INCLUDE="$HIGHWAY"}
  cmake --build "$folder" --target all real_cases
  cmake --install "$folder" --prefix "$folder/site/samebits" >/dev/null
  cp -r python/samebits/. "$folder/site/samebits"
}

cases() {
  "$folder/tests/cuda/real_cases"
}

sanitize() {
  for tool in memcheck racecheck synccheck; do
    SAMEBITS_TEST_PERCENT=3 compute-sanitizer --tool $tool --error-exitcode 1 \
      "$folder/tests/cuda/real_cases" --quick
  done
}

# Among them, each workload trains for 100 steps on this machine's CPU and on its GPU.
tests() {
  "$PYTHON" -m pytest --quiet tests/cuda --ignore tests/cuda/test_machine_code.py
  "$PYTHON" -m pytest --quiet tests/cuda/test_op_samples.py -m slow -k float32-2-
}

bench() {
  "$PYTHON" bench/gpu.py
}

[ $# -gt 0 ] || set -- build cases sanitize tests bench
for stage in "$@"; do
  case $stage in
    build | cases | sanitize | tests | bench) ;;
    *) echo "There is no stage '$stage': choose from build cases sanitize tests bench" >&2 && exit 2 ;;
  esac
  start=$(date +%s)
  $stage
  echo "== $stage: $(($(date +%s) - start)) s"
done
