/* The addresses are those of QEMU's MPS2 boards for Armv7-M, unless --defsym gives others. */
MEMORY {
    FLASH : ORIGIN = DEFINED(__flash) ? __flash : 0x00000000, LENGTH = 512K
    RAM : ORIGIN = DEFINED(__ram) ? __ram : 0x20000000, LENGTH = 2M
}

ENTRY(handle_reset)

SECTIONS {
    .text : { KEEP(*(.vectors)) *(.text*) *(.rodata*) } > FLASH
    .ARM.exidx : { *(.ARM.exidx*) } > FLASH
    .data : ALIGN(8) { data_start = .; *(.data*) data_end = .; } > RAM AT > FLASH
    .bss : ALIGN(8) { bss_start = .; *(.bss*) *(COMMON) bss_end = .; } > RAM
    data_image = LOADADDR(.data);
    end = ALIGN(bss_end, 8);
    stack_top = ORIGIN(RAM) + LENGTH(RAM);
}
