#!/bin/bash
# Checks the CUDA backend on a GPU, or without one rehearses that on the mock. It downloads nothing,
# and builds in build/gpu against the PyTorch of $PYTHON. The arguments are stages, and none means
# all. Each leaves its output in $RESULTS, and one that fails does not stop the next.
set -uo pipefail
cd "$(dirname "$0")/../.."
export PYTHON=${PYTHON:-python3}
folder=$PWD/build/gpu
results=${RESULTS:-$folder/results}
all_stages="probe build cases sanitize tests samples bench"
skipped=77
export PYTHONPATH="$folder/site" PYTHONUNBUFFERED=1 PYTHONHASHSEED=0

if "$PYTHON" -c 'import sys, torch; sys.exit(not torch.cuda.is_available())'; then
  on_gpu=("$PYTHON") small=
else
  on_gpu=(tests/cuda/mock/run) small=--small
  export SAMEBITS_CUDA_ARCHITECTURES=${SAMEBITS_CUDA_ARCHITECTURES:-90}
fi

needs_a_gpu() {
  [ -z "$small" ] || { echo "It must run nvcc's code, so it was only built." && return $skipped; }
}

run_pytest() {
  local workers=()
  "$PYTHON" -c 'import xdist' 2>/dev/null && workers=(-n $((($(nproc) + 3) / 2)))
  OMP_NUM_THREADS=$([ -z "$small" ] && echo 2 || echo 1) \
    "${on_gpu[@]}" -m pytest --quiet -p no:cacheprovider "${workers[@]}" "$@"
}

probe() {
  "${on_gpu[@]}" bench/tensor_cores.py $small
}

build() {
  cmake -G Ninja -B "$folder" -DSAMEBITS_PYTHON=ON -DSAMEBITS_CUDA=ON \
    -DPython_EXECUTABLE="$(command -v "$PYTHON")" ${HIGHWAY:+-DSAMEBITS_HIGHWAY_INCLUDE="$HIGHWAY"} &&
    cmake --build "$folder" --target all real_cases &&
    cmake --install "$folder" --prefix "$folder/site/samebits" >/dev/null &&
    cp -r python/samebits/. "$folder/site/samebits"
}

cases() {
  needs_a_gpu && "$folder/tests/cuda/real_cases"
}

# The tools run side by side, and a slow one is cut short.
sanitize() {
  needs_a_gpu || return
  printf '%s\n' memcheck racecheck synccheck | SAMEBITS_TEST_PERCENT=3 xargs -P 3 -I TOOL \
    timeout 400 compute-sanitizer --tool TOOL --error-exitcode 1 "$folder/tests/cuda/real_cases" --quick
}

# Among them, each workload trains for 100 steps on this machine's CPU and on its GPU.
tests() {
  run_pytest tests/cuda --ignore tests/cuda/test_op_samples.py
}

samples() {
  "$PYTHON" -c 'import expecttest' && run_pytest tests/cuda/test_op_samples.py -m '' -k 'not all_'
}

bench() {
  "${on_gpu[@]}" bench/gpu.py $small
}

run_stage() {
  local verdict=failed TIMEFORMAT='%0R s, with %0U s + %0S s of CPU time'
  { time "$1" 2>&1 | tee "$results/$1.log"; } 2>"$results/$1.time"
  case $? in
    0) verdict=passed ;;
    "$skipped") verdict=skipped ;;
    *) status=1 ;;
  esac
  echo "$1: $verdict${small:+ in a rehearsal without a GPU}, $(cat "$results/$1.time")" |
    tee -a "$results/summary.txt"
  rm "$results/$1.time"
  [ $verdict != failed ]
}

[ $# -gt 0 ] || set -- $all_stages
for stage in "$@"; do
  [[ " $all_stages " == *" $stage "* ]] ||
    { echo "There is no stage '$stage': choose from $all_stages" >&2 && exit 2; }
done
mkdir -p "$results" && : >"$results/summary.txt"
status=0 built=
for stage in "$@"; do
  # Every stage but the probe needs the build.
  if [ "$stage" != probe ] && [ -z "$built" ]; then
    run_stage build && built=yes || built=no
  fi
  [ "$stage" = probe ] || { [ "$stage" != build ] && [ $built = yes ]; } && run_stage "$stage"
done
echo "== The results are in $results"
cat "$results/summary.txt"
exit $status
