/* A TI mmWave frame for radar.c, read through semihosting from RECORDING_PATH: a version 1 .npy file of complex64 counts. */

#ifndef RADAR_RECORDING_H
#define RADAR_RECORDING_H

#include <math.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

#include "radar.h"

/* The Doppler and range bins of the strongest peaks in a Hann-windowed FFT of the whole frame. */
static const long REFERENCE_PEAKS[][2] = {{7, 60}, {-6, 61}, {-10, 60}, {0, 1}, {0, 107}};
enum { REFERENCE_COUNT = sizeof REFERENCE_PEAKS / sizeof *REFERENCE_PEAKS };

/* The chirps must be read in order. */
static bool read_chirp(int chirp, int16_t samples[ANTENNA_COUNT][SAMPLE_COUNT][2]) {
    static FILE *file;
    if (chirp == 0) {
        uint8_t prefix[10];
        file = fopen(RECORDING_PATH, "rb");
        if (!file || fread(prefix, sizeof prefix, 1, file) != 1 || fseek(file, prefix[8] + 256 * prefix[9], SEEK_CUR)) return false;
    }
    for (int index = 0; index < ANTENNA_COUNT * SAMPLE_COUNT; index++) {
        float parts[2];
        if (fread(parts, sizeof parts, 1, file) != 1) return false;
        for (int part = 0; part < 2; part++) samples[index / SAMPLE_COUNT][index % SAMPLE_COUNT][part] = (int16_t)parts[part];
    }
    return true;
}

/* Whether each reference peak is detected in its own cell, and has a target whose refined Doppler rounds to its bin. */
static bool check_targets(const target *targets, int count) {
    int found_count = 0;
    for (int index = 0; index < REFERENCE_COUNT; index++) {
        bool is_found = false;
        for (const target *t = targets; t < targets + count; t++)
            is_found |= t->cell.doppler_bin == REFERENCE_PEAKS[index][0] && t->cell.range_bin == REFERENCE_PEAKS[index][1] &&
                        lroundf(t->doppler_bins) == t->cell.doppler_bin;
        found_count += is_found;
    }
    printf("found %d of the %d reference peaks\n", found_count, REFERENCE_COUNT);
    return found_count == REFERENCE_COUNT;
}

#endif
