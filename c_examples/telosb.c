/* Cleans six hours of readings from four sensor motes with robust_tucker, in static buffers only, and
 * compares the readings with the highest scores to the events that the data's authors labelled.
 * See data/README.md for the source. */

#include <stdio.h>
#include <time.h>

#include "tenslet.h"

enum { MOTES = 4, CHANNELS = 2, BLOCKS = 92, SAMPLES = 48, TIMES = BLOCKS * SAMPLES };
enum { R0 = 2, R1 = 2, R2 = 4, R3 = 2, ENTRIES = MOTES * CHANNELS * TIMES, PRINTED_ROWS = 8 };

static const int16_t readings_x100[ENTRIES] = {
#include "data/telosb.inc"
};

static const struct event {
    int mote, first, last;
} events[] = {{0, 2343, 2459}, {3, 2361, 2392}};

static const size_t dims[] = {MOTES, CHANNELS, BLOCKS, SAMPLES}, ranks[] = {R0, R1, R2, R3};

static float readings[ENTRIES], scores[ENTRIES], cleaned[ENTRIES];
static float core[R0 * R1 * R2 * R3];
static float factors[MOTES * R0 + CHANNELS * R1 + BLOCKS * R2 + SAMPLES * R3];
static float health[MOTES + CHANNELS + BLOCKS + SAMPLES];
static float work[TLET_ROBUST_TUCKER4_WORK(MOTES, CHANNELS, BLOCKS, SAMPLES, R0, R1, R2, R3)];

static int print_error(const tlet_report_f32 *report) {
    char text[128];
    fprintf(stderr, "%s\n", tlet_describe(report->fault, text, sizeof text));
    return 1;
}

static int is_labelled(int mote, int time) {
    for (size_t i = 0; i < sizeof events / sizeof *events; i++) {
        if (events[i].mote == mote && events[i].first <= time && time <= events[i].last) return 1;
    }
    return 0;
}

/* Returns the index of the highest score, and excludes its mote and time from later calls. */
static int pop_max_score(float *score) {
    int max_index = 0;
    for (int i = 1; i < ENTRIES; i++) {
        if (scores[i] > scores[max_index]) max_index = i;
    }
    *score = scores[max_index];
    for (int channel = 0; channel < CHANNELS; channel++) {
        scores[(max_index / (CHANNELS * TIMES) * CHANNELS + channel) * TIMES + max_index % TIMES] = -1;
    }
    return max_index;
}

static void print_max_scores(void) {
    int labelled_count = 0, match_count = 0;
    printf("\nLabelled events:");
    for (size_t i = 0; i < sizeof events / sizeof *events; i++) {
        printf("%s mote %d, readings %d to %d", i ? ";" : "", events[i].mote, events[i].first,
               events[i].last);
        labelled_count += events[i].last - events[i].first + 1;
    }
    printf("\n\nScored worst:\n  mote  reading  channel      measured  cleaned  score  labelled\n");
    for (int row = 0; row < labelled_count; row++) {
        float score;
        int index = pop_max_score(&score), mote = index / (CHANNELS * TIMES), time = index % TIMES;
        match_count += is_labelled(mote, time);
        if (row < PRINTED_ROWS) {
            printf("  %4d  %7d  %-11s  %8.1f  %7.1f  %5.0f  %s\n", mote, time,
                   index / TIMES % CHANNELS ? "temperature" : "humidity", readings[index], cleaned[index], score,
                   is_labelled(mote, time) ? "yes" : "no");
        }
    }
    printf("\nOf the %d worst among %d readings, %d are labelled.\n", labelled_count, MOTES * TIMES, match_count);
}

int main(void) {
    for (int i = 0; i < ENTRIES; i++) readings[i] = readings_x100[i] / 100.0f;

    tlet_view_f32 x = {readings, ENTRIES, 4, dims, NULL};
    tlet_tucker_f32 fit = {.core = TLET_BUF(core), .factors = TLET_BUF(factors),
                           .scores = TLET_BUF(scores), .health = TLET_BUF(health)};
    tlet_buf_f32 scratch = TLET_BUF(work);
    tlet_report_f32 report = {.size = sizeof report};
    clock_t start = clock();
    if (tlet_robust_tucker_f32(&x, ranks, &fit, NULL, scratch, &report) < 0) return print_error(&report);
    double milliseconds = 1e3 * (double)(clock() - start) / CLOCKS_PER_SEC;

    size_t model_bytes = sizeof core + sizeof factors;
    printf("Robust Tucker on %d motes x %d channels x %d blocks x %d samples, at ranks (%d, %d, %d, %d)\n\n",
           MOTES, CHANNELS, BLOCKS, SAMPLES, R0, R1, R2, R3);
    printf("  compression  %zu to %zu bytes, %.1f to 1\n", sizeof readings, model_bytes,
           (double)sizeof readings / (double)model_bytes);
    printf("  error        %.2f%% of the weighted readings\n", 100 * report.error);
    printf("  mote health  %.2f  %.2f  %.2f  %.2f\n", health[0], health[1], health[2], health[3]);
    printf("  workspace    %zu bytes, no heap\n", tlet_robust_tucker_work(4, dims, ranks) * sizeof *work);
    printf("  time         %.1f ms, %zu iterations, %s\n", milliseconds, report.iterations,
           report.converged ? "converged" : "not converged");
    printf("  SIMD         %s\n", tlet_simd_name());

    tlet_model_f32 model = {4, dims, ranks, TLET_BUF(core), TLET_BUF(factors)};
    if (tlet_reconstruct_f32(&model, (tlet_buf_f32)TLET_BUF(cleaned), scratch, &report) < 0) return print_error(&report);
    print_max_scores();
    return 0;
}
