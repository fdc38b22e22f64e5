#include <stdio.h>
#include <tenslet.h>

static const size_t dims[] = {16, 8, 6}, ranks[] = {3, 2, 2};
static float window[16 * 8 * 6], core[3 * 2 * 2], factors[16 * 3 + 8 * 2 + 6 * 2];
static float work[TLET_L1_HOOI3_WORK(16, 8, 6, 3, 2, 2)];

int main(void) {
    for (int i = 0; i < 16 * 8 * 6; i++) window[i] = (float)i;
    tlet_view_f32 x = {window, 16 * 8 * 6, 3, dims, NULL};
    tlet_tucker_f32 fit = {.core = TLET_BUF(core), .factors = TLET_BUF(factors)};
    tlet_report_f32 report = {.size = sizeof report};
    int32_t status = tlet_l1_hooi_f32(&x, ranks, &fit, NULL, (tlet_buf_f32)TLET_BUF(work), &report);
    printf("C, tenslet %s: %s, error %g\n", tlet_version(), tlet_status_message(status), report.error);
    return status != TLET_OK || report.error > 1e-5f;
}
