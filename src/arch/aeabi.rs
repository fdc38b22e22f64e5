//! The Arm run-time ABI's memory functions, which the compiler calls and a minimal C library lacks.
//!
//! They are local to the library's one object, so they replace nothing in the firmware. Copies are the C
//! library's. Fills are not, because a size-optimized `memset` stores single bytes.

core::arch::global_asm!(
    ".irp alignment, , 4, 8",
    r".set __aeabi_memcpy\alignment, memcpy",
    r".set __aeabi_memmove\alignment, memmove",
    r".set __aeabi_memclr\alignment, tenslet_clear_bytes",
    r".set __aeabi_memset\alignment, tenslet_fill_bytes",
    ".endr",
    ".pushsection .text.tenslet_fill_bytes, \"ax\", %progbits",
    ".balign 4",
    // r0 is the destination, r1 its length in bytes, and r2 the value.
    ".type tenslet_clear_bytes, %function",
    "tenslet_clear_bytes:",
    "    movs r2, #0",
    "    b 2f",
    ".type tenslet_fill_bytes, %function",
    "tenslet_fill_bytes:",
    "    lsls r2, r2, #24",
    "    lsrs r3, r2, #8",
    "    orrs r2, r3",
    "    lsrs r3, r2, #16",
    "    orrs r2, r3",
    // An unaligned destination is filled by bytes.
    "2:  lsls r3, r0, #30",
    "    bne 7f",
    "    movs r3, r2",
    "    b 4f",
    "3:  stmia r0!, {{r2, r3}}",
    "4:  subs r1, #8",
    "    bhs 3b",
    // The remainder is r1 + 8: at most one word, and then at most three bytes.
    "    adds r1, #4",
    "    bcc 5f",
    "    stmia r0!, {{r2}}",
    "    b 7f",
    "5:  adds r1, #4",
    "    b 7f",
    "6:  strb r2, [r0, r1]",
    "7:  subs r1, #1",
    "    bhs 6b",
    "    bx lr",
    ".popsection",
);
