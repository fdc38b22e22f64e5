/* Runs every algorithm, on a board or on the host, and prints a line for each case:
 *
 *     entry point|case|status|instructions|stack bytes|workspace bytes|the outputs' bits
 *
 * check_results.py compares the lines with the host's, and check_costs.py with the budgets. */

#include <string.h>

#include "signals.h"

enum { BUFFER_LEN = 8192 };

/* Each has 16 * BUFFER_LEN bytes, and is accessed as the type of the case. */
static union {
    float f32[4 * BUFFER_LEN];
    double f64[2 * BUFFER_LEN];
    tlet_c32 c32[2 * BUFFER_LEN];
} input, second_input, out, core, factors, work;

#define BUF(type, buffer, len) {(buffer).type, (len)}

/* Prints the line of a case, whose outputs are the first `float_count` floats of `out`. */
static void print_result(const char *symbol, const char *name, int32_t status, cost measured, size_t work_bytes, size_t float_count) {
    printf("%s|%s|%ld|%lu|%lu|%lu|", symbol, name, (long)status, measured.instructions, measured.stack, (unsigned long)work_bytes);
    for (size_t i = 0; i < float_count; i++) {
        uint32_t bits;
        memcpy(&bits, &out.f32[i], sizeof bits);
        printf("%08lx", (unsigned long)bits);
    }
    printf("\n");
}

static void update_max_cost(cost *max_cost, cost measured) {
    if (measured.instructions > max_cost->instructions) max_cost->instructions = measured.instructions;
    if (measured.stack > max_cost->stack) max_cost->stack = measured.stack;
}

/* Measures one call, and prints its line. */
#define CASE(symbol, name, work_bytes, float_count, ...) \
    do { \
        int32_t status; \
        cost measured; \
        MEASURE(measured, status = symbol(__VA_ARGS__)); \
        print_result(#symbol, name, status, measured, work_bytes, float_count); \
    } while (0)

static void run_svd(const char *name, size_t rows, size_t cols) {
    size_t dims[] = {rows, cols}, len = tlet_svd_work(rows, cols), entries = rows * cols;
    tlet_view_f32 a = {input.f32, entries, 2, dims, NULL};
    tlet_buf_f32 u = {out.f32, entries}, s = {u.data + u.len, cols}, vh = {s.data + s.len, cols * cols};
    tlet_buf_f32 scratch = BUF(f32, work, len);
    fill_random(input.f32, entries, 1);
    CASE(tlet_svd_f32, name, 4 * len, entries + cols + cols * cols, &a, u, s, vh, scratch, NULL);
}

static void run_other_svd_types(void) {
    static const size_t dims[] = {8, 8};
    size_t len = tlet_svd_work(8, 8);
    tlet_view_c32 a = {input.c32, 64, 2, dims, NULL};
    tlet_buf_c32 u = {out.c32, 64}, vh = {out.c32 + 64, 64}, scratch = BUF(c32, work, len);
    tlet_buf_f32 s = {out.f32 + 256, 8};
    fill_random(input.f32, 128, 2);
    CASE(tlet_svd_c32, "8×8", 8 * len, 264, &a, u, s, vh, scratch, NULL);

    tlet_view_f64 a_f64 = {second_input.f64, 64, 2, dims, NULL};
    tlet_buf_f64 u_f64 = {core.f64, 64}, vh_f64 = {core.f64 + 64, 64}, s_f64 = {core.f64 + 128, 8};
    tlet_buf_f64 scratch_f64 = BUF(f64, work, len);
    int32_t status;
    cost measured;
    for (int i = 0; i < 64; i++) second_input.f64[i] = input.f32[i];
    MEASURE(measured, status = tlet_svd_f64(&a_f64, u_f64, s_f64, vh_f64, scratch_f64, NULL));
    for (int i = 0; i < 136; i++) out.f32[i] = (float)core.f64[i];
    print_result("tlet_svd_f64", "8×8", status, measured, 8 * len, 136);
}

static void run_matrix_routines(void) {
    static const size_t dims[] = {32, 8}, column[] = {32, 1}, samples[] = {8, 32}, square[] = {32, 32};
    tlet_view_f32 a = {input.f32, 256, 2, dims, NULL}, b = {second_input.f32, 32, 2, column, NULL};
    tlet_view_f32 wide = {input.f32, 256, 2, samples, NULL};
    tlet_view_f32 x = {input.f32, 1024, 2, square, NULL}, multiplier = {second_input.f32, 1024, 2, square, NULL};
    tlet_buf_f32 result = BUF(f32, out, 1024), scratch = BUF(f32, work, BUFFER_LEN);
    fill_random(input.f32, 1024, 3);
    fill_random(second_input.f32, 1024, 4);
    CASE(tlet_polar_f32, "32×8", 4 * tlet_polar_work(32, 8), 256, &a, result, scratch, NULL);
    tlet_view_f32 small_square = {input.f32, 9, 2, (const size_t[]){3, 3}, NULL};
    CASE(tlet_polar_proper_f32, "3×3", 4 * tlet_polar_work(3, 3), 9, &small_square, result, scratch, NULL);
    CASE(tlet_lstsq_f32, "32×8", 4 * tlet_lstsq_work(32, 8, 1), 8, &a, &b, -1, result, scratch, NULL);
    CASE(tlet_pinv_f32, "32×8", 4 * tlet_pinv_work(32, 8), 256, &a, -1, result, scratch, NULL);
    CASE(tlet_l1_pca_f32, "8×32, rank 2", 4 * tlet_l1_pca_work(8, 32, 2), 16, &wide, 2, result, NULL, scratch, NULL);
    CASE(tlet_mode_product_f32, "32×32 by 32×32", 0, 1024, &x, 0, &multiplier, result, NULL);
}

/* Three rank-one terms of amplitudes 1, 1/2 and 1/3, and noise of amplitude 0.05. */
static void generate_window(float *entries, size_t part_count) {
    float vectors[3][16 + 8 + 8];
    fill_random(vectors[0], sizeof vectors / sizeof(float), 5);
    fill_random(entries, 1024 * part_count, 6);
    for (size_t i = 0; i < 1024 * part_count; i++) {
        size_t entry_index = i / part_count;
        entries[i] *= 0.05f;
        for (size_t term = 0; term < 3; term++) {
            const float *v = vectors[term];
            float amplitude = 1.0f / (float)(1 + (term + i % part_count) % 3);
            entries[i] += amplitude * v[entry_index / 64] * v[16 + entry_index / 8 % 8] * v[24 + entry_index % 8];
        }
    }
}

static void run_tucker_routines(void) {
    static const size_t dims[] = {16, 8, 8}, ranks[] = {3, 3, 3}, frame[] = {1, 8, 8};
    static const char name[] = "16×8×8, ranks 3";
    size_t max_ranks[] = {3, 3, 3};
    tlet_view_f32 x = {input.f32, 1024, 3, dims, NULL}, slab = {input.f32, 64, 3, frame, NULL};
    tlet_tucker_f32 fit = {.core = {out.f32, 27}, .factors = {out.f32 + 27, 96}};
    tlet_buf_f32 result = BUF(f32, out, 1024), scratch = BUF(f32, work, BUFFER_LEN);
    tlet_options_f32 options;
    tlet_default_options_f32(&options, sizeof options);
    options.max_iter = 5;
    options.tol = 0;
    generate_window(input.f32, 1);

#define WORK(routine) (4 * tlet_##routine##_work(3, dims, ranks))
    CASE(tlet_hosvd_f32, name, WORK(hosvd), 123, &x, ranks, &fit, scratch, NULL);
    CASE(tlet_hosvd_to_tolerance_f32, name, WORK(hosvd_to_tolerance), 123, &x, 0.25f, max_ranks, &fit, scratch, NULL);
    CASE(tlet_hooi_f32, "the same, 5 sweeps", WORK(hooi), 123, &x, ranks, &fit, &options, scratch, NULL);
    tlet_array_usize fixed_modes = {&(size_t){0}, 1};
    CASE(tlet_hooi_with_fixed_factors_f32, "the same, 5 sweeps, mode 0 fixed", WORK(hooi), 123, &x, ranks, fixed_modes, &fit, &options, scratch, NULL);
    CASE(tlet_l1_hosvd_f32, "the same, 5 steps", WORK(l1_hosvd), 123, &x, ranks, &fit, &options, scratch, NULL);
    CASE(tlet_l1_hooi_f32, "the same, 5 sweeps", WORK(l1_hooi), 123, &x, ranks, &fit, &options, scratch, NULL);
    options.max_iter = 2;
    CASE(tlet_reweighted_l1_hooi_f32, "the same, 2 rounds", WORK(reweighted_l1_hooi), 123, &x, ranks, NULL, &fit, &options, scratch, NULL);
    options.max_iter = 5;

    memcpy(core.f32, fit.core.data, sizeof(float[27]));
    memcpy(factors.f32, fit.factors.data, sizeof(float[96]));
    tlet_model_f32 model = {3, dims, ranks, BUF(f32, core, 27), BUF(f32, factors, 96)};
    CASE(tlet_reconstruct_f32, name, WORK(reconstruct), 1024, &model, result, scratch, NULL);
    CASE(tlet_reconstruct_slab_f32, "one 8×8 slab", 4 * tlet_reconstruct_slab_work(3, dims, ranks, 0), 64, &model, 0, 5, result, scratch, NULL);
    CASE(tlet_project_f32, name, WORK(project), 27, &model, &x, result, scratch, NULL);
    CASE(tlet_project_slabs_f32, "one 8×8 slab", 4 * tlet_project_slabs_work(3, dims, ranks, 0, 1), 9, &model, &slab, 0, result, scratch, NULL);

    tlet_view_c32 complex_x = {input.c32, 1024, 3, dims, NULL};
    tlet_tucker_c32 complex_fit = {.core = {out.c32, 27}, .factors = {out.c32 + 27, 96}};
    tlet_buf_c32 complex_scratch = BUF(c32, work, BUFFER_LEN);
    generate_window(input.f32, 2);
    CASE(tlet_hooi_c32, "the same, 5 sweeps", 2 * WORK(hooi), 246, &complex_x, ranks, &complex_fit, &options, complex_scratch, NULL);
}

static void run_robust_routines(void) {
    static const size_t dims[] = {16, 8, 8}, ranks[] = {3, 3, 3};
    tlet_noise_f32 noise;
    tlet_view_f32 x = {input.f32, 1024, 3, dims, NULL}, frame = {input.f32, 64, 2, dims + 1, NULL};
    tlet_tucker_f32 fit = {BUF(f32, core, 27), BUF(f32, factors, 96), BUF(f32, second_input, 1024), BUF(f32, out, 1024), {out.f32 + 1024, 32}, &noise};
    tlet_model_f32 model = {3, dims, ranks, BUF(f32, core, 27), BUF(f32, factors, 96)};
    tlet_buf_f32 cleaned = BUF(f32, out, 64), scratch = BUF(f32, work, BUFFER_LEN);
    generate_window(input.f32, 1);
    for (size_t i = 0; i < 1024; i += 7) input.f32[i] += 3;
    CASE(tlet_robust_tucker_f32, "16×8×8, ranks 3, 14% spikes", WORK(robust_tucker), 1056, &x, ranks, &fit, NULL, scratch, NULL);
    tlet_buf_f32 scales = {out.f32 + 1056, 32};
    CASE(tlet_robust_tucker_with_scales_f32, "the same", WORK(robust_tucker), 1088, &x, ranks, &fit, scales, NULL, scratch, NULL);
    tlet_array_f32 fitted_scales = {scales.data, 32};
    CASE(tlet_clean_with_scales_f32, "one 8×8 frame of those", 4 * tlet_clean_work(3, dims, ranks, 0), 64, &model, &noise, fitted_scales, &frame, 0, cleaned, fit.scores, scratch, NULL);
    CASE(tlet_clean_f32, "one 8×8 frame of those", 4 * tlet_clean_work(3, dims, ranks, 0), 64, &model, &noise, &frame, 0, cleaned, fit.scores, scratch, NULL);
    tlet_array_f32 frame_scores = {fit.scores.data, 64};
    CASE(tlet_repair_f32, "that frame", 0, 64, &frame, frame_scores, cleaned, NULL, NULL);
}

static void run_train_routines(void) {
    static const size_t dims[] = {16, 8, 8}, index[] = {5, 4, 3};
    static const char name[] = "that train";
    size_t ranks[4], new_ranks[4];
    tlet_view_f32 x = {input.f32, 1024, 3, dims, NULL};
    tlet_train_f32 train = {3, dims, ranks, BUF(f32, core, 144)};
    tlet_buf_f32 result = BUF(f32, out, 1024), scratch = BUF(f32, work, BUFFER_LEN);
    generate_window(input.f32, 1);
    CASE(tlet_tt_svd_small_f32, "16×8×8, rank 3", 4 * tlet_tt_svd_small_work(3, dims, 3), 144, &x, 3, 0, ranks, result, scratch, NULL);
    static const size_t max_ranks[] = {1, 3, 2, 1};
    CASE(tlet_tt_svd_with_ranks_f32, "16×8×8, ranks 3 and 2", 4 * tlet_tt_svd_with_ranks_work(3, dims, max_ranks), 112, &x, max_ranks, 0, ranks, result, scratch, NULL);
    CASE(tlet_tt_hsvd_f32, "16×8×8, rank 3", 4 * tlet_tt_hsvd_work(3, dims, 3), 144, &x, 3, 0, ranks, result, scratch, NULL);
    CASE(tlet_tt_hsvd_with_ranks_f32, "16×8×8, ranks 3 and 2", 4 * tlet_tt_hsvd_with_ranks_work(3, dims, max_ranks), 112, &x, max_ranks, 0, ranks, result, scratch, NULL);
    CASE(tlet_tt_svd_f32, "16×8×8, rank 3", 4 * tlet_tt_svd_work(3, dims, 3), 144, &x, 3, 0, ranks, result, scratch, NULL);
    memcpy(core.f32, out.f32, sizeof(float[144]));
    CASE(tlet_tt_reconstruct_f32, name, WORK(tt_reconstruct), 1024, &train, result, scratch, NULL);
    CASE(tlet_tt_entry_f32, name, WORK(tt_entry), 1, &train, index, out.f32, scratch, NULL);
    CASE(tlet_tt_norm_f32, name, WORK(tt_norm), 1, &train, out.f32, scratch, NULL);
    CASE(tlet_tt_round_f32, "that train, to rank 2", WORK(tt_round), 80, &train, 2, 0, new_ranks, result, scratch, NULL);
}

static void run_pursuits(void) {
    static const size_t shape[] = {32, 64}, single_signal_dims[] = {32, 1}, four_signal_dims[] = {32, 4};
    size_t support[4];
    tlet_view_f32 atoms = {input.f32, 2048, 2, shape, NULL};
    tlet_view_f32 signal = {second_input.f32, 32, 2, single_signal_dims, NULL}, signals = {second_input.f32, 128, 2, four_signal_dims, NULL};
    tlet_dictionary_f32 dictionary = {&atoms, 0};
    tlet_code_f32 code = {.support = TLET_BUF(support), .coefficients = BUF(f32, out, 16)};
    tlet_buf_f32 scratch = BUF(f32, work, BUFFER_LEN);
    fill_random(input.f32, 2048, 7);
    fill_random(second_input.f32, 128, 8);
    CASE(tlet_omp_f32, "4 atoms of 32×64", 4 * tlet_omp_work(32, 64, 1, 4), 4, &dictionary, &signal, 4, 0, &code, scratch, NULL);
    CASE(tlet_somp_f32, "the same, 4 signals", 4 * tlet_somp_work(32, 64, 4, 4), 16, &dictionary, &signals, 4, 0, &code, scratch, NULL);
}

/* The atoms are the window's three vectors of mode 0, among 29 others. */
static void run_cp_routines(void) {
    static const size_t dims[] = {16, 8, 8}, shape[] = {16, 32};
    static const ptrdiff_t columns[] = {1, 32};
    static const char name[] = "16×8×8, rank 3", with_atoms[] = "the same, 32 atoms", stream_name[] = "its slabs as blocks";
    size_t support[3];
    tlet_view_f32 x = {input.f32, 1024, 3, dims, NULL}, atoms = {second_input.f32, 1024, 2, shape, columns};
    tlet_dictionary_f32 dictionary = {&atoms, 0};
    tlet_cp_f32 fit = {.weights = BUF(f32, out, 3), .factors = {out.f32 + 3, 96}, .support = TLET_BUF(support)};
    tlet_array_f32 weights = BUF(f32, core, 3), vectors = {core.f32 + 3, 96};
    tlet_buf_f32 result = BUF(f32, out, 1024), scratch = BUF(f32, work, BUFFER_LEN);
    generate_window(input.f32, 1);
    fill_random(second_input.f32, 1024, 5);
    CASE(tlet_cp_als_f32, name, 4 * tlet_cp_als_work(3, dims, 3), 99, &x, 3, &fit, NULL, scratch, NULL);
    CASE(tlet_d_jirafe_f32, with_atoms, 4 * tlet_d_jirafe_work(3, dims, 32, 3, 0, 0), 99, &x, &dictionary, 3, 0, 0, &fit, NULL, scratch, NULL);
    tlet_buf_f32 snr = {out.f32 + 99, 3};
    CASE(tlet_d_jirafe_detect_f32, with_atoms, 4 * tlet_d_jirafe_work(3, dims, 32, 3, 0, 0), 99, &x, &dictionary, 3, 0, TLET_CHOOSE_RANK, 1e-3f, &fit, snr, NULL, scratch, NULL);
    CASE(tlet_d_jirafe_tri_als_f32, with_atoms, 4 * tlet_d_jirafe_tri_als_work(3, dims, 32, 3, 0), 99, &x, &dictionary, 3, 0, NULL, &fit, NULL, scratch, NULL);
    memcpy(core.f32, out.f32, sizeof(float[99]));
    CASE(tlet_cp_reconstruct_f32, name, 4 * tlet_cp_reconstruct_work(3, dims, 3), 1024, 3, dims, weights, vectors, result, scratch, NULL);

    static const size_t slabs[] = {8, 16, 8};
    static const ptrdiff_t strides[] = {8, 64, 1};
    size_t len = tlet_jirafe_stream_len(2, slabs + 1, 3), push = 4 * tlet_jirafe_push_work(2, slabs + 1, 3);
    tlet_view_f32 blocks = {input.f32, 1024, 3, slabs, strides};
    tlet_jirafe_stream_f32 stream = {2, slabs + 1, 3, BUF(f32, core, len)};
    tlet_array_f32 other_state = BUF(f32, factors, len);
    CASE(tlet_jirafe_start_f32, stream_name, 0, 0, &stream, 0, NULL);
    CASE(tlet_jirafe_push_f32, stream_name, push, 0, &stream, &blocks, scratch, NULL);
    memcpy(factors.f32, core.f32, 4 * len);
    CASE(tlet_jirafe_merge_f32, stream_name, push, 0, &stream, other_state, scratch, NULL);
    CASE(tlet_jirafe_migrate_f32, stream_name, 0, 0, &stream, NULL);
    CASE(tlet_jirafe_checkpoint_f32, stream_name, 0, 0, &stream, scratch, NULL);
    CASE(tlet_jirafe_result_f32, stream_name, 4 * tlet_jirafe_result_work(2, slabs + 1, 32, 3, 0), 75, &stream, &dictionary, 0, 0, &fit, NULL, scratch, NULL);
    CASE(tlet_jirafe_detect_f32, stream_name, 4 * tlet_jirafe_result_work(2, slabs + 1, 32, 3, 0), 75, &stream, &dictionary, 0, TLET_CHOOSE_RANK, 1e-3f, &fit, snr, NULL, scratch, NULL);
}

/* Three nonnegative terms, with one entry in 7 missing. */
static void run_masked_cp(void) {
    static const size_t dims[] = {16, 8, 8};
    float vectors[3][16 + 8 + 8];
    tlet_view_f32 x = {input.f32, 1024, 3, dims, NULL};
    tlet_cp_f32 fit = {.weights = BUF(f32, out, 3), .factors = {out.f32 + 3, 96}};
    size_t len = tlet_cp_als_masked_work(3, dims, 3);
    tlet_buf_f32 scratch = BUF(f32, work, len);
    fill_random(vectors[0], sizeof vectors / sizeof(float), 10);
    for (size_t i = 0; i < 1024; i++) {
        input.f32[i] = i % 7 ? 0 : NAN;
        for (size_t term = 0; term < 3; term++) {
            float product = vectors[term][i / 64] * vectors[term][16 + i / 8 % 8] * vectors[term][24 + i % 8];
            input.f32[i] += product * product;
        }
    }
    CASE(tlet_cp_als_masked_f32, "16×8×8, rank 3, nonnegative, 14% missing", 4 * len, 99, &x, 3, TLET_NONNEGATIVE, &fit, NULL, scratch, NULL);
}

static void run_d_jirafe_paper_problem(void) {
    static const size_t dims[] = {10, 10, 30, 10};
    static tlet_c32 cube[100 * BLOCK_LEN];
    size_t support[TERM_COUNT], len = tlet_d_jirafe_work(4, dims, 0, TERM_COUNT, 2, TLET_SMALL_WORKSPACE);
    tlet_view_c32 x = {cube, 100 * BLOCK_LEN, 4, dims, NULL};
    tlet_dictionary_c32 harmonics = {NULL, ATOM_COUNT};
    tlet_cp_c32 fit = {BUF(c32, core, TERM_COUNT), BUF(c32, factors, 60 * TERM_COUNT), TLET_BUF(support), BUF(f32, out, TERM_COUNT)};
    tlet_buf_c32 scratch = BUF(c32, work, len);
    for (uint32_t index = 0; index < 100; index++) generate_block(cube + index * BLOCK_LEN, index, 2);
    CASE(tlet_d_jirafe_c32, "10×10×30×10, rank 3, 500 harmonics, small workspace", 8 * len, TERM_COUNT, &x, &harmonics, TERM_COUNT, 2, TLET_SMALL_WORKSPACE, &fit, NULL, scratch, NULL);
}

/* The stream has a cold start, missing entries, a burst, a rising outlier rate, a model change, constants, zeros, and
 * values whose squares underflow. */
static void run_tracker(void) {
    static const size_t dims[] = {16, 12}, ranks[] = {3, 3}, stacked_dims[] = {1, 16, 12}, stacked_ranks[] = {1, 3, 3};
    static const char name[] = "16×12, ranks 3";
    size_t len = tlet_tracker_work(2, dims, ranks);
    tlet_tracker_f32 tracker = {2, dims, ranks, BUF(f32, core, tlet_tracker_len(2, dims, ranks))};
    tlet_view_f32 frame = {input.f32, 192, 2, dims, NULL};
    tlet_buf_f32 cleaned = BUF(f32, out, 192), scores = BUF(f32, second_input, 192), scratch = BUF(f32, work, len);
    CASE(tlet_tracker_start_f32, name, 0, 0, &tracker, TLET_DEFAULT_MEMORY, NULL);

    cost max_cost = {0, 0}, measured;
    int32_t status = 0;
    for (uint32_t time = 0, seed = 9; time < 600 && status == 0; time++) {
        generate_frame(input.f32, time >= 200, time / 5 == 20 ? 80 : time < 200 ? time / 4 : 10, &seed);
        for (uint32_t i = 0; i < 192; i++) {
            if (time / 20 == 3 && i * 37 % 20 <= time % 20) input.f32[i] = NAN;
            if (time / 50 == 6) input.f32[i] = time < 330 ? 7 : 0;
            if (time / 50 == 7) input.f32[i] *= 1e-20f;
        }
        MEASURE(measured, status = tlet_tracker_update_f32(&tracker, &frame, cleaned, scores, NULL, scratch, NULL));
        update_max_cost(&max_cost, measured);
    }
    print_result("tlet_tracker_update_f32", "the same, worst of 600 frames", status, max_cost, 4 * len, 192);

    tlet_model_f32 model = {3, stacked_dims, stacked_ranks, BUF(f32, input, 9), BUF(f32, factors, 85)};
    CASE(tlet_tracker_migrate_f32, name, 0, 0, &tracker, NULL);
    CASE(tlet_tracker_checkpoint_f32, name, 0, 0, &tracker, scratch, NULL);
    CASE(tlet_tracker_factors_f32, name, 0, 0, &tracker, cleaned, NULL);
    factors.f32[0] = 1;
    memcpy(factors.f32 + 1, out.f32, sizeof(float[84]));
    CASE(tlet_tracker_start_from_f32, name, 4 * len, 0, &tracker, &model, 0, TLET_DEFAULT_MEMORY, scratch, NULL);
}

/* The first 8 series of the filter's log. */
static void run_series_routines(void) {
    static const size_t dims[] = {128, 8};
    static const ptrdiff_t strides[] = {SERIES_COUNT, 1};
    static const char name[] = "128 frames of 8 series";
    size_t len = tlet_clean_series_work(2, dims, 0), model_len = tlet_series_model_len(2, dims, 0);
    tlet_series_event_f32 events[16];
    tlet_view_f32 x = {input.f32, 128 * SERIES_COUNT, 2, dims, strides};
    tlet_series_f32 fit = {.repaired = BUF(f32, out, 1024), .deviations = BUF(f32, factors, 1024), .events = TLET_BUF(events), .model = BUF(f32, core, model_len)};
    tlet_array_f32 model = BUF(f32, core, model_len);
    tlet_buf_f32 statistics = BUF(f32, out, 128), scratch = BUF(f32, work, len);
    for (uint32_t time = 0; time < 128; time++) generate_readings(input.f32 + time * SERIES_COUNT, time);
    CASE(tlet_clean_series_f32, name, 4 * len, 1024, &x, 0, &fit, NULL, scratch, NULL);
    fit.model.len = 0;
    for (uint32_t time = 0; time < 128; time++) generate_readings(input.f32 + time * SERIES_COUNT, 128 + time);
    CASE(tlet_series_model_clean_f32, "the next 128 frames", 4 * len, 1024, model, &x, 0, &fit, NULL, scratch, NULL);
    CASE(tlet_series_model_monitor_f32, "the next 128 frames", 4 * len, 129, model, &x, 0, statistics, out.f32 + 128, NULL, scratch, NULL);
    tlet_filter_f32 filter = {1, dims + 1, BUF(f32, factors, tlet_filter_len(1, dims + 1))};
    CASE(tlet_filter_start_from_f32, "the model of those 8 series", 4 * tlet_filter_start_work(1, dims + 1), 0, &filter, model, TLET_DEFAULT_FILTER_MEMORY, scratch, NULL);
}

/* 24 sensor series, with spikes, gaps and a lost frame. */
static void run_filter(void) {
    static const size_t dims[] = {SERIES_COUNT};
    static const char name[] = "24 series";
    size_t len = tlet_filter_work(1, dims);
    tlet_filter_f32 filter = {1, dims, BUF(f32, core, tlet_filter_len(1, dims))};
    tlet_view_f32 frame = {input.f32, SERIES_COUNT, 1, dims, NULL};
    tlet_buf_f32 repaired = BUF(f32, out, SERIES_COUNT), scratch = BUF(f32, work, len);
    tlet_buf_f32 scores = BUF(f32, second_input, SERIES_COUNT), deviations = BUF(f32, factors, SERIES_COUNT);
    CASE(tlet_filter_start_f32, name, 0, 0, &filter, TLET_DEFAULT_FILTER_MEMORY, NULL);

    cost max_cost = {0, 0}, measured;
    int32_t status = 0;
    for (uint32_t time = 0; time < 600 && status == 0; time++) {
        generate_readings(input.f32, time);
        MEASURE(measured, status = tlet_filter_update_f32(&filter, &frame, repaired, scores, deviations, NULL, scratch, NULL));
        update_max_cost(&max_cost, measured);
    }
    print_result("tlet_filter_update_f32", "the same, worst of 600 frames", status, max_cost, 4 * len, SERIES_COUNT);
    CASE(tlet_filter_checkpoint_f32, name, 0, 0, &filter, (tlet_buf_f32)BUF(f32, work, BUFFER_LEN), NULL);
}

/* Frames of 8×8 counts. Every 17th count is missing, except for the filter and the stream of blocks. */
static void run_int16_routines(void) {
    static const size_t dims[] = {1, 8, 8}, ranks[] = {1, 1, 1};
    static const char name[] = "8×8 counts, rank 1";
    static const tlet_noise_f32 noise = {{0, 0}, 0.1f, 0, 0.3f, 3};
    static int16_t counts[2 * 64];
    tlet_int16_view_f32 frame = {counts, 2 * 64, 2, dims + 1, NULL, 0.01f, 2, 1, INT16_MIN};
    tlet_buf_f32 result = BUF(f32, out, 64), scores = BUF(f32, second_input, 64), none = {NULL, 0}, scratch = BUF(f32, work, BUFFER_LEN);
    for (int i = 0; i < 2 * 64; i++) counts[i] = (int16_t)(i % 17 == 0 ? INT16_MIN : 300 + i * 7 % 11);
    for (int i = 0; i < 17; i++) factors.f32[i] = 1;

    tlet_model_f32 model = {3, dims, ranks, {(const float[]){4}, 1}, BUF(f32, factors, 17)};
    tlet_array_f32 no_scales = {NULL, 0}, frame_scores = {scores.data, 64};
    CASE(tlet_clean_int16_f32, name, 4 * tlet_clean_work(3, dims, ranks, 0), 64, &model, &noise, no_scales, &frame, 0, result, scores, scratch, NULL);
    CASE(tlet_repair_int16_f32, name, 0, 64, &frame, frame_scores, result, NULL);

    tlet_tracker_f32 tracker = {2, dims + 1, ranks, BUF(f32, core, BUFFER_LEN)};
    tlet_tracker_start_f32(&tracker, TLET_DEFAULT_MEMORY, NULL);
    CASE(tlet_tracker_update_int16_f32, "the same, first frame", 4 * tlet_tracker_work(2, dims + 1, ranks), 64, &tracker, &frame, result, scores, NULL, scratch, NULL);

    tlet_filter_f32 filter = {2, dims + 1, BUF(f32, core, BUFFER_LEN)};
    tlet_filter_start_f32(&filter, TLET_DEFAULT_FILTER_MEMORY, NULL);
    frame.has_sentinel = 0;
    CASE(tlet_filter_update_int16_f32, "8×8 counts, first frame", 4 * tlet_filter_work(2, dims + 1), 64, &filter, &frame, result, scores, none, NULL, scratch, NULL);

    tlet_jirafe_stream_f32 real_stream = {2, dims + 1, 1, BUF(f32, core, BUFFER_LEN)};
    tlet_jirafe_start_f32(&real_stream, 0, NULL);
    CASE(tlet_jirafe_push_int16_f32, "8×8 counts, first block", 4 * tlet_jirafe_push_work(2, dims + 1, 1), 0, &real_stream, &frame, scratch, NULL);

    tlet_jirafe_stream_c32 stream = {2, dims + 1, 1, BUF(c32, core, BUFFER_LEN)};
    tlet_jirafe_start_c32(&stream, 0, NULL);
    CASE(tlet_jirafe_push_int16_c32, "8×8 I/Q pairs, first block", 8 * tlet_jirafe_push_work(2, dims + 1, 1), 0, &stream, &frame, (tlet_buf_c32)BUF(c32, work, BUFFER_LEN), NULL);
}

static void run_fft(void) {
    static const size_t dims[] = {128, 8};
    tlet_view_c32 a = {input.c32, 1024, 2, dims, NULL};
    fill_random(input.f32, 2048, 1);
    CASE(tlet_fft_c32, "8 columns of 128", 0, 2048, &a, (tlet_buf_c32)BUF(c32, out, 1024), NULL);
}

/* These sizes overflow 32 bits, so the queries must reject them on such a target, and only there. */
static int check_size_overflow(void) {
    const size_t dims[] = {65536, 65537, 2}, ranks[] = {1, 1, 1};
    int rejection_count = !tlet_polar_work(65536, 65537) + !tlet_hooi_work(3, dims, ranks) + !tlet_cp_als_work(1, ranks, 65536);
    return rejection_count == (SIZE_MAX == UINT32_MAX ? 3 : 0);
}

int main(void) {
    if (!check_size_overflow()) return 1;
    run_svd("8×8", 8, 8);
    run_svd("16×16", 16, 16);
    run_svd("32×8", 32, 8);
    run_other_svd_types();
    run_matrix_routines();
    run_tucker_routines();
    run_robust_routines();
    run_train_routines();
    run_pursuits();
    run_cp_routines();
    run_masked_cp();
    run_d_jirafe_paper_problem();
    run_tracker();
    run_series_routines();
    run_filter();
    run_int16_routines();
    run_fft();
    return 0;
}
