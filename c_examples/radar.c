/* Simulates one frame of an FMCW radar, with three targets whose amplitudes are below the noise of
 * one sample, and detects them with d_jirafe: their number, ranges, speeds and directions. */

#include <complex.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "tenslet.h"

enum { CHIRPS = 32, ANTENNAS = 8, SAMPLES = 64, ENTRIES = CHIRPS * ANTENNAS * SAMPLES };
enum { TARGETS = 3, MAX_TARGETS = 6, ATOMS = 256 };

static const float two_pi = 6.2831853f;

/* The range in m at one cycle per sample, and the speed in m/s at one cycle per chirp. The antennas are
 * half a wavelength apart. */
static const float max_range = 64, speed_span = 40;

static const struct target {
    float range, speed, degrees, amplitude;
} targets[TARGETS] = {{12.34f, 3.1f, -20, 0.9f}, {12.71f, -7.5f, 11, 0.7f}, {41.05f, 0, 35, 0.5f}};

static float complex cube[CHIRPS][ANTENNAS][SAMPLES];
static tlet_c32 weights[MAX_TARGETS], factors[(CHIRPS + ANTENNAS + SAMPLES) * MAX_TARGETS];
static tlet_c32 work[TLET_D_JIRAFE4_WORK(CHIRPS, ANTENNAS, SAMPLES, 1, 0, MAX_TARGETS, 2)];

static float draw_uniform(void) { return ((float)rand() + 1) / ((float)RAND_MAX + 1); }

static void simulate_frame(void) {
    for (int i = 0; i < ENTRIES; i++) {
        int chirp = i / (ANTENNAS * SAMPLES), antenna = i / SAMPLES % ANTENNAS, sample = i % SAMPLES;
        float complex value = sqrtf(-logf(draw_uniform())) * cexpf(I * two_pi * draw_uniform());
        for (const struct target *t = targets; t < targets + TARGETS; t++) {
            float cycles = sample * t->range / max_range + chirp * t->speed / speed_span +
                           antenna * sinf(t->degrees * two_pi / 360) / 2;
            value += t->amplitude * cexpf(I * two_pi * cycles);
        }
        cube[chirp][antenna][sample] = value;
    }
}

/* The mean phase increment along one factor vector, in cycles. */
static float estimate_frequency(const tlet_c32 *vector, int size) {
    float complex sum = 0;
    for (const tlet_c32 *entry = vector; entry < vector + (size - 1) * MAX_TARGETS; entry += MAX_TARGETS) {
        sum += (entry->re - I * entry->im) * (entry[MAX_TARGETS].re + I * entry[MAX_TARGETS].im);
    }
    return cargf(sum) / two_pi;
}

int main(void) {
    static const size_t dims[] = {CHIRPS, ANTENNAS, SAMPLES};
    size_t support[MAX_TARGETS];
    float beat_frequencies[MAX_TARGETS];
    tlet_view_c32 x = {(const tlet_c32 *)cube, ENTRIES, 3, dims, NULL};
    tlet_dictionary_c32 harmonics = {NULL, ATOMS};
    tlet_cp_c32 fit = {TLET_BUF(weights), TLET_BUF(factors), TLET_BUF(support), TLET_BUF(beat_frequencies)};
    tlet_report_f32 report = {.size = sizeof report};

    simulate_frame();
    if (tlet_d_jirafe_c32(&x, &harmonics, MAX_TARGETS, 2, TLET_CHOOSE_RANK | TLET_OFF_GRID, &fit, NULL,
                          (tlet_buf_c32)TLET_BUF(work), &report) < 0) {
        char text[128];
        fprintf(stderr, "%s\n", tlet_describe(report.fault, text, sizeof text));
        return 1;
    }

    int detection_count = 0, miss_count = 0;
    printf("range, m (true)   speed, m/s (true)   direction (true)\n");
    for (; detection_count < MAX_TARGETS && support[detection_count] != TLET_NO_ATOM; detection_count++) {
        const struct target *truth = &targets[detection_count % TARGETS];
        float range = max_range * beat_frequencies[detection_count], speed = speed_span * estimate_frequency(factors + detection_count, CHIRPS);
        float degrees = asinf(2 * estimate_frequency(factors + CHIRPS * MAX_TARGETS + detection_count, ANTENNAS)) * 360 / two_pi;
        printf("%7.2f (%5.2f) %11.1f (%4.1f) %12.1f (%3.0f)\n", range, truth->range, speed, truth->speed, degrees, truth->degrees);
        miss_count += fabsf(range - truth->range) > 0.05f;
    }
    return detection_count != TARGETS || miss_count > 0;
}
