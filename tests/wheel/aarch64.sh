#!/bin/bash
# Cross-builds the wheel, and tries it under qemu with Debian's Python and PyPI's PyTorch for ARM.
# It runs the golden tests, and compares small workloads and every op with $NATIVE_PYTHON's.
set -euo pipefail
cd "$(dirname "$0")/../.."
unset PYTHONDONTWRITEBYTECODE
minor=${TORCH_VERSIONS:-2.10}  # PyPI's later ones need gigabytes of CUDA's libraries
folder=$PWD/build/aarch64-wheel
system=$folder/system
environment=$folder/venv
version=$(python -c 'import sys; print("%d.%d" % sys.version_info[:2])')

# apt keeps its state for ARM in our folder, and installs nothing.
fetch_system() {
  mkdir -p "$folder"/apt/{lists,archives}/partial "$system"
  touch "$folder/apt/status"
  local apt=(apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64
    -o "Dir::State=$folder/apt" -o "Dir::State::status=$folder/apt/status"
    -o "Dir::Cache=$folder/apt" -o Debug::NoLocking=1)
  "${apt[@]}" update
  "${apt[@]}" install --yes --download-only --no-install-recommends "python$version" libstdc++6
  for package in "$folder"/apt/archives/*.deb; do dpkg-deb --extract "$package" "$system"; done
  rm -r "$folder/apt"
}

# Python takes the script for its executable, so the processes that it starts are emulated too.
make_environment() {
  rm -rf "$environment"
  mkdir -p "$environment/bin"
  echo "home = $system/usr/bin" >"$environment/pyvenv.cfg"
  printf '#!/bin/bash\nexec qemu-aarch64 -cpu neoverse-n1 -L %q -0 "$0" %q "$@"\n' \
    "$system" "$system/usr/bin/python$version" >"$environment/bin/python"
  chmod +x "$environment/bin/python"
  # pip would choose the dependencies that x86-64 needs.
  UV_NATIVE_TLS=1 uv pip install --quiet --no-cache --compile-bytecode --only-binary :all: \
    --python "$(command -v python)" --python-platform aarch64-manylinux_2_36 \
    --target "$environment/lib/python$version/site-packages" "$@"
}

[ -x "$system/usr/bin/python$version" ] || fetch_system
rm -rf "$folder/dist" "$folder/recordings"
python tools/build_wheel.py --machine aarch64 --into "$folder/dist" "$minor"
make_environment "torch==$minor.*" "$folder"/dist/*.whl -r tests/wheel/requirements.txt
arm=$environment/bin/python

mkdir "$folder/recordings"
workloads=tests/wheel/small_workloads.py
export PYTHONPATH=$PWD/bench
"$NATIVE_PYTHON" -m samebits run --strict --record "$folder/recordings/here" $workloads >"$folder/here"
"$arm" -m samebits run --strict --expect "$folder/recordings/here" $workloads | tee "$folder/there"
diff "$folder/here" "$folder/there"

"$NATIVE_PYTHON" tests/wheel/every_op.py >"$folder/ops-here" 2>"$folder/left-out-here"
"$arm" tests/wheel/every_op.py >"$folder/ops-there" 2>"$folder/left-out-there"
python tests/wheel/every_op.py "$folder/ops-here" "$folder/ops-there"

"$arm" -m pytest --quiet tests/python/dispatch/test_operand_order.py
# Ranks time out under emulation.
mapfile -t files < <(grep -rl --include='test_*.py' --exclude-dir=distributed check_golden tests/python)
OMP_WAIT_POLICY=passive "$arm" -m pytest --quiet -n "$(nproc)" -m 'golden and not slow' "${files[@]}"
