# The firmware targets, for firmware.mk and for cmake/build_object.cmake.in.
#
# name := Rust target, -Ctarget-cpu or `generic`, QEMU board, C flags of the CPU and its float ABI
#
# The M4F and the single-precision M7 share one untuned build, which the budgets describe.
cortex-m0plus := thumbv6m-none-eabi generic mps2-an385 -mcpu=cortex-m0plus -mthumb -mfloat-abi=soft
cortex-m3 := thumbv7m-none-eabi generic mps2-an385 -mcpu=cortex-m3 -mthumb -mfloat-abi=soft
cortex-m4f := thumbv7em-none-eabihf generic mps2-an386 -mcpu=cortex-m4 -mthumb -mfpu=fpv4-sp-d16 -mfloat-abi=hard
cortex-m4f-softfp := thumbv7em-none-eabi cortex-m4 mps2-an386 -mcpu=cortex-m4 -mthumb -mfpu=fpv4-sp-d16 -mfloat-abi=softfp
cortex-m7 := thumbv7em-none-eabihf generic mps2-an500 -mcpu=cortex-m7 -mthumb -mfpu=fpv5-sp-d16 -mfloat-abi=hard
cortex-m7-dp := thumbv7em-none-eabihf cortex-m7 mps2-an500 -mcpu=cortex-m7 -mthumb -mfpu=fpv5-d16 -mfloat-abi=hard
cortex-m33 := thumbv8m.main-none-eabihf cortex-m33 mps2-an505 -mcpu=cortex-m33 -mthumb -mfpu=fpv5-sp-d16 -mfloat-abi=hard
cortex-m55 := thumbv8m.main-none-eabihf cortex-m55 mps3-an547 -mcpu=cortex-m55 -mthumb -mfloat-abi=hard
rv32imafc := riscv32imafc-unknown-none-elf generic virt -march=rv32imafc -mabi=ilp32f
