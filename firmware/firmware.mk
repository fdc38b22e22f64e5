# Archives for microcontrollers, and the programs that test them under QEMU.

.PHONY: firmware test-export run-firmware run-radar measure-firmware test-firmware test-firmware-all test-firmware-cmake bench-firmware

include firmware/targets.mk
TARGETS := $(shell sed -n 's/^\([a-z0-9-]*\) := .*/\1/p' firmware/targets.mk)
# The targets of test-firmware: one with an FPU and the budgets, and one with neither an FPU nor a divider.
TESTED_TARGETS ?= cortex-m4f cortex-m0plus

TARGET ?= cortex-m4f
get_rust_target = $(word 1,$($(1)))
get_cpu = $(filter-out generic,$(word 2,$($(1))))
get_board = $(word 3,$($(1)))
get_c_flags = $(wordlist 4,9,$($(1)))
get_tool = $(if $(filter rv32%,$(1)),riscv64-unknown-elf-,arm-none-eabi-)$(2)
get_compiler = $(call get_tool,$(1),$(2)) $(call get_c_flags,$(1)) -O2 $(WARNINGS) -Iinclude -Wl,--gc-sections
# A tuned build has its own target directory, because another row may have the same Rust target.
get_tuning = $(if $(call get_cpu,$(1)),RUSTFLAGS="-Ctarget-cpu=$(call get_cpu,$(1)) $$RUSTFLAGS" \
	CARGO_TARGET_DIR="$${CARGO_TARGET_DIR:-target}/$(1)")

# TARGET may also be a Rust target. That of the softfp archive does not imply an FPU.
get_aliases = $(1) $(if $(filter %-softfp,$(1)),,$(call get_rust_target,$(1)))
SELECTED_TARGET := $(firstword $(foreach name,$(TARGETS),$(if $(filter $(TARGET),$(call get_aliases,$(name))),$(name))))

firmware: $(if $(SELECTED_TARGET),$(BUILD)/$(SELECTED_TARGET)/libtenslet.a)
	@$(if $(SELECTED_TARGET),,$(error TARGET must be one of: $(TARGETS)))
	@echo "$< is for C code built with $(call get_c_flags,$(SELECTED_TARGET))"

$(TARGETS:%=$(BUILD)/%/tenslet.o): $(BUILD)/%/tenslet.o: FORCE
	@mkdir -p $(@D)
	@command -v $(call get_tool,$*,objcopy) >/dev/null || { echo "Install the GNU toolchain that has $(call get_tool,$*,objcopy)"; exit 1; }
	$(call get_tuning,$*) firmware/cargo-for $(call get_rust_target,$*) rustc $(C_LIBRARY) --profile firmware $(JSON_MESSAGES)
	@$(call extract_object,$(call get_tool,$*,ar))
	@$(call get_tool,$*,objcopy) $(LOCALIZE_FLAGS) $@.member $@.new
	@$(REPLACE_IF_CHANGED)

$(TARGETS:%=$(BUILD)/%/libtenslet.a): $(BUILD)/%/libtenslet.a: $(BUILD)/%/tenslet.o
	$(call get_tool,$*,ar) rcs $@ $<

# For each QEMU board: the flags and sources that link a program for it.
CORTEX_M_FLAGS := --specs=nano.specs --specs=rdimon.specs -nostartfiles -T firmware/board/cortex_m.ld -z noexecstack
LINK_mps2-an385 := $(CORTEX_M_FLAGS) firmware/board/cortex_m.c
LINK_mps2-an386 := $(LINK_mps2-an385)
LINK_mps2-an500 := $(LINK_mps2-an385)
LINK_mps2-an505 := -Wl,--defsym=__flash=0x10000000,--defsym=__ram=0x38000000 $(LINK_mps2-an385)
LINK_mps3-an547 := -Wl,--defsym=__ram=0x21000000 $(LINK_mps2-an385)
LINK_virt := --specs=picolibc.specs --oslib=semihost --crt0=semihost \
	-Wl,--defsym=__flash=0x80000000,--defsym=__flash_size=4M,--defsym=__ram=0x80400000,--defsym=__ram_size=4M,--defsym=__stack_size=64K
get_emulator = timeout 600 qemu-system-$(if $(filter rv32%,$(1)),riscv32 -bios none,arm) -M $(call get_board,$(1)) \
	-nographic -semihosting -icount shift=0 -kernel
RUN_M4F := $(call get_emulator,cortex-m4f)
BOARD_FILES := $(wildcard firmware/board/* firmware/*.h) $(HEADERS)

define PROGRAM_RULE
$(BUILD)/$(1)/%.elf: firmware/%.c $(BUILD)/$(1)/libtenslet.a $(BOARD_FILES)
	$(call get_compiler,$(1),gcc) -std=c99 $(LINK_$(call get_board,$(1))) $$< $(BUILD)/$(1)/libtenslet.a -lm -o $$@
endef
$(foreach name,$(TARGETS),$(eval $(call PROGRAM_RULE,$(name))))

run-firmware: $(BUILD)/cortex-m4f/example.elf
	@$(RUN_M4F) $< </dev/null

# The radar example on its simulated scene, and on the recording in the directory TENSLET_DATA if that is set.
run-radar: $(BUILD)/cortex-m4f/radar.elf
	@$(RUN_M4F) $< </dev/null
ifdef TENSLET_DATA
	$(call get_compiler,cortex-m4f,gcc) -std=c99 $(LINK_mps2-an386) '-DRECORDING_PATH="$(TENSLET_DATA)/radar_ti_mmwave.npy"' \
		firmware/radar.c $(<D)/libtenslet.a -lm -o $(<D)/radar_recording.elf
	@$(RUN_M4F) $(<D)/radar_recording.elf </dev/null
endif

# Runs models that Python exports on the M4F. The package must be installed, as by `make wheel`.
test-export: $(BUILD)/cortex-m4f/libtenslet.a
	$(VENV)/bin/python firmware/write_exported_models.py $(<D)
	$(call get_compiler,cortex-m4f,gcc) -std=c99 $(LINK_mps2-an386) -I$(<D) firmware/exported.c $< -lm -o $(<D)/exported.elf
	@$(RUN_M4F) $(<D)/exported.elf </dev/null

$(BUILD)/firmware/suite.txt: $(BUILD)/firmware/suite
	$< > $@

# picolibc's semihosting writes to the emulator's standard error.
$(TARGETS:%=$(BUILD)/%/suite.txt): $(BUILD)/%/suite.txt: $(BUILD)/%/suite.elf
	$(call get_emulator,$*) $< </dev/null > $@ 2>&1

# Checks an archive's exports and debug information. Then links all of it with the compiler's helpers and a
# C library of only the standard mem* functions, where a panic would be an undefined symbol too.
$(TARGETS:%=$(BUILD)/%/checked.elf): $(BUILD)/%/checked.elf: $(BUILD)/%/tenslet.o
	NM=$(call get_tool,$*,nm) tests/exports $<
	$(call get_tool,$*,objdump) -h $< | grep -q '\.debug_line'
	$(call get_tool,$*,gcc) $(call get_c_flags,$*) -nostdlib -Wl,-S,-e,tlet_version,--no-warn-rwx-segments,-z,noexecstack \
		$(foreach name,memcpy memmove memset memcmp,-Wl,--defsym=$(name)=tlet_version) $< -lgcc -o $@

# Prints each cost on the M4F beside its budget. ENTRY_POINTS may select symbols by regular expression,
# and RESET_BUDGETS=1 sets their budgets from this measurement.
measure-firmware: $(BUILD)/cortex-m4f/suite.txt
	@$(PYTHON) firmware/check_costs.py $(if $(RESET_BUDGETS),--reset-budgets) $(<D) '$(call get_compiler,cortex-m4f,gcc)' \
		$(foreach pattern,$(ENTRY_POINTS),'$(pattern)')

SUITE_OUTPUTS := $(patsubst %,$(BUILD)/%/suite.txt,firmware $(TESTED_TARGETS))

# The other projects share this one's target directory, and so its compiled dependencies.
test-firmware test-firmware-cmake: export CARGO_TARGET_DIR ?= $(CURDIR)/target

test-firmware: measure-firmware run-firmware run-radar test-firmware-cmake $(SUITE_OUTPUTS) $(TESTED_TARGETS:%=$(BUILD)/%/checked.elf) \
		$(BUILD)/cortex-m4f/stream.elf
	$(PYTHON) firmware/check_results.py $(SUITE_OUTPUTS)
	$(RUN_M4F) $(BUILD)/cortex-m4f/stream.elf </dev/null
	CARGO_TARGET_THUMBV7EM_NONE_EABIHF_RUNNER='$(RUN_M4F)' \
		firmware/cargo-for $(call get_rust_target,cortex-m4f) run -q --profile firmware --manifest-path firmware/rust/Cargo.toml </dev/null

test-firmware-all:
	$(MAKE) test-firmware TESTED_TARGETS='$(TARGETS)'

# Each row's C flags must select that row in CMake, or one with the same build. The CMake projects reuse Cargo's
# build of the M4F archive, and must yield the same object.
test-firmware-cmake: $(BUILD)/cortex-m4f/tenslet.o
	@$(foreach name,$(TARGETS),$(call get_tool,$(name),gcc) $(call get_c_flags,$(name)) -E cmake/detect_target.c | \
		grep -q '"$(patsubst cortex-m7,cortex-m4f,$(name))"' || { echo "CMake does not detect $(name)"; exit 1; };)
	for generator in Ninja 'Unix Makefiles'; do for use_fetch_content in OFF ON; do rm -rf $(BUILD)/cmake && \
		cmake -S firmware/cmake -B $(BUILD)/cmake -G "$$generator" --toolchain cortex-m4f.cmake \
			-DUSE_FETCH_CONTENT=$$use_fetch_content >/dev/null && \
		cmake --build $(BUILD)/cmake >/dev/null && cmp $< $(BUILD)/cmake/tenslet/tenslet.obj || exit 1; done; done
	$(RUN_M4F) $(BUILD)/cmake/example.elf </dev/null >/dev/null

$(BUILD)/cortex-m4f/libpeers.a: FORCE
	@mkdir -p $(@D)
	firmware/cargo-for $(call get_rust_target,cortex-m4f) build -q --release --manifest-path firmware/peers/Cargo.toml $(JSON_MESSAGES)
	cp $(STATIC_LIBRARY) $@

bench-firmware: $(BUILD)/cortex-m4f/libtenslet.a $(BUILD)/cortex-m4f/libpeers.a
	$(call get_compiler,cortex-m4f,gcc) -c firmware/board/cortex_m.c -o $(<D)/board.o
	$(call get_compiler,cortex-m4f,g++) -std=c++17 -fno-exceptions -DNDEBUG -Wno-maybe-uninitialized -Wno-pedantic $(EIGEN_FLAGS) $(CORTEX_M_FLAGS) \
		firmware/peers/svd.cpp $(<D)/board.o $< -lm -lc $(<D)/libpeers.a -o $(<D)/peers.elf
	@$(PYTHON) firmware/peers/estimate_cycles.py $(<D)/peers.elf $(RUN_M4F)
