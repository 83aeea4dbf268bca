# Each target sets up what it needs in $(VENV). Only Python, make and a C compiler are assumed.

PYTHON ?= python3
# $(call venv_for,PYTHON) names an environment that no other version of Python shares.
venv_for = .venv-$(shell $(1) -c 'import sysconfig; print(sysconfig.get_config_var("SOABI"))')
# `make wheel PYTHON=...` must not take a .venv that another Python has made.
ifneq ($(filter wheel,$(MAKECMDGOALS)),)
ifneq ($(origin PYTHON),file)
VENV ?= $(call venv_for,$(PYTHON))
endif
endif
VENV ?= .venv
SANITIZE ?=
PUBLIC_API_ONLY ?= OFF
PYTEST_ARGS ?=
FUZZ_SECONDS ?= 600
# Some of the names in benchmarks/run.py. The default is all of them.
BENCHMARKS ?=
# Further Pythons for the columns of overhead.py's table, such as "python3.12 python3.15".
OTHER_PYTHONS ?=

BIN := $(VENV)/bin
PIP := $(BIN)/python -m pip --disable-pip-version-check --quiet
C_FILES := $(shell find native tests benchmarks -name '*.[ch]' -o -name '*.[ch]pp')
FROM_NPM := build/npm/speedscope@1.25.0/package.json build/npm/uplot@1.6.32/package.json
OTHER_BUILDS := build/gcc-10/ready build/musl/ready build/clang/ready build/no-python/ready
# Directories are listed too, so that removing a file causes a rebuild.
SOURCES := CMakeLists.txt pyproject.toml examples/stdlib.py \
	$(shell find native src -name __pycache__ -prune -o -print)

# The tools and the tests' libraries are installed without bytecode, because most of their modules
# are never imported. Python must be free to cache the rest, as must pytest its rewritten asserts.
unexport PYTHONDONTWRITEBYTECODE

# $(call install_from,BUILD_DIRECTORY,WARNINGS_ARE_ERRORS) builds the package and installs it.
install_from = PATH="$(abspath $(BIN)):$$PATH" $(PIP) install --constraint constraints.txt \
	--no-build-isolation . -C build-dir=$(1) -C cmake.define.PERFZONE_WERROR=$(2) \
	-C cmake.define.PERFZONE_SANITIZE=$(SANITIZE) -C install.strip=false \
	-C cmake.define.PERFZONE_PUBLIC_API_ONLY=$(PUBLIC_API_ONLY)

# Python is not built with the sanitizer, so its run time is preloaded. Tests crash on purpose.
preload = LD_PRELOAD="$(foreach library,$(1) libstdc++.so.6,$(shell $(CC) -print-file-name=$(library)))"
ifneq ($(findstring address,$(SANITIZE)),)
TEST_ENV := PYTHONMALLOC=malloc ASAN_OPTIONS=detect_leaks=0:handle_segv=0 $(call preload,libasan.so)
endif
ifeq ($(SANITIZE),thread)
TEST_ENV := setarch --addr-no-randomize env $(call preload,libtsan.so) \
	TSAN_OPTIONS=suppressions=$(abspath tests/support/tsan.txt):ignore_interceptors_accesses=1:halt_on_error=1:report_thread_leaks=0:die_after_fork=0:atexit_sleep_ms=0
endif
PYTEST := $(TEST_ENV) $(BIN)/python -m pytest --numprocesses auto --maxprocesses 4 --dist worksteal

.PHONY: demo test test-extras test-pmu test-builds check format bench fuzz fuzz-replay \
	fuzz-sharing wheel install install-extras clean

demo: install
	rm -rf build/demo.pz
	$(BIN)/perfzone run -o build/demo.pz -m perfzone.demo
	@echo
	$(BIN)/perfzone explain build/demo.pz compile

test: install $(VENV)/has-test
	$(PYTEST) -m 'not extras$(if $(SANITIZE), and not unsanitized)' $(PYTEST_ARGS)

# Against large libraries, viewers and launchers. Needs npm; .ci/run lists the Debian packages.
test-extras: install $(VENV)/has-test install-extras
	$(PYTEST) -m extras $(PYTEST_ARGS)

# Hardware counters, on an emulated arm64 machine. Needs Debian, and installs QEMU there.
test-pmu: install $(VENV)/has-test build/arm64/ready
	$(BIN)/python -m pytest tests/emulated $(PYTEST_ARGS)

# The wheel, and the other compilers. Needs micromamba, clang and Debian's musl-tools.
test-builds: install $(VENV)/has-test build/wheel/ready $(OTHER_BUILDS)
	$(PYTEST) tests/builds $(PYTEST_ARGS)

check: $(VENV)/installed-strictly $(VENV)/has-check
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	@$(BIN)/clang-format --dry-run --Werror $(C_FILES)

format: $(VENV)/has-check
	$(BIN)/ruff check --fix-only
	$(BIN)/ruff format
	@$(BIN)/clang-format -i $(C_FILES)

# $(call if_benchmarking,NAMES,TARGETS) gives the targets if one of those benchmarks will run.
if_benchmarking = $(if $(filter $(1),$(or $(BENCHMARKS),$(1))),$(2))

# docs/speed.md lists the Debian packages that some benchmarks need.
bench: install $(VENV)/has-bench $(VENV)/has-test $(VENV)/has-services \
		$(call if_benchmarking,nvtx_ranges slowdown stragglers torch_loop,$(VENV)/has-extras) \
		$(call if_benchmarking,throttling_accuracy zone_instructions,build/arm64/ready)
	@$(foreach python,$(OTHER_PYTHONS),$(MAKE) --no-print-directory install PYTHON=$(python) \
		VENV=$(call venv_for,$(python)) || exit;)
	@PATH="$(abspath $(BIN)):$$PATH" $(BIN)/python benchmarks/run.py $(BENCHMARKS) \
		$(foreach python,$(OTHER_PYTHONS),--python $(call venv_for,$(python))/bin/python)

# The sdist and this Python's manylinux_2_28 wheel, in dist/. Needs micromamba.
wheel: $(VENV)/has-build $(VENV)/has-wheel
	PATH="$(abspath $(BIN)):$$PATH" tools/build-wheel dist

# Needs clang, with libFuzzer. The two harnesses run side by side.
fuzz: install
	$(MAKE) --no-print-directory --jobs 2 fuzz-replay fuzz-sharing

fuzz-replay: SEEDS = seeds
fuzz-sharing: SEEDS = sharing_seeds
fuzz-replay fuzz-sharing: fuzz-%:
	$(BIN)/python tests/fuzz/$(SEEDS).py build/fuzz/$*-corpus
	clang -O1 -g -fsanitize=fuzzer,address,undefined -fno-sanitize-recover=all -fno-strict-aliasing \
		-D_GNU_SOURCE -DPZ_VERSION='"0"' -Inative tests/fuzz/$*.c native/format/*.c native/support/*.c \
		native/replay/*.c native/export/*.c native/slices/*.c -o build/fuzz/$*
	cd build/fuzz && ./$* $*-corpus -max_total_time=$(FUZZ_SECONDS) -timeout=10 -max_len=4096 \
		-verbosity=0 -print_funcs=0 -print_final_stats=1

build/npm/%/package.json:
	mkdir -p $(@D)
	cd $(@D) && tar xzf "$$(npm pack --silent $*)" --strip-components 1

install: $(VENV)/installed

install-extras: $(VENV)/has-extras $(VENV)/has-services $(FROM_NPM)

clean:
	rm -rf $(VENV) build dist

$(VENV)/installed: $(VENV)/has-build $(SOURCES)
	@echo "Building perfzone in $(VENV)"
	@$(call install_from,$(VENV)/build,OFF)
	@touch $@

# The code is the same as above, so the tests need no second build after `make check`.
$(VENV)/installed-strictly: $(VENV)/has-build $(SOURCES)
	@echo "Building perfzone in $(VENV), with warnings as errors"
	@$(call install_from,$(VENV)/build-strict,ON)
	@touch $@ $(VENV)/installed

build/arm64/ready: $(VENV)/has-build $(SOURCES) tools/build-arm64
	PATH="$(abspath $(BIN)):$$PATH" tools/build-arm64 $(@D)
	@touch $@

build/wheel/ready: $(VENV)/has-build $(VENV)/has-wheel $(SOURCES) tools/build-wheel
	rm -rf $(@D)
	PATH="$(abspath $(BIN)):$$PATH" tools/build-wheel $(@D)
	@touch $@

# All the C, with warnings as errors. It is installed as build/musl/perfzone, for example.
build/gcc-10/ready: COMPILER = $$(tools/manylinux-compiler 10)
build/musl/ready: COMPILER = $$(tools/musl-compiler)
build/clang/ready: COMPILER = clang
build/no-python/ready: COMPILER = cc
build/no-python/ready: OPTIONS = -DPERFZONE_PYTHON=OFF
$(OTHER_BUILDS): $(VENV)/has-build $(SOURCES)
	@echo "Building perfzone in $(@D)"
	@compiler=$(COMPILER) && PATH="$(abspath $(BIN)):$$PATH" cmake -S . -B $(@D)/objects -G Ninja \
		--log-level=WARNING -DCMAKE_C_COMPILER="$$compiler" \
		-DPython_EXECUTABLE="$(abspath $(BIN))/python" -DPERFZONE_WERROR=ON $(OPTIONS) >/dev/null
	@$(BIN)/ninja -C $(@D)/objects --quiet
	@$(BIN)/cmake --install $(@D)/objects --prefix $(@D) >/dev/null
	@touch $@

$(VENV)/has-%: $(VENV)/ready pyproject.toml constraints.txt
	$(PIP) install --no-compile --constraint constraints.txt --group $*
	@touch $@

# The `otel` extra is listed by itself, so that the package need not be built again for it.
$(VENV)/has-services: $(VENV)/ready pyproject.toml constraints.txt
	$(PIP) install --no-compile --constraint constraints.txt --group services $$($(BIN)/python -c \
		'import tomllib; print(*tomllib.load(open("pyproject.toml", "rb"))["project"]["optional-dependencies"]["otel"])')
	@touch $@

# Dependency groups need pip 25.1.
$(VENV)/ready:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) or sys.implementation.name != "cpython")' \
		|| { echo "This needs CPython 3.11 or later. Choose one, as in PYTHON=python3.13" >&2; exit 1; }
	$(PYTHON) -m venv $(VENV)
	$(PIP) install 'pip>=25.1'
	@touch $@
