/* A host that traps floating-point exceptions. A trap ends this program with SIGFPE. */

#define _GNU_SOURCE
#include <fenv.h>
#include <math.h>

#include "check.h"
#include "tenslet.h"

enum { TRAPS = FE_INVALID | FE_DIVBYZERO | FE_OVERFLOW, ORDER = 40 };

static const size_t dims[] = {ORDER, ORDER}, ranks[] = {2, 2};
static float data[ORDER * ORDER], values[ORDER], core[2 * 2], factors[2 * ORDER * 2];
static float work[TLET_SVD_WORK(ORDER, ORDER) + TLET_ROBUST_TUCKER2_WORK(ORDER, ORDER, 2, 2)];

int main(void) {
    const tlet_view_f32 x = {data, ORDER * ORDER, 2, dims, NULL};
    const tlet_tucker_f32 fit = {.core = TLET_BUF(core), .factors = TLET_BUF(factors)};
    const tlet_buf_f32 no_vectors = {NULL, 0}, s = TLET_BUF(values), workspace = TLET_BUF(work);
    for (int i = 0; i < ORDER * ORDER; i++) data[i] = (float)(i * i % 101);

    feclearexcept(FE_ALL_EXCEPT);
#ifdef __GLIBC__
    feenableexcept(TRAPS);
    const int enabled_traps = fegetexcept();
#endif
    CHECK(tlet_svd_f32(&x, no_vectors, s, no_vectors, workspace, NULL) == TLET_OK);
    data[7] = NAN;
    data[9] = INFINITY;
    CHECK(tlet_svd_f32(&x, no_vectors, s, no_vectors, workspace, NULL) == TLET_ERR_NOT_FINITE);
    CHECK(tlet_robust_tucker_f32(&x, ranks, &fit, NULL, workspace, NULL) >= TLET_OK);
    CHECK(fetestexcept(TRAPS) == 0);
#ifdef __GLIBC__
    CHECK(fegetexcept() == enabled_traps);
#endif
    return print_summary();
}
