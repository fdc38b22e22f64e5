/* Test signals that are the same on every target, and need no libm. */

#ifndef SIGNALS_H
#define SIGNALS_H

#include <math.h>

#include "board/board.h"
#include "tenslet.h"

static inline void fill_random(float *values, size_t count, uint32_t seed) {
    for (size_t i = 0; i < count; i++) values[i] = next_random(&seed);
}

static inline tlet_c32 multiply_complex(tlet_c32 a, tlet_c32 b) {
    return (tlet_c32){a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re};
}

/* The problem of the D-JIRAFE paper, in blocks of 30 x 10: three terms, whose vectors of length 30 are
 * the harmonic atoms 50, 125 and 400 of 500, in noise at about 10 dB. */
enum { ATOM_COUNT = 500, TERM_COUNT = 3, BLOCK_LEN = 30 * 10 };

static inline tlet_c32 generate_factor_entry(uint32_t mode, uint32_t index, uint32_t term) {
    uint32_t seed = (mode * 10 + index) * TERM_COUNT + term + 1;
    seed *= seed * 2654435761u;
    float re = next_random(&seed);
    return (tlet_c32){re, next_random(&seed)};
}

/* Each decimal digit of `index` is the index in one of the modes that precede the block's. */
static inline void generate_block(tlet_c32 *block, uint32_t index, uint32_t leading_mode_count) {
    static const tlet_c32 phase_steps[TERM_COUNT] = {{0.809017f, 0.587785f}, {0, 1}, {0.309017f, -0.951057f}};
    uint32_t seed = index * index * 2654435761u + index;
    float noise_scale = 0.55f;
    for (uint32_t mode = 0; mode < leading_mode_count; mode++) noise_scale *= 0.816f;
    for (int i = 0; i < BLOCK_LEN; i++) {
        block[i].re = noise_scale * next_random(&seed);
        block[i].im = noise_scale * next_random(&seed);
    }
    for (uint32_t term = 0; term < TERM_COUNT; term++) {
        for (int j = 0; j < 10; j++) {
            tlet_c32 value = generate_factor_entry(0, (uint32_t)j, term);
            for (uint32_t mode = 1, digits = index; mode <= leading_mode_count; mode++, digits /= 10) {
                value = multiply_complex(value, generate_factor_entry(mode, digits % 10, term));
            }
            for (int i = j; i < BLOCK_LEN; i += 10, value = multiply_complex(value, phase_steps[term])) {
                block[i].re += value.re;
                block[i].im += value.im;
            }
        }
    }
}

/* A 16 x 12 frame of ranks (3, 3), with 5% noise and large outliers. Each `model_index` has different
 * factors. */
static inline void generate_frame(float *frame, uint32_t model_index, uint32_t outlier_percentage, uint32_t *seed) {
    float factors[16 + 12][3], core[3][3];
    fill_random(factors[0], sizeof factors / sizeof(float), 100 + model_index);
    fill_random(core[0], 9, *seed ^ 0x5bd1e995u);
    for (int i = 0; i < 16 * 12; i++) {
        frame[i] = 0.05f * next_random(seed);
        for (int k = 0; k < 9; k++) frame[i] += factors[i / 12][k / 3] * core[k / 3][k % 3] * factors[16 + i % 12][k % 3];
        float amplitude = next_random(seed);
        if (50 * (next_random(seed) + 1) < (float)outlier_percentage) frame[i] += 9 * amplitude + (amplitude < 0 ? -3 : 3);
    }
}

enum { SERIES_COUNT = 24 };

/* A smooth wave from -1 to 1 with the given period. */
static inline float generate_wave(uint32_t time, uint32_t period) {
    float phase = 4 * (float)(time % period) / (float)period - 2;
    return phase * (2 - (phase < 0 ? -phase : phase));
}

/* One frame of a sensor log: mixtures of three waves with noise. 1% of the readings are spikes, 4% are missing,
 * and every 97th frame is lost. */
static inline void generate_readings(float *frame, uint32_t time) {
    static const uint32_t periods[] = {24, 67, 151};
    float loadings[SERIES_COUNT][3];
    uint32_t seed = time * time * 2654435761u + time;
    fill_random(loadings[0], 3 * SERIES_COUNT, 11);
    for (int series = 0; series < SERIES_COUNT; series++) {
        float fault = next_random(&seed);
        frame[series] = 0.03f * next_random(&seed) + (fault > 0.98f ? 5 : 0);
        for (int wave = 0; wave < 3; wave++) frame[series] += loadings[series][wave] * generate_wave(time, periods[wave]);
        if (fault < -0.92f || time % 97 == 96) frame[series] = NAN;
    }
}

#endif
