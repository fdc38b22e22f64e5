/* Checks that models from tenslet.export_c give Python's results on a device. write_exported_models.py writes
 * the header. */

#include <math.h>
#include <stdio.h>

#include "exported_models.h"

enum { FRAME_LEN = TUCKER_FRAME_LEN, FRAME_COUNT = sizeof frames / sizeof *frames / FRAME_LEN };

static float cleaned[FRAME_COUNT * FRAME_LEN], repaired[FRAME_COUNT * FRAME_LEN];
static float tucker_work[TUCKER_WORK], filter_work[FILTER_WORK];

/* Returns whether every error is within 1e-5 of the largest expected value. */
static int check_values(const char *name, const float *actual, const float *expected) {
    float max_value = 0, max_error = 0;
    for (int i = 0; i < FRAME_COUNT * FRAME_LEN; i++) {
        max_value = fmaxf(max_value, fabsf(expected[i]));
        max_error = fmaxf(max_error, isfinite(actual[i]) ? fabsf(actual[i] - expected[i]) : INFINITY);
    }
    printf("%s: relative error %lde-9\n", name, (long)fminf(1e9f, 1e9f * max_error / max_value));
    return max_error <= 1e-5f * max_value;
}

int main(void) {
    const tlet_buf_f32 omitted = {NULL, 0};
    for (int start = 0; start < FRAME_COUNT * FRAME_LEN; start += FRAME_LEN) {
        tlet_view_f32 frame = {frames + start, FRAME_LEN, 2, tucker_frame_dims, NULL};
        int32_t status = tlet_clean_with_scales_f32(&tucker_model, &tucker_noise, (tlet_array_f32)TLET_BUF(tucker_scales), &frame,
                                                    TUCKER_MODE, (tlet_buf_f32){cleaned + start, FRAME_LEN}, omitted,
                                                    (tlet_buf_f32)TLET_BUF(tucker_work), NULL);
        if (status == TLET_OK) {
            status = tlet_filter_update_f32(&filter_stream, &frame, (tlet_buf_f32){repaired + start, FRAME_LEN}, omitted, omitted,
                                            NULL, (tlet_buf_f32)TLET_BUF(filter_work), NULL);
        }
        if (status != TLET_OK) return puts(tlet_status_message(status)), 1;
    }
    return !(check_values("robust_tucker", cleaned, expected_cleaned) & check_values("SeriesFilter", repaired, expected_repaired));
}
