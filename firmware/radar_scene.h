/* A simulated scene for radar.c, as the counts of a 12-bit ADC. */

#ifndef RADAR_SCENE_H
#define RADAR_SCENE_H

#include <math.h>
#include <stdbool.h>

#include "board/board.h"
#include "radar.h"

/* The power is the squared amplitude in counts. The noise has a power of 267. */
typedef struct { float range_bins, doppler_bins, angle_degrees, power; } reflector;
static const reflector SCENE[] = {
    {1.2f, 0, 3, 250000},      /* The leakage from the transmitters. */
    {90.4f, 0, -20, 160000},   /* A wall. */
    {90.7f, 4.3f, 35, 16},     /* A pedestrian in front of it, 40 dB weaker. */
    {40.3f, 21.6f, -12, 900},  /* Two cars in one range-Doppler cell, closer than the beam width of 14 degrees. */
    {40.4f, 21.8f, -2, 625},
    {40.1f, -9.2f, 50, 100},   /* An oncoming cyclist at their range. */
    {66.5f, -52.5f, -41, 25},  /* A fast target between two bins in both directions. */
};
enum { SCENE_LEN = sizeof SCENE / sizeof *SCENE };

#define MAX_BIN_ERROR 0.1f
#define MAX_ANGLE_ERROR_DEGREES 1.0f

static bool read_chirp(int chirp, int16_t samples[ANTENNA_COUNT][SAMPLE_COUNT][2]) {
    static uint32_t seed = 1;
    for (int antenna = 0; antenna < ANTENNA_COUNT; antenna++) {
        const float time = (float)chirp + 0.5f * (float)(antenna / RECEIVER_COUNT);
        float re[SCENE_LEN], im[SCENE_LEN], step_re[SCENE_LEN], step_im[SCENE_LEN];
        for (int k = 0; k < SCENE_LEN; k++) {
            const float phase = (float)k + 2 * PI * SCENE[k].doppler_bins * time / CHIRP_COUNT + PI * sinf(SCENE[k].angle_degrees * PI / 180) * (float)antenna;
            const float amplitude = sqrtf(SCENE[k].power), step = 2 * PI * SCENE[k].range_bins / SAMPLE_COUNT;
            re[k] = amplitude * cosf(phase), im[k] = amplitude * sinf(phase), step_re[k] = cosf(step), step_im[k] = sinf(step);
        }
        for (int n = 0; n < SAMPLE_COUNT; n++) {
            float i = 20 * next_random(&seed), q = 20 * next_random(&seed);
            for (int k = 0; k < SCENE_LEN; k++) {
                const float next_re = re[k] * step_re[k] - im[k] * step_im[k];
                i += re[k], q += im[k];
                im[k] = re[k] * step_im[k] + im[k] * step_re[k], re[k] = next_re;
            }
            samples[antenna][n][0] = (int16_t)lroundf(i), samples[antenna][n][1] = (int16_t)lroundf(q);
        }
    }
    return true;
}

/* Whether the targets are those of the scene, with no false alarm. */
static bool check_targets(const target *targets, int count) {
    int found_count = 0;
    for (const reflector *expected = SCENE; expected < SCENE + SCENE_LEN; expected++) {
        bool is_found = false;
        for (const target *t = targets; t < targets + count; t++)
            is_found |= fabsf(t->range_bins - expected->range_bins) <= MAX_BIN_ERROR && fabsf(t->doppler_bins - expected->doppler_bins) <= MAX_BIN_ERROR &&
                        fabsf(t->angle_degrees - expected->angle_degrees) <= MAX_ANGLE_ERROR_DEGREES;
        found_count += is_found;
    }
    printf("found %d of the scene's %d targets, and %d others\n", found_count, SCENE_LEN, count - found_count);
    return found_count == SCENE_LEN && count == SCENE_LEN;
}

#endif
