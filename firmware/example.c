/* Bare-metal firmware that monitors four TelosB motes and reports faults in real time. Every minute it
 * processes a frame of readings. It has static buffers only, and no floating-point printing. */

#include <stdio.h>

#include "tenslet.h"

enum { MOTES = 4, CHANNELS = 2, SAMPLES = 12, R0 = 2, R1 = 2, R2 = 1, SAMPLE_PERIOD_SECONDS = 5 };
enum { FRAME_LEN = MOTES * CHANNELS * SAMPLES, SAMPLE_COUNT = 92 * 48 };

/* A mote is faulty while the score of one of its readings exceeds this many standard deviations. It is far
 * above the usual threshold for outliers, 6, so that only large faults raise an alarm. */
static const float alarm_threshold = 40;

/* Recorded data in place of the sensors. See c_examples/data/README.md for the source. */
static const int16_t readings_x100[MOTES * CHANNELS * SAMPLE_COUNT] = {
#include "../c_examples/data/telosb.inc"
};

/* The data that persist between frames. A product would keep them in retained RAM. */
static float state[TLET_TRACKER3_LEN(MOTES, CHANNELS, SAMPLES, R0, R1, R2)];
static int is_faulty[MOTES];

static float frame[FRAME_LEN], cleaned[FRAME_LEN], scores[FRAME_LEN];
static float work[TLET_TRACKER3_WORK(MOTES, CHANNELS, SAMPLES, R0, R1, R2)];

static const size_t dims[] = {MOTES, CHANNELS, SAMPLES}, ranks[] = {R0, R1, R2};
static const tlet_tracker_f32 tracker = {3, dims, ranks, TLET_BUF(state)};

static int32_t update_tracker(void) {
    static const tlet_view_f32 readings = {frame, FRAME_LEN, 3, dims, NULL};
    return tlet_tracker_update_f32(&tracker, &readings, (tlet_buf_f32)TLET_BUF(cleaned), (tlet_buf_f32)TLET_BUF(scores),
                                   NULL, (tlet_buf_f32)TLET_BUF(work), NULL);
}

static void print_state_change(int mote, int start) {
    int first = mote * CHANNELS * SAMPLES, max_index = first;
    for (int i = first; i < first + CHANNELS * SAMPLES; i++) max_index = scores[i] > scores[max_index] ? i : max_index;
    if (is_faulty[mote] == (scores[max_index] > alarm_threshold)) return;

    is_faulty[mote] = !is_faulty[mote];
    printf("minute %3d: mote %d ", start * SAMPLE_PERIOD_SECONDS / 60, mote);
    if (!is_faulty[mote]) puts("is back to normal");
    else printf("reads a %s of %d, not about %d\n", max_index / SAMPLES % 2 ? "temperature" : "humidity", (int)frame[max_index], (int)cleaned[max_index]);
}

int main(void) {
    for (int start = 0; start + SAMPLES <= SAMPLE_COUNT; start += SAMPLES) {
        for (int i = 0; i < FRAME_LEN; i++) frame[i] = readings_x100[i / SAMPLES * SAMPLE_COUNT + start + i % SAMPLES] / 100.0f;

        /* TLET_ERR_NOT_STARTED distinguishes a cold boot from a wake-up. */
        int32_t status = update_tracker();
        if (status == TLET_ERR_NOT_STARTED && tlet_tracker_start_f32(&tracker, TLET_DEFAULT_MEMORY, NULL) == TLET_OK) status = update_tracker();
        if (status < 0) return puts(tlet_status_message(status)), 1;
        for (int mote = 0; mote < MOTES; mote++) print_state_change(mote, start);
    }
    printf("The labelled events: mote 0 in minutes 195 to 204, and mote 3 in minutes 196 to 199.\n");
    printf("state %u bytes, workspace %u bytes\n", (unsigned)sizeof state, (unsigned)sizeof work);
    return 0;
}
