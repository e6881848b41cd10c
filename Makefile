# Everything lands in .venv and build/, but for missing system packages, which come from apt.
PYTHON ?= python3
VENV ?= .venv
TORCH ?= torch
BUILD ?= build/python
# Unlike Debian 12's default, this version leaves system headers alone, which halves its time.
CLANG_TIDY ?= clang-tidy-22
OLDEST_TORCH := torch==2.11.0
# With no GPU to run on, the tests read the PTX and assemble it themselves.
export SAMEBITS_CUDA_ARCHITECTURES ?= $(if $(shell command -v nvidia-smi),,ptx)
# pip and CMake would call the compiler by different names, and so share nothing in ccache.
ifeq ($(origin CXX),default)
export CXX := c++
endif

NEED := tools/install_system_packages.sh
# uv unpacks PyTorch several times as fast as pip, but does not know an index that pip was set to.
install_packages = UV_NATIVE_TLS=1 $(VENV)/bin/uv pip install --no-cache --python $(VENV) $(1) || \
	$(VENV)/bin/pip install --disable-pip-version-check --no-compile $(1)
PIP_VOLUME := --quiet
# It has no PyTorch.
WHEEL_VENV := build/wheel-venv-$(shell $(PYTHON) -V | tr -dc 0-9.)
with_wheel_tools := PATH="$(CURDIR)/$(WHEEL_VENV)/bin:$$PATH"
JOBS := $(shell nproc)
CXX_FILES = $(shell find include src tests examples bench -name '*.h' -o -name '*.cc' -o -name '*.inc' \
	-o -name '*.cu' -o -name '*.cuh')
ON_MOCK := OMP_NUM_THREADS=1 PYTHON=$(VENV)/bin/python tests/cuda/mock/run
run_cpp_tests = cmake --preset $(1) >/dev/null && cmake --build build/$(1) && \
	ctest --test-dir build/$(1) -j $(JOBS) --output-on-failure

# Without its bytecode, each process that a test starts would compile PyTorch's Python again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo install quick test test-cpp test-python test-sanitize test-aarch64 test-oldest test-slow \
	test-cuda test-programs test-wheel test-wheel-aarch64 wheel sdist gpu-check bench lint lint-quick format \
	kernels build-tools test-tools cross-tools lint-tools
.NOTPARALLEL:

# Without a GPU, building the CUDA backend would only delay the first result.
demo: export SAMEBITS_CUDA ?= $(if $(shell command -v nvidia-smi),AUTO,OFF)
demo: build-tools
	@echo "Setting up. The first time, this takes several minutes."
	@$(PYTHON) tools/show_progress.py $(MAKE) install PIP_VOLUME=--verbose
	$(VENV)/bin/python examples/demo.py

install: build-tools $(VENV)/ready
	@echo "Building samebits. The first time, this takes several minutes."
	$(VENV)/bin/pip install $(PIP_VOLUME) --no-build-isolation --no-deps --force-reinstall \
		--config-settings build-dir=$(BUILD) .

quick: install lint-quick
	OMP_WAIT_POLICY=passive $(VENV)/bin/python -m pytest --quiet -n $(JOBS) \
		-k 'golden or verdict' \
		$(addprefix tests/python/,ops/test_ops.py ops/test_training.py dispatch/test_verdict.py)

test: test-cpp test-python test-cuda test-sanitize

kernels: test-tools
	cmake --preset core >/dev/null && cmake --build build/core --target samebits_core

test-cpp: test-tools
	export SAMEBITS_TEST_PERCENT=$(or $(PERCENT),25); $(call run_cpp_tests,core)

test-python: install
	OMP_WAIT_POLICY=passive $(VENV)/bin/python -m pytest --quiet -n $(JOBS) $(TESTS)

test-cuda: install
	$(ON_MOCK) -m pytest --quiet -n $(JOBS) tests/cuda $(TESTS)

gpu-check:
	PYTHON=$(PYTHON) tests/cuda/gpu_check.sh $(STAGES)

test-sanitize: test-tools
	export SAMEBITS_TEST_PERCENT=$(or $(PERCENT),3) GTEST_FILTER='-*Golden*'; \
		$(call run_cpp_tests,sanitize)

test-aarch64: cross-tools
	export SAMEBITS_TEST_PERCENT=2; $(call run_cpp_tests,aarch64)

test-oldest:
	$(MAKE) test-python test-cuda VENV=build/oldest-venv BUILD=build/oldest TORCH=$(OLDEST_TORCH)

wheel: $(WHEEL_VENV)/ready
	@! command -v apt-get >/dev/null || $(NEED) c++=g++ hwy/highway.h=libhwy-dev
	$(with_wheel_tools) python tools/build_wheel.py $(TORCH_VERSIONS)

sdist: $(WHEEL_VENV)/ready
	$(with_wheel_tools) python -m build --sdist --no-isolation

# It tries the wheel that `make wheel` left.
test-wheel: $(WHEEL_VENV)/ready
	$(with_wheel_tools) tests/wheel/each_pytorch.sh $(TORCH_VERSIONS)

test-wheel-aarch64: install cross-tools $(WHEEL_VENV)/ready
	$(with_wheel_tools) NATIVE_PYTHON=$(abspath $(VENV))/bin/python tests/wheel/aarch64.sh

test-programs: install $(VENV)/programs
	$(VENV)/bin/python -m pytest --quiet -m slow tests/python/programs/test_programs.py

test-slow: install $(VENV)/programs
	$(MAKE) test-cpp test-sanitize PERCENT=100
	$(MAKE) test-cuda TESTS='-m slow'
	SAMEBITS_TEST_PERCENT=1000 build/core/tests/cpp/core_tests --gtest_brief=1
	build/core/tests/cpp/core_tests --gtest_also_run_disabled_tests --gtest_filter='*DISABLED*'
	SAMEBITS_TEST_ALL_INPUTS=1 build/core/tests/cpp/ulp_tests --gtest_brief=1
	$(VENV)/bin/python -m pytest --quiet -m slow

bench: install test-tools $(VENV)/programs
	cmake --preset core >/dev/null && cmake --build build/core --target bench_limits bench_tasks
	$(VENV)/bin/python bench/steps.py --chart docs/speed.svg
	$(VENV)/bin/python bench/sweep.py
	$(VENV)/bin/python bench/ops.py
	$(VENV)/bin/python bench/numerics.py
	build/core/bench/kernels/bench_limits
	build/core/bench/kernels/bench_tasks
	$(VENV)/bin/python bench/growth.py
	$(VENV)/bin/python bench/startup.py
	$(VENV)/bin/python bench/steps.py --recording
	$(VENV)/bin/python bench/samples.py
	$(VENV)/bin/python bench/libraries.py
	$(VENV)/bin/python bench/ddp.py

lint-quick: $(VENV)/ready
	@$(NEED) clang-format=clang-format
	$(VENV)/bin/python tools/check_layers.py
	@echo clang-format; clang-format --dry-run -Werror $(CXX_FILES)
	$(VENV)/bin/ruff format --check --quiet
	$(VENV)/bin/ruff check --quiet

lint: lint-quick install test-tools lint-tools
	$(VENV)/bin/mypy
	cmake --preset core >/dev/null
	$(ON_MOCK) -c pass
	$(VENV)/bin/python tools/tidy.py $(CLANG_TIDY) build/core $(BUILD) build/mock

format: $(VENV)/ready
	@clang-format -i $(CXX_FILES)
	$(VENV)/bin/ruff format --quiet

build-tools:
	@$(NEED) c++=g++ cmake=cmake ninja=ninja-build hwy/highway.h=libhwy-dev

test-tools: build-tools
	@$(NEED) ccache=ccache gtest/gtest.h=libgtest-dev mpfr.h=libmpfr-dev

cross-tools: test-tools
	@$(NEED) aarch64-linux-gnu-g++=g++-aarch64-linux-gnu qemu-aarch64=qemu-user

lint-tools:
	@$(NEED) $(CLANG_TIDY)=$(CLANG_TIDY)

$(VENV)/ready: requirements-dev.txt
	$(PYTHON) -m venv $(VENV) || { $(NEED) python3-venv=python3-venv && $(PYTHON) -m venv $(VENV); }
	@test -e "$$($(PYTHON) -c 'import sysconfig; print(sysconfig.get_path("include"))')/Python.h" || \
		$(NEED) python3-dev=python3-dev
	$(VENV)/bin/pip install --quiet --disable-pip-version-check uv
	$(call install_packages,'$(TORCH)' -r requirements-dev.txt)
	touch $@

$(VENV)/programs: requirements-programs.txt $(VENV)/ready
	$(call install_packages,-r requirements-programs.txt)
	touch $@

$(WHEEL_VENV)/ready: requirements-wheel.txt
	$(PYTHON) -m venv $(WHEEL_VENV)
	$(WHEEL_VENV)/bin/pip install --quiet --upgrade pip -r requirements-wheel.txt
	touch $@
