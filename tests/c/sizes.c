/* Compares each size macro with its queries on random shapes: it is never smaller, and on average not much
 * larger. With an argument, this program prints the ratios. */

#include <math.h>
#include <string.h>

#include "check.h"
#include "tenslet.h"

enum { TRIAL_COUNT = 200000, MAX_MACRO_COUNT = 64 };

/* The limit on the geometric mean of a macro divided by the largest of its queries. It applies up to a length
 * that suits static RAM. Beyond that, hosts have smaller plans than the devices that the macros cover too. */
#define MAX_MEAN_RATIO 1.75
#define MAX_STATIC_LEN 65536
/* The limit on the same ratio at each shape of the firmware budgets. */
#define MAX_BUDGETED_RATIO 1.2

static struct macro_stats {
    const char *name;
    /* The macro and the largest of its queries, in the current trial. */
    size_t bound, max_required;
    int is_typical;
    double log_ratio_sum, max_ratio;
    int ratio_count, underestimate_count;
} macros[MAX_MACRO_COUNT];

/* A seeded value from 1 to `max`. */
static size_t draw_size(size_t max) {
    static unsigned long long state = 1;
    state = state * 6364136223846793005u + 1442695040888963407u;
    return 1 + (size_t)(state >> 33) % max;
}

static size_t draw_mode_size(void) {
    static const size_t limits[] = {4, 8, 20, 20, 40, 100, 300, 20000};
    return draw_size(limits[draw_size(8) - 1]);
}

static size_t get_min(size_t x, size_t y) { return x < y ? x : y; }

/* The entry of `name`, or else the first unused one. */
static struct macro_stats *find_macro(const char *name) {
    struct macro_stats *macro = macros;
    while (macro->name && macro->name != name && strcmp(macro->name, name) != 0) macro++;
    return macro;
}

static void record_comparison(const char *name, size_t bound, const char *query, size_t required, int is_typical,
                              const size_t *dims, size_t rank) {
    struct macro_stats *macro = find_macro(name);
    macro->name = name;
    macro->bound = bound;
    macro->is_typical = is_typical;
    if (required > macro->max_required) macro->max_required = required;
    if (bound < required && macro->underestimate_count++ < 3) {
        printf("%s is %zu, but %s is %zu, for %zu x %zu x %zu x %zu at rank %zu\n", name, bound, query, required,
               dims[0], dims[1], dims[2], dims[3], rank);
    }
}

static void accumulate_ratios(void) {
    for (struct macro_stats *macro = macros; macro->name; macro++) {
        if (macro->is_typical && macro->max_required > 0 && macro->bound <= MAX_STATIC_LEN) {
            double ratio = (double)macro->bound / (double)macro->max_required;
            macro->log_ratio_sum += log(ratio);
            macro->max_ratio = fmax(macro->max_ratio, ratio);
            macro->ratio_count++;
        }
        macro->max_required = 0;
    }
}

typedef struct {
    size_t order, dims[4], ranks[4], rank, mode, stored, signals;
} problem_sizes;

/* The variables have the names of the parameters of the macros and queries. */
static void compare_macros(const problem_sizes *sizes) {
    const size_t *dims = sizes->dims, *ranks = sizes->ranks;
    size_t order = sizes->order, rank = sizes->rank, mode = sizes->mode, stored = sizes->stored, signals = sizes->signals;
    size_t a = dims[0], b = dims[1], c = dims[2], d = dims[3], p = ranks[0], q = ranks[1], r = ranks[2], s = ranks[3];
    size_t time_axis = mode, frame_count = dims[mode], frame_len = a * b * c * d / frame_count, series = a * b * c * d;
    size_t rows = a, cols = b, len = a, n_atoms = rank, max_rank = rank;
    size_t frame = a * b * c * d / dims[mode], core = p * q * r * s, mode_rank = ranks[mode], bond_ranks[] = {1, 1, 1, 1, 1};
    for (size_t bond = 1, left_len = a; bond < order; left_len *= dims[bond++]) {
        bond_ranks[bond] = get_min(rank, get_min(left_len, a * b * c * d / left_len));
    }
    /* Queries reduce a rank that exceeds a size, and macros do not. */
    int is_typical = 1;
    for (size_t n = 0; n < order; n++) is_typical &= rank + 2 <= dims[n];
#define COMPARE(max_order, macro, arguments, query) \
    if (order <= max_order) record_comparison(#macro, macro arguments, #query, query, is_typical && order == max_order, dims, rank)
#include "size_checks.inc"
}

/* The shapes of the firmware budgets, and the macros for them, without TLET_ and _WORK. */
static const struct {
    problem_sizes sizes;
    const char *macro_names;
} budgeted_shapes[] = {
    {{2, {8, 8, 1, 1}, {1, 1, 1, 1}, 1, 0, 0, 1}, "SVD"},
    {{2, {16, 16, 1, 1}, {1, 1, 1, 1}, 1, 0, 0, 1}, "SVD"},
    {{2, {3, 3, 1, 1}, {1, 1, 1, 1}, 1, 0, 0, 1}, "POLAR"},
    {{2, {32, 8, 1, 1}, {1, 1, 1, 1}, 1, 0, 0, 1}, "SVD POLAR PINV LSTSQ"},
    {{2, {8, 32, 1, 1}, {1, 1, 1, 1}, 2, 0, 0, 1}, "L1_PCA"},
    {{2, {32, 1, 1, 1}, {1, 1, 1, 1}, 4, 0, 64, 1}, "OMP"},
    {{2, {32, 4, 1, 1}, {1, 1, 1, 1}, 4, 0, 64, 4}, "SOMP"},
    {{3, {16, 8, 8, 1}, {3, 3, 3, 1}, 3, 0, 32, 1},
     "HOSVD3 HOOI3 L1_HOOI3 REWEIGHTED_L1_HOOI3 MODEL3 ROBUST_TUCKER3 CLEAN_WITH_RANK TRAIN4_LEN TT_SVD4 TT_SVD_SMALL4 "
     "TT_HSVD4 TRAIN4 CP_ALS4 CP_ALS_MASKED4 CP_RECONSTRUCT4 D_JIRAFE4"},
    {{4, {10, 10, 30, 10}, {1, 1, 1, 1}, 3, 2, 0, 1}, "D_JIRAFE_SMALL4"},
    {{2, {16, 8, 1, 1}, {1, 1, 1, 1}, 3, 0, 32, 1}, "JIRAFE_STREAM3_LEN JIRAFE_PUSH3 JIRAFE_RESULT3"},
    {{2, {16, 12, 1, 1}, {3, 3, 1, 1}, 3, 0, 0, 1}, "TRACKER2_LEN TRACKER2"},
    {{1, {24, 1, 1, 1}, {1, 1, 1, 1}, 1, 0, 0, 1}, "FILTER_LEN FILTER"},
    {{2, {128, 8, 1, 1}, {1, 1, 1, 1}, 1, 0, 0, 1}, "SERIES_MODEL_LEN CLEAN_SERIES"},
    {{1, {8, 1, 1, 1}, {1, 1, 1, 1}, 1, 0, 0, 1}, "FILTER_START"},
};

static void check_budgeted_shapes(int is_verbose) {
    for (size_t index = 0; index < sizeof budgeted_shapes / sizeof *budgeted_shapes; index++) {
        compare_macros(&budgeted_shapes[index].sizes);
        const char *names = budgeted_shapes[index].macro_names;
        char word[32], name[64];
        for (int word_len; sscanf(names, "%31s%n", word, &word_len) == 1; names += word_len) {
            snprintf(name, sizeof name, "TLET_%s%s", word, strstr(word, "_LEN") ? "" : "_WORK");
            const struct macro_stats *macro = find_macro(name);
            double ratio = (double)macro->bound / (double)macro->max_required;
            int is_tight = ratio >= 1 && ratio <= MAX_BUDGETED_RATIO;
            if (is_verbose || !is_tight) printf("%-30s %zu / %zu = %.2f\n", name, macro->bound, macro->max_required, ratio);
            CHECK(is_tight);
        }
        accumulate_ratios();
    }
}

/* At the shapes of the firmware budgets, no macro exceeds its released value. */
static void check_released_values(void) {
    CHECK(TLET_SVD_WORK(8, 8) <= 389);
    CHECK(TLET_SVD_WORK(16, 16) <= 925);
    CHECK(TLET_SVD_WORK(32, 8) <= 709);
    CHECK(TLET_POLAR_WORK(32, 8) <= 965);
    CHECK(TLET_PINV_WORK(32, 8) <= 1037);
    CHECK(TLET_LSTSQ_WORK(32, 8, 1) <= 1045);
    CHECK(TLET_L1_PCA_WORK(8, 32, 2) <= 553);
    CHECK(TLET_HOSVD3_WORK(16, 8, 8, 3, 3, 3) <= 2254);
    CHECK(TLET_HOOI3_WORK(16, 8, 8, 3, 3, 3) <= 2308);
    CHECK(TLET_L1_HOOI3_WORK(16, 8, 8, 3, 3, 3) <= 2308);
    CHECK(TLET_REWEIGHTED_L1_HOOI3_WORK(16, 8, 8, 3, 3, 3) <= 3478);
    CHECK(TLET_MODEL3_WORK(16, 8, 8, 3, 3, 3) <= 384);
    CHECK(TLET_TRACKER2_WORK(16, 12, 3, 3) <= 1035);
    CHECK(TLET_TRAIN4_LEN(16, 8, 8, 1, 3) <= 145);
    CHECK(TLET_TT_SVD4_WORK(16, 8, 8, 1, 3) <= 2377);
    CHECK(TLET_TT_SVD_SMALL4_WORK(16, 8, 8, 1, 3) <= 2592);
    CHECK(TLET_TRAIN4_WORK(16, 8, 8, 1, 3) <= 1096);
    CHECK(TLET_OMP_WORK(32, 64, 1, 4) <= 372);
    CHECK(TLET_SOMP_WORK(32, 64, 4, 4) <= 672);
    CHECK(TLET_CP_ALS4_WORK(16, 8, 8, 1, 3) <= 6678);
    CHECK(TLET_D_JIRAFE4_WORK(16, 8, 8, 1, 32, 3, 0) <= 6678);
    CHECK(TLET_D_JIRAFE_SMALL4_WORK(16, 8, 8, 1, 32, 3, 0) <= 6678);
    CHECK(TLET_D_JIRAFE_SMALL4_WORK(10, 10, 30, 10, 0, 3, 2) <= 9897);
    CHECK(TLET_JIRAFE_PUSH3_WORK(16, 8, 1, 3) <= 1450);
    CHECK(TLET_JIRAFE_RESULT3_WORK(16, 8, 1, 32, 3, 0) <= 2165);
    CHECK(TLET_JIRAFE_PUSH3_WORK(30, 10, 1, 3) <= 1723);
    CHECK(TLET_JIRAFE_RESULT3_WORK(30, 10, 1, 0, 3, 0) <= 3268);

    /* These grew after 0.1.0, with the noise scale of each slab and with state layout 2. */
    CHECK(TLET_ROBUST_TUCKER3_WORK(16, 8, 8, 3, 3, 3) <= 3613);
    CHECK(TLET_CLEAN_WORK(64, 27) <= 751);
    CHECK(TLET_TRACKER2_LEN(16, 12, 3, 3) <= 345);
    CHECK(TLET_JIRAFE_STREAM3_LEN(16, 8, 1, 3) <= 911);
}

int main(int argument_count, char **arguments) {
    for (int trial = 0; trial < TRIAL_COUNT; trial++) {
        problem_sizes sizes = {.order = trial % 16 ? 1 + draw_size(3) : 1, .dims = {1, 1, 1, 1}, .ranks = {1, 1, 1, 1}};
        size_t *dims = sizes.dims;
        sizes.rank = draw_size(trial % 2 ? 6 : 40);
        for (size_t mode = 0; mode < sizes.order; mode++) {
            dims[mode] = draw_mode_size();
            sizes.ranks[mode] = draw_size(get_min(dims[mode], trial % 2 ? 8 : 300));
        }
        if ((double)dims[0] * dims[1] * dims[2] * dims[3] >= 1e12) continue;
        sizes.mode = draw_size(sizes.order) - 1;
        sizes.stored = draw_size(2) == 1 ? 0 : draw_mode_size();
        sizes.signals = dims[sizes.order > 2 ? 2 : 1];
        compare_macros(&sizes);
        accumulate_ratios();
    }
    (void)arguments;
    for (const struct macro_stats *macro = macros; macro->name; macro++) {
        double mean_ratio = exp(macro->log_ratio_sum / macro->ratio_count);
        if (argument_count > 1 || !(mean_ratio <= MAX_MEAN_RATIO)) {
            printf("%-30s geometric mean %.2f, maximum %.1f\n", macro->name, mean_ratio, macro->max_ratio);
        }
        CHECK(macro->underestimate_count == 0 && mean_ratio <= MAX_MEAN_RATIO);
    }
    check_budgeted_shapes(argument_count > 1);
    check_released_values();
    return print_summary();
}
