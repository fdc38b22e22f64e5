/* Instruction and stack measurement on the emulated boards. On the host and on Armv8-M, whose boards have
 * other timers, both read 0. */

#ifndef BOARD_H
#define BOARD_H

#include <stdint.h>
#include <stdio.h>

#if defined(__arm__) && !defined(__linux__) && __ARM_ARCH < 8
/* Under `-icount shift=0`, this MPS2 timer counts down once every 40 instructions. */
#define INSTRUCTIONS() (0u - 40u * *(volatile uint32_t *)0x40000004)
#define STACK_POINTER(out) __asm__ volatile("mov %0, sp" : "=r"(out))
#elif defined(__riscv) && !defined(__linux__)
#define INSTRUCTIONS() __extension__({ uint32_t n; __asm__ volatile("rdinstret %0" : "=r"(n)); n; })
#define STACK_POINTER(out) __asm__ volatile("mv %0, sp" : "=r"(out))
#endif

#define PAINTED_WORDS 8192
#define PAINT 0xa5c3e187u

typedef struct {
    unsigned long instructions, stack;
} cost;

/* Runs a statement, and stores its instructions and the bytes of stack that its callees use. */
#ifdef INSTRUCTIONS
#define MEASURE(result, statement) \
    do { \
        volatile uint32_t *top_, *word_; \
        STACK_POINTER(top_); \
        for (word_ = top_ - PAINTED_WORDS; word_ < top_; word_++) *word_ = PAINT; \
        uint32_t start_ = INSTRUCTIONS(); \
        statement; \
        (result).instructions = INSTRUCTIONS() - start_; \
        for (word_ = top_ - PAINTED_WORDS; word_ < top_ && *word_ == PAINT; word_++) {} \
        (result).stack = 4 * (unsigned long)(top_ - word_); \
    } while (0)
#else
#define MEASURE(result, statement) \
    do { \
        statement; \
        (result).instructions = (result).stack = 0; \
    } while (0)
#endif

/* A linear congruential generator: the same sequence in [-1, 1) on every target. */
static inline float next_random(uint32_t *state) {
    *state = *state * 1664525u + 1013904223u;
    return (float)(int32_t)(*state >> 8) / 8388608.0f - 1.0f;
}

#endif
