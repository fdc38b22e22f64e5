# `make run` and `make test` need only Rust, make and a C and C++ compiler.

export CARGO ?= cargo
PYTHON ?= python3
OBJCOPY ?= objcopy
CFLAGS ?= -O2
CXXFLAGS ?= -O2
WARNINGS := -Wall -Wextra -Werror -pedantic
BUILD := build
HEADERS := $(wildcard include/*)
ABI_VERSION := $(shell sed -n 's/^version = "\([0-9]*\.[0-9]*\).*/\1/p' Cargo.toml)
EIGEN_FLAGS = -isystem $(shell pkg-config --variable=prefix eigen3)/include/eigen3

.PHONY: run test test-rust test-ignored test-c test-abi test-neon test-aarch64 test-valgrind test-valgrind-rust test-eigen test-python
.PHONY: wasm test-wasm fuzz lib wheel figures bench bench-targets bench-scaling bench-latency bench-svd header clean FORCE
.DELETE_ON_ERROR:
.SECONDARY:

run: $(BUILD)/c_examples/telosb
	@$<

test: test-rust test-c $(if $(TENSLET_DATA),test-ignored)

# With EMULATE_AVX512=1, the 512-bit kernels execute on pairs of AVX2 registers.
test-rust test-ignored test-valgrind-rust: export TENSLET_EMULATE_AVX512 := $(EMULATE_AVX512)
HOST_TEST := test -q --features interrupt

# The host's tuning table at each SIMD level, then the device's. A feature selects the latter, so that
# Cargo caches both builds and compiles their dependencies once. The C ABI instantiates every routine
# in every type, so its unit tests are compiled without SIMD and with one type.
test-rust:
	$(CARGO) $(HOST_TEST)
	TENSLET_SIMD=avx2 $(CARGO) $(HOST_TEST) --tests
	TENSLET_SIMD=scalar $(CARGO) $(HOST_TEST) --tests
	$(CARGO) test -q --test suite --features no-simd
	TENSLET_TYPES=f32 $(CARGO) test -q --lib --features no-simd,ffi,interrupt

# The long-running tests, and those that read real data from the directory TENSLET_DATA.
test-ignored:
	$(CARGO) $(HOST_TEST) --tests -- --ignored

test-c: $(addprefix $(BUILD)/,$(basename $(wildcard tests/c/*.c tests/c/*.cpp)) c_examples/radar)
	@for test in $^; do echo $$test; $$test || exit 1; done
	CC='$(CC)' sh tests/c/macro_expansion.sh

$(BUILD)/tests/c/size_checks.inc: tests/c/size_checks.awk include/tenslet_sizes.h include/tenslet.h
	@mkdir -p $(@D)
	awk -f $^ > $@

$(BUILD)/tests/c/sizes: $(BUILD)/tests/c/size_checks.inc
$(BUILD)/tests/c/sizes: PROGRAM_FLAGS = -I$(BUILD)/tests/c

# Calls every C routine with seeded valid and invalid arguments, from the fuzzer's generator.
test-abi:
	TENSLET_NO_SIMD=1 $(CARGO) test -q --locked --manifest-path tests/fuzz/Cargo.toml

# The Rust suite on the NEON kernels, with Debian's qemu-user and gcc-aarch64-linux-gnu. The skipped
# tests would take minutes under emulation. TEST_FILTERS selects tests by name.
test-aarch64:
	CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_LINKER=aarch64-linux-gnu-gcc \
	CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_RUNNER='qemu-aarch64 -L /usr/aarch64-linux-gnu' \
	PROPTEST_CASES=8 firmware/cargo-for aarch64-unknown-linux-gnu test -q --test suite -- \
		--skip ::large --skip exceptions:: $(TEST_FILTERS)

# Valgrind also checks the library's own memory accesses. tests/c/sizes.c is only arithmetic.
test-valgrind: $(addprefix $(BUILD)/,tests/c/boundary tests/c/wrapper c_examples/radar c_examples/telosb)
	@for test in $^; do echo $$test; valgrind -q --error-exitcode=1 $$test >/dev/null || exit 1; done

# The kernels' unit tests. Valgrind does not implement AVX-512.
test-valgrind-rust:
	TENSLET_SIMD=avx2 $(CARGO) --config 'target."cfg(all())".runner="valgrind -q --error-exitcode=1"' \
		$(HOST_TEST) --lib -- --skip ::large

test-eigen: $(BUILD)/c_examples/eigen
	$<

# Fuzzes the C entry points under AddressSanitizer. It needs `cargo install cargo-fuzz`.
FUZZ_SECONDS ?= 600

fuzz:
	RUSTC_BOOTSTRAP=1 $(CARGO) fuzz run --fuzz-dir tests/fuzz --codegen-units 16 --no-trace-compares \
		--features libfuzzer-sys/link_libfuzzer routines -- -max_total_time=$(FUZZ_SECONDS) -max_len=256 -len_control=0 -timeout=20

clean:
	rm -rf $(BUILD)
	for crate in . firmware/rust firmware/peers python/native tests/fuzz; do $(CARGO) clean -q --manifest-path $$crate/Cargo.toml; done

# Cargo tracks the sources, flags and environment of a Rust build, so its rules always run (FORCE) and
# replace their target only if its contents change. Cargo's JSON messages give the artifact's path.

JSON_MESSAGES = --message-format=json-render-diagnostics > $@.json
get_artifact = "$$(sed -n 's/.*"filenames":\["\([^"]*\.$(1)\)".*/\1/p' $@.json)"
STATIC_LIBRARY = $(call get_artifact,a)
REPLACE_IF_CHANGED = if cmp -s $@.new $@; then rm $@.new; else mv $@.new $@; fi

# The C library. Rust's archive also contains copies of libm and memcpy, so libraries are made from
# its one link-time-optimized member, in which only tlet_* stays global.

C_LIBRARY := -q --lib --no-default-features --features c-library --crate-type staticlib
extract_object = archive=$(STATIC_LIBRARY) && $(1) p "$$archive" "$$($(1) t "$$archive" | grep '^tenslet')" > $@.member
LOCALIZE_FLAGS := --wildcard --keep-global-symbol='tlet_*'

ifeq ($(shell uname -s),Darwin)
SHARED_LIBRARY := $(BUILD)/libtenslet.dylib
SONAME := libtenslet.$(ABI_VERSION).dylib
SHARED_FLAGS := -dynamiclib -Wl,-install_name,@rpath/$(SONAME),-dead_strip
LOCALIZE_SYMBOLS = $(CC) -r -nostdlib -Wl,-exported_symbol,'_tlet_*' $@.member -o $@.new
else
SHARED_LIBRARY := $(BUILD)/libtenslet.so
SONAME := libtenslet.so.$(ABI_VERSION)
SHARED_FLAGS := -shared -Wl,-soname,$(SONAME),--no-undefined,--gc-sections
LOCALIZE_SYMBOLS = $(OBJCOPY) $(LOCALIZE_FLAGS) $@.member $@.new
endif

lib: $(BUILD)/libtenslet.a $(SHARED_LIBRARY)

$(BUILD)/tenslet.o: FORCE
	@mkdir -p $(@D)
	$(CARGO) rustc $(C_LIBRARY) --profile c-library $(JSON_MESSAGES)
	@$(call extract_object,$(AR))
	@$(LOCALIZE_SYMBOLS)
	@$(REPLACE_IF_CHANGED)

$(BUILD)/libtenslet.a: $(BUILD)/tenslet.o
	$(AR) rcs $@ $<

$(SHARED_LIBRARY): $(BUILD)/tenslet.o
	$(CC) $(SHARED_FLAGS) $(LDFLAGS) -o $@ $<
	ln -sf $(@F) $(@D)/$(SONAME)

# The compiler lists each program's included files in a .d file.
C_PROGRAM = $(WARNINGS) $(PROGRAM_FLAGS) -MMD -MP -MF $@.d -Iinclude $< $(BUILD)/libtenslet.a $(LDFLAGS) -lm -o $@
-include $(wildcard $(BUILD)/*/*.d $(BUILD)/tests/c/*.d)
%.d: ;

$(BUILD)/%: %.c $(BUILD)/libtenslet.a
	@mkdir -p $(@D)
	$(CC) -std=c99 $(CFLAGS) $(C_PROGRAM)

$(BUILD)/%: %.cpp $(BUILD)/libtenslet.a
	@mkdir -p $(@D)
	$(CXX) -std=c++17 -fno-exceptions $(CXXFLAGS) $(C_PROGRAM)

$(BUILD)/c_examples/eigen: PROGRAM_FLAGS = $(EIGEN_FLAGS)

# The C ABI as a WebAssembly module.
wasm: $(BUILD)/tenslet.wasm

$(BUILD)/tenslet.wasm: FORCE
	@mkdir -p $(@D)
	CARGO_TARGET_DIR="$${CARGO_TARGET_DIR:-target}/wasm" firmware/cargo-for wasm32-unknown-unknown rustc \
		$(subst staticlib,cdylib,$(C_LIBRARY)) --profile c-library $(JSON_MESSAGES) -- -Cstrip=symbols
	@cp $(call get_artifact,wasm) $@.new
	@$(REPLACE_IF_CHANGED)

test-wasm: $(BUILD)/tenslet.wasm
	TENSLET_WASM=$< node --test tests/wasm/clean_log.test.mjs

# Every algorithm on the NEON kernels, compared with the host. It needs the tools of test-aarch64, and
# builds only the types of firmware/suite.c, at the optimization level that compiles fastest.
$(BUILD)/aarch64/tenslet.o: FORCE
	@mkdir -p $(@D)
	TENSLET_NO_SIMD=0 TENSLET_TYPES=f32,f64,c32 CARGO_PROFILE_C_LIBRARY_OPT_LEVEL=s \
		CARGO_TARGET_DIR="$${CARGO_TARGET_DIR:-target}/aarch64" \
		firmware/cargo-for aarch64-unknown-linux-gnu rustc $(C_LIBRARY) --profile c-library $(JSON_MESSAGES)
	@$(call extract_object,aarch64-linux-gnu-ar)
	@aarch64-linux-gnu-objcopy $(LOCALIZE_FLAGS) $@.member $@.new
	@$(REPLACE_IF_CHANGED)

# That level leaves a division check in the SIMD GEMM, so here a panic aborts instead of failing the link.
test-neon: $(BUILD)/aarch64/tenslet.o $(BUILD)/firmware/suite.txt
	for source in firmware/suite.c c_examples/telosb.c; do \
		aarch64-linux-gnu-gcc -std=c99 -O2 -static -Iinclude $$source $< -lm \
			-Wl,-u,abort,--defsym=tenslet_must_not_panic=abort -o $(<D)/$$(basename $$source .c) || exit 1; done
	qemu-aarch64 $(<D)/telosb | grep 'SIMD *NEON'
	qemu-aarch64 $(<D)/suite > $(<D)/suite.txt
	$(PYTHON) firmware/check_results.py $(BUILD)/firmware/suite.txt $(<D)/suite.txt

# cbindgen does not expand macros, so it reads the compiler's expansion of the ffi module.
$(BUILD)/tenslet.h: FORCE
	@mkdir -p $(@D)
	RUSTC_BOOTSTRAP=tenslet $(CARGO) rustc -q --lib --profile check --no-default-features --features ffi \
		-- -Zunpretty=expanded > $(BUILD)/expanded.rs
	sed -n '/^mod ffi {/,/^}/p' $(BUILD)/expanded.rs > $(BUILD)/ffi.rs
	cbindgen --quiet --config cbindgen.toml --output $@ $(BUILD)/ffi.rs

header: $(BUILD)/tenslet.h
	cp $< include/tenslet.h

# Python, in its own virtual environment.

VENV := $(BUILD)/venv

$(VENV)/ready: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(VENV)/bin/pip install -q 'pip>=25.1'
	$(VENV)/bin/pip install -q --group test --group lint --group bench
	touch $@

wheel: $(VENV)/ready
	rm -rf $(BUILD)/wheels
	$(VENV)/bin/pip wheel -q --no-deps -w $(BUILD)/wheels .
	$(VENV)/bin/pip install -q --force-reinstall --no-deps $(BUILD)/wheels/*.whl

# OpenBLAS's threads spin, which makes the oracles a hundred times slower on a busy machine.
test-python: wheel
	OPENBLAS_NUM_THREADS=1 $(VENV)/bin/pytest -q

# Reruns the papers' experiments, and redraws their figures in the docs.
figures: wheel
	for example in $(basename $(notdir $(wildcard python/examples/*.py))); do \
		$(VENV)/bin/python python/examples/$$example.py docs/figures/$$example.png || exit 1; done

# Benchmarks. Peers are built for this CPU, and Tenslet with its default flags, except against Rust's SVDs.

RUN_BENCHMARK := env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE
RUN_RUST_BENCHMARK := $(CARGO) run -q --release -p tenslet-benches --
RUN_GRID := $(VENV)/bin/python benches/grid.py '$(RUN_RUST_BENCHMARK) serve' $(BUILD)/benches/serve

$(BUILD)/benches/eigen_svd: PROGRAM_FLAGS = $(EIGEN_FLAGS) -O3 -march=native -DNDEBUG -Wno-maybe-uninitialized

$(BUILD)/benches/dispatch.inc: benches/generate_dispatch.py benches/routines.toml
	@mkdir -p $(@D)
	$(PYTHON) $< > $@

$(BUILD)/benches/serve: $(BUILD)/benches/dispatch.inc
$(BUILD)/benches/serve: PROGRAM_FLAGS = -I$(BUILD)/benches

# FUNCTIONS may select routines. The rows and their chart are written to build/. The second run
# limits Tenslet and the peers to AVX2.
bench: $(BUILD)/benches/serve wheel
	$(RUN_RUST_BENCHMARK) serve </dev/null
	$(RUN_BENCHMARK) $(RUN_GRID) best $(BUILD)/speed.csv $(FUNCTIONS)
	$(RUN_BENCHMARK) OPENBLAS_CORETYPE=Haswell NPY_DISABLE_CPU_FEATURES='X86_V4 AVX512_ICL AVX512_SPR' \
		$(RUN_GRID) avx2 $(BUILD)/speed-avx2.csv $(FUNCTIONS)
	@$(VENV)/bin/python benches/report.py $(addprefix $(BUILD)/speed,.csv -avx2.csv .png)

bench-targets: wheel
	@$(RUN_BENCHMARK) $(VENV)/bin/python benches/targets.py

bench-scaling: wheel
	@$(RUN_BENCHMARK) $(VENV)/bin/python benches/scaling.py

bench-latency: wheel
	@$(RUN_RUST_BENCHMARK) serve </dev/null
	@$(RUN_BENCHMARK) $(VENV)/bin/python benches/latency.py '$(RUN_RUST_BENCHMARK) serve'

bench-svd: $(BUILD)/benches/eigen_svd
	@RUSTFLAGS=-Ctarget-cpu=native $(RUN_RUST_BENCHMARK)
	@$<

include firmware/firmware.mk
