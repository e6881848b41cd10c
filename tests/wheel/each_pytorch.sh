#!/bin/bash
# Installs dist/'s wheel for this Python beside each PyTorch that it has an adapter for, or those
# given, and runs the golden tests with no compiler on the PATH. Each is the first patch release,
# whereas the adapter was built for the last. Every op is compared with the version before.
set -euo pipefail
cd "$(dirname "$0")/../.."
tag=$(python -c 'import sys; print("cp%d%d" % sys.version_info[:2])')
wheel=$(ls -t "$PWD"/dist/samebits-*-"$tag"-*_"$(uname -m)".whl | head -1)
[ $# -gt 0 ] || set -- $(python -m zipfile -l "$wheel" | sed -n 's|.*/torch-\(.*\)/version .*|\1|p')
mapfile -t files < <(grep -rl --include='test_*.py' check_golden tests/python)
workers=$(nproc)
folder=$(mktemp -d)
ops=$(mktemp -d)
trap 'rm -rf "$folder" "$ops"' EXIT
failed=()

for minor in "$@"; do
  echo "== PyTorch $minor.0"
  python -m venv --clear "$folder"
  packages=("torch==$minor.0" -r tests/wheel/requirements.txt)
  UV_NATIVE_TLS=1 uv pip install --quiet --no-cache --python "$folder" "${packages[@]}" ||
    "$folder/bin/pip" install --quiet --no-cache-dir "${packages[@]}"
  PATH=$folder/bin pip install --quiet --disable-pip-version-check "$wheel"
  PATH=$folder/bin OMP_WAIT_POLICY=passive python -m pytest --quiet -n "$workers" \
    -m 'golden and not slow' "${files[@]}" || failed+=("$minor")
  "$folder/bin/python" tests/wheel/every_op.py >"$ops/now" 2>"$ops/left-out" ||
    { tail "$ops/left-out" && exit 1; }
  [ ! -e "$ops/before" ] || python tests/wheel/every_op.py "$ops/before" "$ops/now" || failed+=("$minor")
  mv "$ops/now" "$ops/before"
done
[ ${#failed[@]} = 0 ] || { echo "Tests failed on PyTorch ${failed[*]}" >&2 && exit 1; }
