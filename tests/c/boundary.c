/* Known results through each kind of entry point, and the messages of errors. tests/fuzz/tests/boundary.rs
 * tests the pointers of every routine. */

#include <math.h>
#include <string.h>

#include "check.h"
#include "tenslet.h"

#define BUF(array) ((tlet_buf_f32)TLET_BUF(array))
#define SIZES(...) ((const size_t[]){__VA_ARGS__})
#define IS_CLOSE(value, expected) (fabs((value) - (expected)) < 1e-5)

static const size_t dims[] = {4, 3, 2}, ranks[] = {2, 2, 2};
static const tlet_buf_f32 empty_buffer = {NULL, 0};
static float data[24], core[8], factors[18], work[TLET_L1_HOOI3_WORK(4, 3, 2, 2, 2, 2)];
static const tlet_view_f32 x = {data, 24, 3, dims, NULL};
static const tlet_tucker_f32 fit = {.core = TLET_BUF(core), .factors = TLET_BUF(factors)};
static tlet_report_f32 report = {.size = sizeof report};

static int has_message(const char *expected) {
    char text[128];
    int is_equal = strcmp(tlet_describe(report.fault, text, sizeof text), expected) == 0;
    if (!is_equal) printf("  actual: %s\n", text);
    return is_equal;
}

static void test_matrices(void) {
    static const size_t shape[] = {4, 2}, column[] = {4, 1};
    static const ptrdiff_t column_major[] = {1, 4}, reversed[] = {-1, 0};
    static const float design[] = {1, 1, 1, 1, 0, 1, 2, 3}, targets[] = {8, 5, 3, 1};
    tlet_view_f32 a = {design, 8, 2, shape, column_major}, b = {targets, 4, 2, column, reversed};
    float out[8], s[2], vh[4], local_work[TLET_LSTSQ_WORK(4, 2, 1)];

    CHECK(tlet_lstsq_f32(&a, &b, -1, BUF(out), BUF(local_work), &report) == TLET_OK);
    CHECK(IS_CLOSE(out[0], 0.8) && IS_CLOSE(out[1], 2.3) && report.rank == 2 && report.converged);
    CHECK(tlet_pinv_f32(&a, -1, BUF(out), BUF(local_work), NULL) == TLET_OK);
    CHECK(IS_CLOSE(out[0], 0.7) && IS_CLOSE(out[7], 0.3));
    CHECK(tlet_svd_f32(&a, empty_buffer, BUF(s), empty_buffer, BUF(local_work), NULL) == TLET_OK);
    CHECK(IS_CLOSE(s[0], sqrt(9 + sqrt(61))) && IS_CLOSE(s[1], sqrt(9 - sqrt(61))));
    CHECK(tlet_svd_f32(&a, BUF(out), BUF(s), BUF(vh), BUF(local_work), NULL) == TLET_OK);
    CHECK(IS_CLOSE(out[6] * s[0] * vh[1] + out[7] * s[1] * vh[3], 3));

    CHECK(tlet_svd_f32(&a, BUF(vh), BUF(s), empty_buffer, BUF(local_work), &report) == TLET_ERR_TOO_SHORT);
    CHECK(has_message("u: holds 4 elements but needs 8"));
    CHECK(tlet_svd_f32(&x, empty_buffer, BUF(s), empty_buffer, BUF(local_work), &report) == TLET_ERR_ORDER_MISMATCH);
    CHECK(has_message("a: is for 3 modes, not 2"));
}

static void test_complex_types(void) {
    static const size_t shape[] = {1, 2};
    static const tlet_c64 entries[] = {{0, 3}, {4, 0}};
    tlet_view_c64 a = {entries, 2, 2, shape, NULL};
    tlet_c64 q[2], local_work[TLET_POLAR_WORK(1, 2)];
    CHECK(tlet_polar_c64(&a, (tlet_buf_c64)TLET_BUF(q), (tlet_buf_c64)TLET_BUF(local_work), NULL) == TLET_OK);
    CHECK(IS_CLOSE(q[0].im, 0.6) && IS_CLOSE(q[1].re, 0.8));
}

static int32_t cancel_at_iteration(void *context, size_t iteration, float objective) {
    return iteration == *(size_t *)context && objective > 0;
}

static void test_tucker_fits(void) {
    tlet_model_f32 model = {3, dims, ranks, TLET_BUF(core), TLET_BUF(factors)};
    float out[24];
    CHECK(tlet_l1_hooi_f32(&x, ranks, &fit, NULL, BUF(work), &report) == TLET_OK);
    CHECK(report.converged && report.error < 1e-6 && has_message("success"));
    CHECK(tlet_reconstruct_f32(&model, BUF(out), BUF(work), NULL) == TLET_OK && IS_CLOSE(out[23] / 23, 1));
    CHECK(tlet_reconstruct_slab_f32(&model, 1, 2, BUF(out), BUF(work), NULL) == TLET_OK && IS_CLOSE(out[2] / 10, 1));
    CHECK(tlet_project_f32(&model, &x, BUF(out), BUF(work), NULL) == TLET_OK && IS_CLOSE(out[0] / core[0], 1));

    size_t selected_ranks[] = {2, 2, 2}, last_iteration = 2;
    float large_work[TLET_HOSVD3_WORK(4, 3, 2, 2, 2, 2)];
    CHECK(tlet_hosvd_to_tolerance_f32(&x, 0.5f, selected_ranks, &fit, BUF(large_work), NULL) == TLET_OK);
    CHECK(selected_ranks[0] == 1 && selected_ranks[1] == 1 && selected_ranks[2] == 1);
    CHECK(tlet_hosvd_to_tolerance_f32(&x, 1e-4f, selected_ranks, &fit, BUF(large_work), NULL) == TLET_NOT_CONVERGED);

    tlet_options_f32 options;
    CHECK(tlet_default_options_f32(&options, sizeof options) == TLET_OK && options.max_iter == 100);
    options.max_iter = 0;
    CHECK(tlet_l1_hooi_f32(&x, ranks, &fit, &options, BUF(work), NULL) == TLET_NOT_CONVERGED);
    options.max_iter = 5;
    options.tol = 0;
    CHECK(tlet_l1_hooi_f32(&x, ranks, &fit, &options, BUF(work), &report) == TLET_OK && report.iterations == 5);
    options.progress = cancel_at_iteration;
    options.context = &last_iteration;
    CHECK(tlet_l1_hooi_f32(&x, ranks, &fit, &options, BUF(work), &report) == TLET_CANCELLED);
    CHECK(report.iterations == 2 && !report.converged && report.error < 1e-6);
}

static void test_robust_fits(void) {
    static const size_t shape[] = {8, 6}, unit_ranks[] = {1, 1}, row[] = {6};
    float entries[48], scores[48], weights[48], health[14], cleaned[6], alpha[] = {1, -1};
    float local_work[TLET_ROBUST_TUCKER2_WORK(8, 6, 1, 1)], large_work[TLET_REWEIGHTED_L1_HOOI2_WORK(8, 6, 1, 1)];
    uint8_t missing[48] = {[20] = 1};
    for (int i = 0; i < 48; i++) entries[i] = (float)((1 + i / 6) * (2 + i % 6));
    entries[9] = 500, entries[20] = 0, entries[40] = NAN;

    tlet_noise_f32 noise;
    tlet_view_f32 y = {entries, 48, 2, shape, NULL}, frame = {entries + 6, 6, 1, row, NULL};
    tlet_tucker_f32 full_fit = {TLET_BUF(core), TLET_BUF(factors), TLET_BUF(scores), TLET_BUF(weights), TLET_BUF(health), &noise};
    tlet_model_f32 model = {2, shape, unit_ranks, TLET_BUF(core), TLET_BUF(factors)};
    tlet_options_f32 options;
    tlet_default_options_f32(&options, sizeof options);
    options.missing = (tlet_array_u8)TLET_BUF(missing);
    CHECK(tlet_robust_tucker_f32(&y, unit_ranks, &full_fit, &options, BUF(local_work), NULL) == TLET_OK);
    CHECK(weights[8] == 1 && weights[9] == 0 && weights[20] == 0 && scores[9] > 100 && scores[20] == 0);
    CHECK(health[1] < 0.5f && IS_CLOSE(core[0] * factors[3] * factors[8 + 2] / 16, 1));
    CHECK(tlet_clean_f32(&model, &noise, &frame, 0, BUF(cleaned), BUF(scores), BUF(local_work), NULL) == TLET_OK);
    CHECK(IS_CLOSE(cleaned[3] / 10, 1) && scores[3] > 100 && scores[2] < 4);

    CHECK(tlet_clean_f32(&model, NULL, &frame, 0, BUF(cleaned), empty_buffer, BUF(local_work), &report) == TLET_ERR_NULL);
    CHECK(has_message("noise: pointer is null"));
    CHECK(tlet_hooi_f32(&x, ranks, &fit, &options, BUF(work), &report) == TLET_ERR_SETTING);
    CHECK(has_message("missing: setting is out of range"));
    missing[0] = 2;
    CHECK(tlet_robust_tucker_f32(&y, unit_ranks, &full_fit, &options, BUF(local_work), NULL) == TLET_ERR_SETTING);
    full_fit.weights = full_fit.scores;
    CHECK(tlet_robust_tucker_f32(&y, unit_ranks, &full_fit, NULL, BUF(local_work), NULL) == TLET_ERR_OVERLAP);

    entries[40] = 42;
    CHECK(tlet_reweighted_l1_hooi_f32(&y, unit_ranks, NULL, &full_fit, NULL, BUF(large_work), NULL) >= 0 && scores[9] > 0.9f);
    CHECK(tlet_reweighted_l1_hooi_f32(&y, unit_ranks, alpha, &full_fit, NULL, BUF(large_work), &report) < 0);
    CHECK(has_message("alpha: setting is out of range"));
}

static void test_dictionaries_and_streams(void) {
    static float state[TLET_TRACKER3_LEN(4, 3, 2, 2, 2, 2)], large_work[TLET_D_JIRAFE4_WORK(4, 3, 2, 1, 0, 2, 0)];
    float cleaned[24];
    size_t support[2];
    tlet_dictionary_f32 harmonics = {NULL, 8};
    tlet_cp_f32 cp_fit = {.weights = TLET_BUF(core), .factors = TLET_BUF(factors), .support = TLET_BUF(support)};
    CHECK(tlet_d_jirafe_f32(&x, NULL, 2, 0, 0, &cp_fit, NULL, BUF(large_work), &report) < 0 && has_message("dictionary: pointer is null"));
    CHECK(tlet_d_jirafe_f32(&x, &harmonics, 2, 0, 16, &cp_fit, NULL, BUF(large_work), &report) < 0 && has_message("flags: setting is out of range"));
    CHECK(tlet_d_jirafe_f32(&x, &harmonics, 2, 0, 0, &cp_fit, NULL, BUF(large_work), NULL) == TLET_ERR_NOT_COMPLEX);
    CHECK(tlet_tt_svd_f32(&x, 2, 0, NULL, BUF(cleaned), BUF(large_work), &report) < 0 && has_message("ranks: pointer is null"));

    tlet_tracker_f32 tracker = {3, dims, ranks, TLET_BUF(state)};
    tlet_jirafe_stream_f32 stream = {2, dims + 1, 1, TLET_BUF(state)};
    CHECK(tlet_tracker_update_f32(&tracker, &x, BUF(cleaned), empty_buffer, NULL, BUF(large_work), NULL) == TLET_ERR_NOT_STARTED);
    CHECK(tlet_tracker_start_f32(&tracker, TLET_DEFAULT_MEMORY, NULL) == TLET_OK);
    CHECK(tlet_tracker_update_f32(&tracker, &x, BUF(state), empty_buffer, NULL, BUF(large_work), NULL) == TLET_ERR_OVERLAP);
    CHECK(tlet_tracker_update_f32(&tracker, &x, BUF(cleaned), empty_buffer, NULL, BUF(large_work), NULL) == TLET_OK);
    CHECK(tlet_jirafe_push_f32(&stream, &x, BUF(large_work), NULL) == TLET_ERR_STATE_MISMATCH);
    CHECK(tlet_jirafe_start_f32(&stream, 0, NULL) == TLET_OK && tlet_jirafe_push_f32(&stream, &x, BUF(large_work), NULL) == TLET_OK);
    CHECK(tlet_jirafe_merge_f32(&stream, (tlet_array_f32)TLET_BUF(state), BUF(large_work), NULL) == TLET_ERR_OVERLAP);
}

/* Uniform in [-0.5, 0.5). */
static float draw_noise(void) {
    static uint32_t state = 1;
    state = state * 1664525u + 1013904223u;
    return (float)(state >> 8) / 16777216.0f - 0.5f;
}

/* Noise of variance 1/6, and then also a tone of amplitude 1 at atom 4 of 16. */
static void test_detection(void) {
    static const size_t shape[] = {6, 16, 5};
    static tlet_c32 cube[480], weights[2], vectors[2 * 27], local_work[TLET_D_JIRAFE4_WORK(6, 16, 5, 1, 0, 2, 1)];
    static const tlet_c32 phases[] = {{1, 0}, {0, 1}, {-1, 0}, {0, -1}};
    size_t support[2];
    float snr[2];
    tlet_view_c32 scene = {cube, 480, 3, shape, NULL};
    tlet_dictionary_c32 harmonics = {NULL, 16};
    tlet_cp_c32 terms = {.weights = TLET_BUF(weights), .factors = TLET_BUF(vectors), .support = TLET_BUF(support)};
#define DETECT(rate) \
    tlet_d_jirafe_detect_c32(&scene, &harmonics, 2, 1, TLET_CHOOSE_RANK, rate, &terms, BUF(snr), NULL, (tlet_buf_c32)TLET_BUF(local_work), &report)

    for (int i = 0; i < 480; i++) cube[i].re = draw_noise(), cube[i].im = draw_noise();
    CHECK(DETECT(1e-3f) == TLET_OK && support[0] == TLET_NO_ATOM && snr[0] == 0);
    for (int i = 0; i < 480; i++) cube[i].re += phases[i / 5 % 4].re, cube[i].im += phases[i / 5 % 4].im;
    CHECK(DETECT(1e-3f) == TLET_OK && support[0] == 4 && support[1] == TLET_NO_ATOM && fabs(snr[0] / (480 * 6) - 1) < 0.2);
    CHECK(DETECT(1) == TLET_ERR_SETTING && has_message("false_alarm_rate: setting is out of range"));
}

/* Whether a fit fails with this status and message, and writes nothing. */
static int is_rejected(const tlet_view_f32 *view, const size_t *fit_ranks, const tlet_tucker_f32 *out,
                   const tlet_options_f32 *options, tlet_buf_f32 local_work, int32_t status, const char *message) {
    float before[8 + 18];
    memcpy(before, core, sizeof core);
    memcpy(before + 8, factors, sizeof factors);
    return tlet_l1_hooi_f32(view, fit_ranks, out, options, local_work, &report) == status && has_message(message) &&
           !memcmp(before, core, sizeof core) && !memcmp(before + 8, factors, sizeof factors);
}

#define VIEW(...) (&(tlet_view_f32){__VA_ARGS__})
#define REJECTS_VIEW(view, status, message) is_rejected(view, ranks, &fit, NULL, BUF(work), status, message)

static void test_invalid_arguments(void) {
    const float *misaligned = (const float *)((const char *)data + 1);
    CHECK(REJECTS_VIEW(NULL, TLET_ERR_NULL, "x: pointer is null"));
    CHECK(REJECTS_VIEW(VIEW(NULL, 24, 3, dims, NULL), TLET_ERR_NULL, "x: pointer is null"));
    CHECK(REJECTS_VIEW(VIEW(data, 24, 3, NULL, NULL), TLET_ERR_NULL, "dims: pointer is null"));
    CHECK(REJECTS_VIEW(VIEW(misaligned, 24, 3, dims, NULL), TLET_ERR_MISALIGNED, "x: pointer is not aligned for its type"));
    CHECK(REJECTS_VIEW(VIEW(data, 23, 3, dims, NULL), TLET_ERR_TOO_SHORT, "x: holds 23 elements but needs 24"));
    CHECK(REJECTS_VIEW(VIEW(data, 24, 33, dims, NULL), TLET_ERR_ORDER, "x: order 33 is not from 1 to 32"));
    CHECK(REJECTS_VIEW(VIEW(data, 24, 3, SIZES(4, 0, 2), NULL), TLET_ERR_EMPTY_MODE, "x: mode 1 has size 0"));
    CHECK(REJECTS_VIEW(VIEW(data, SIZE_MAX, 3, dims, NULL), TLET_ERR_TOO_LARGE, "x: size overflows the address space"));
    CHECK(REJECTS_VIEW(VIEW(data, 24, 3, SIZES(SIZE_MAX / 2, 4, 2), NULL), TLET_ERR_TOO_LARGE, "x: size overflows the address space"));
    CHECK(REJECTS_VIEW(VIEW(work, 24, 3, dims, NULL), TLET_ERR_OVERLAP, "work: buffer overlaps another argument"));

    tlet_tucker_f32 overlapping_fit = {.core = TLET_BUF(core), .factors = {core + 7, 18}};
    tlet_tucker_f32 null_core = {.core = {NULL, 8}, .factors = TLET_BUF(factors)};
    tlet_options_f32 zeroed_options = {0};
    CHECK(is_rejected(&x, NULL, &fit, NULL, BUF(work), TLET_ERR_NULL, "ranks: pointer is null"));
    CHECK(is_rejected(&x, SIZES(4, 3, 5), &fit, NULL, BUF(work), TLET_ERR_RANK, "ranks: rank 5 exceeds size 2 of mode 2"));
    CHECK(is_rejected(&x, ranks, NULL, NULL, BUF(work), TLET_ERR_NULL, "fit: pointer is null"));
    CHECK(is_rejected(&x, ranks, &null_core, NULL, BUF(work), TLET_ERR_NULL, "core: pointer is null"));
    CHECK(is_rejected(&x, ranks, &overlapping_fit, NULL, BUF(work), TLET_ERR_OVERLAP, "factors: buffer overlaps another argument"));
    CHECK(is_rejected(&x, ranks, &fit, &zeroed_options, BUF(work), TLET_ERR_SETTING, "options: setting is out of range"));

    size_t required_len = tlet_l1_hooi_work(3, dims, ranks);
    CHECK(tlet_l1_hooi_f32(&x, ranks, &fit, NULL, empty_buffer, &report) == TLET_ERR_TOO_SHORT);
    CHECK(report.fault.limit == required_len && strcmp(report.fault.argument, "work") == 0);
    CHECK(tlet_l1_hooi_work(3, dims, SIZES(4, 3, 5)) == 0 && tlet_l1_hooi_work(3, NULL, ranks) == 0);

    tlet_report_f32 zeroed_report = {0};
    CHECK(tlet_hosvd_f32(&x, ranks, &fit, BUF(work), &zeroed_report) == TLET_ERR_SETTING && !zeroed_report.fault.status);

    data[5] = NAN;
    CHECK(REJECTS_VIEW(&x, TLET_ERR_NOT_FINITE, "x: contains NaN or infinity"));
    char short_text[4];
    CHECK(strcmp(tlet_describe(report.fault, short_text, sizeof short_text), "x: ") == 0);
}

static void test_proper_rotation(void) {
    static const size_t shape[] = {2, 2};
    static const float reflection[] = {1, 0, 0, -3};
    tlet_view_f32 a = {reflection, 4, 2, shape, NULL};
    float q[4], local_work[TLET_POLAR_WORK(2, 2)];
    CHECK(tlet_polar_f32(&a, BUF(q), BUF(local_work), NULL) == TLET_OK && IS_CLOSE(q[0], 1) && IS_CLOSE(q[3], -1));
    CHECK(tlet_polar_proper_f32(&a, BUF(q), BUF(local_work), NULL) == TLET_OK && IS_CLOSE(q[0], -1) && IS_CLOSE(q[3], -1));
}

/* With factor 0 fixed at the first unit vector, the fit is the rank-1 approximation of slab 0. */
static void test_fixed_factors(void) {
    static const size_t modes[] = {0};
    const tlet_array_usize fixed_modes = TLET_BUF(modes);
    float local_work[TLET_HOOI3_WORK(4, 3, 2, 1, 1, 1)];
    memset(factors, 0, sizeof factors);
    CHECK(tlet_hooi_with_fixed_factors_f32(&x, SIZES(1, 1, 1), fixed_modes, &fit, NULL, BUF(local_work), NULL) == TLET_ERR_NOT_ORTHONORMAL);
    factors[0] = 1;
    CHECK(tlet_hooi_with_fixed_factors_f32(&x, SIZES(1, 1, 1), fixed_modes, &fit, NULL, BUF(local_work), NULL) == TLET_OK);
    CHECK(factors[0] == 1 && factors[3] == 0 && IS_CLOSE(core[0] / sqrt((55 + sqrt(2929)) / 2), 1));
}

static void test_bond_ranks(void) {
    size_t bond_ranks[4];
    float cores[4 + 6 + 4], local_work[TLET_TT_SVD4_WORK(4, 3, 2, 1, 2)];
    CHECK(tlet_train_len_with_ranks(3, dims, SIZES(1, 1, 2, 1)) == 4 + 6 + 4);
    CHECK(tlet_tt_svd_with_ranks_f32(&x, SIZES(1, 1, 2, 1), 0, bond_ranks, BUF(cores), BUF(local_work), NULL) >= 0);
    CHECK(memcmp(bond_ranks, SIZES(1, 1, 2, 1), sizeof bond_ranks) == 0);
}

static void test_struct_sizes(void) {
    /* The layouts of version 0.1.0, whose sizes must stay accepted. */
    struct released_options {
        size_t size, max_iter;
        float tol;
        int32_t warm_start;
        void (*progress)(void), *context;
        tlet_array_u8 missing;
    };
    struct released_report {
        size_t size;
        tlet_fault fault;
        int32_t converged;
        size_t iterations, rank;
        float objective, error;
    };
    tlet_options_f32 options;
    tlet_report_f32 reports[2] = {{.size = sizeof(struct released_report)}, {.size = 7}};
    data[5] = 5;
    CHECK(tlet_default_options_f32(&options, sizeof(struct released_options)) == TLET_OK);
    CHECK(tlet_l1_hooi_f32(&x, ranks, &fit, &options, BUF(work), reports) == TLET_OK && reports[0].converged);
    CHECK(tlet_default_options_f32(&options, sizeof(struct released_options) - 1) == TLET_ERR_SETTING);

    /* A report of a later version keeps its size and its extra fields. */
    reports[0].size = sizeof reports;
    CHECK(tlet_hosvd_f32(&x, ranks, &fit, BUF(work), reports) == TLET_OK);
    CHECK(reports[0].size == sizeof reports && reports[1].size == 7);
}

static void test_library_functions(void) {
    int32_t default_level = tlet_simd_level();
    CHECK(strcmp(tlet_status_message(TLET_ERR_NULL), "pointer is null") == 0);
    CHECK(strcmp(tlet_status_message(-99), "unknown status") == 0);
    CHECK(tlet_limit_simd(TLET_SIMD_SCALAR) == TLET_SIMD_SCALAR && strcmp(tlet_simd_name(), "scalar") == 0);
    CHECK(tlet_limit_simd(9) == TLET_ERR_SETTING && tlet_limit_simd(TLET_SIMD_AVX512) == default_level);
}

int main(void) {
    for (int i = 0; i < 24; i++) data[i] = (float)i;
    test_matrices();
    test_proper_rotation();
    test_complex_types();
    test_fixed_factors();
    test_bond_ranks();
    test_tucker_fits();
    test_robust_fits();
    test_dictionaries_and_streams();
    test_detection();
    test_invalid_arguments();
    test_struct_sizes();
    test_library_functions();
    return print_summary();
}
