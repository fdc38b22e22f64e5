// Every function of the C++ header, in every scalar type.

#include <cstring>
#include <vector>

#include "check.h"
#include "tenslet.hpp"

static_assert(tenslet::hooi_work<2>({9000, 40}, {2, 30}) == TLET_HOOI2_WORK(9000, 40, 2, 30));

template <class T, class U> static bool is_close(T value, U expected) {
    return std::abs(std::complex<double>(value) - std::complex<double>(expected)) < 1e-4;
}

template <class T> static void test_matrices() {
    using R = decltype(std::abs(T{}));
    const T entries[] = {3, 4, 0, 5}, right_hand_side[] = {3, 9};
    const std::ptrdiff_t column_major[] = {1, 2};
    tenslet::view a(entries, {2, 2}, column_major), b(right_hand_side, {2, 1});
    std::array<T, tenslet::lstsq_work(2, 2, 1) + tenslet::l1_pca_work(2, 2, 1)> work;
    std::array<T, 4> out, vh;
    std::array<R, 2> s;

    CHECK(tenslet::svd(a, {}, s, {}, work).rank == 2 && is_close(s[0], 6.708204) && is_close(s[1], 2.236068));
    CHECK(tenslet::svd(a, out, s, vh, work) && is_close(out[2] * s[0] * vh[0] + out[3] * s[1] * vh[2], 4));
    CHECK(tenslet::polar(a, out, work) && is_close(out[0], 0.894427) && is_close(out[1], -0.447214));
    auto rotation = tenslet::polar_proper(a, vh, work);
    CHECK(std::is_floating_point_v<T> ? is_close(vh[1], -0.447214) : rotation.status() == TLET_ERR_NOT_REAL);
    CHECK(tenslet::lstsq(a, b, out, work) && is_close(out[0], 1) && is_close(out[1], 1));
    CHECK(tenslet::pinv(a, out, work) && is_close(out[2], -4.0 / 15));
    CHECK(is_close(tenslet::l1_pca(a, 1, out, work).objective, std::sqrt(90.0)));
    CHECK(tenslet::mode_product(b, 0, a, out) && is_close(out[1], 57));
}

template <class T> static void test_tucker_fits() {
    static constexpr tenslet::sizes<3> dims{4, 3, 2}, ranks{2, 2, 2};
    std::vector<T> entries(24);
    for (int i = 0; i < 24; i++) entries[i] = T(i);
    tenslet::view x(entries, dims);
    std::array<T, tenslet::volume(ranks)> core;
    std::array<T, tenslet::factors_len(dims, ranks)> factors;
    std::array<T, tenslet::volume(dims)> out;
    std::array<T, tenslet::hosvd_work(dims, ranks) + tenslet::hooi_work(dims, ranks) + tenslet::l1_hooi_work(dims, ranks)> work;
    std::array<T, tenslet::model_work(dims, ranks)> small_work;

    tenslet::sizes<3> selected_ranks = ranks;
    tenslet::options<T> two_sweeps;
    two_sweeps.max_iter = 2;
    two_sweeps.tol = 0;
    CHECK(tenslet::hosvd_to_tolerance(x, 0.5, selected_ranks, core, factors, work) && selected_ranks[0] == 1);
    CHECK(tenslet::hosvd(x, {1, 1, 1}, core, factors, work).error > 0.01);
    CHECK(tenslet::hooi(x, ranks, core, factors, work, two_sweeps).iterations == 2);
    const auto hooi_factors = factors;
    CHECK(tenslet::hooi_with_fixed_factors(x, ranks, {0, 2}, core, factors, work).error < 1e-5 && factors[7] == hooi_factors[7]);
    CHECK(tenslet::l1_hosvd(x, ranks, core, factors, work).converged);
    CHECK(tenslet::l1_hooi(x, ranks, core, factors, work).error < 1e-5);

    tenslet::model<T> model{dims, ranks, core, factors};
    CHECK(model.reconstruct(out, small_work) && is_close(out[23], 23));
    CHECK(model.reconstruct_slab(0, 1, out, small_work) && is_close(out[0], 6));
    CHECK(model.project(x, out, small_work) && is_close(out[0], core[0]));
    CHECK(model.project_slabs(tenslet::view(entries, {1, 3, 2}), 0, out, small_work));
    CHECK(is_close(std::norm(out[0]) + std::norm(out[1]) + std::norm(out[2]) + std::norm(out[3]), 55));

    auto failure = tenslet::hooi(x, {4, 3, 5}, core, factors, work);
    CHECK(!failure && !std::strcmp(failure.message().data(), "ranks: rank 5 exceeds size 2 of mode 2"));
    CHECK(tenslet::hooi(x, {2, 2, 2, 2}, core, factors, work).status() == TLET_ERR_ORDER_MISMATCH);
}

template <class T> static void test_robust_fits() {
    using R = decltype(std::abs(T{}));
    static constexpr tenslet::sizes<2> dims{8, 6}, ranks{1, 1};
    std::array<T, 48> entries;
    for (int i = 0; i < 48; i++) entries[i] = T(R((1 + i / 6) * (2 + i % 6)));
    entries[3] = T(500);
    std::array<T, 1> core;
    std::array<T, 14> factors;
    std::array<T, 6> cleaned;
    std::array<R, 48> scores, weights;
    std::array<T, tenslet::robust_tucker_work(dims, ranks) + tenslet::reweighted_l1_hooi_work(dims, ranks)> work;
    std::array<T, tenslet::clean_work(dims, ranks, 0)> small_work;
    tenslet::noise<T> noise;
    tenslet::view x(entries, dims);

    CHECK(tenslet::robust_tucker(x, ranks, core, factors, work, {scores, weights, {}, &noise}).converged);
    CHECK(weights[3] == 0 && weights[4] == 1 && scores[3] > 100);
    tenslet::model<T> model{dims, ranks, core, factors};
    CHECK(model.clean(noise, tenslet::view(entries, {6}), 0, cleaned, {}, small_work) && is_close(cleaned[3], 5));
    const R alpha[] = {1, 3}, long_alpha[] = {1, 1, 1};
    CHECK(tenslet::reweighted_l1_hooi(x, ranks, core, factors, work, weights, alpha) && weights[3] > R(0.9));
    CHECK(!tenslet::reweighted_l1_hooi(x, ranks, core, factors, work, {}, long_alpha));
}

// The entries of (1, 2, 3) ∘ (1, -1, 1, -1) ∘ (2, 1).
template <class T> static std::array<T, 24> make_rank_one_tensor() {
    std::array<T, 24> entries;
    for (int i = 0; i < 24; i++) entries[i] = T((1 + i / 8) * (1 - i / 2 % 2 * 2) * (2 - i % 2));
    return entries;
}

template <class T> static void test_trains() {
    const auto entries = make_rank_one_tensor<T>();
    tenslet::view x(entries, {3, 4, 2});
    std::array<T, TLET_TRAIN4_LEN(3, 4, 2, 1, 2)> cores, new_cores;
    std::array<T, TLET_TT_SVD4_WORK(3, 4, 2, 1, 2) + TLET_TT_SVD_SMALL4_WORK(3, 4, 2, 1, 2) + TLET_TRAIN4_WORK(3, 4, 2, 1, 2)> work;
    std::array<T, 24> out;
    std::size_t ranks[4], new_ranks[4], short_ranks[3];
    decltype(std::abs(T{})) norm;

    CHECK(tenslet::tt_svd_small(x, 2, 1e-3f, ranks, cores, work) && ranks[1] == 1);
    const std::size_t max_ranks[] = {1, 2, 1, 1};
    CHECK(tenslet::tt_svd_with_ranks(x, max_ranks, 0, ranks, cores, work) && ranks[1] == 2 && ranks[2] == 1);
    std::array<T, TLET_TT_HSVD4_WORK(3, 4, 2, 1, 2)> hsvd_work;
    CHECK(tenslet::tt_hsvd(x, 2, 1e-3f, ranks, cores, hsvd_work) && ranks[1] == 1 && is_close(std::abs(cores[0]), 1 / std::sqrt(14.0)));
    CHECK(tenslet::tt_hsvd_with_ranks(x, max_ranks, 0, ranks, cores, hsvd_work).error < 1e-5 && ranks[1] == 2 && ranks[2] == 1);
    CHECK(tenslet::tt_svd(x, 2, 0, ranks, cores, work) && ranks[1] == 2);
    CHECK(tenslet::tt_svd(x, 2, 0, short_ranks, cores, work).status() == TLET_ERR_TOO_SHORT);
    tenslet::train<T> train{{3, 4, 2}, ranks, cores};
    CHECK(train.reconstruct(out, work) && is_close(out[23], -3));
    CHECK(train.entry({1, 1, 0}, out[0], work) && is_close(out[0], -4));
    CHECK(train.norm(norm, work) && is_close(norm, std::sqrt(280.0)));
    CHECK(train.round(TLET_NO_CAP, 1e-3f, new_ranks, new_cores, work) && new_ranks[1] == 1 && new_ranks[2] == 1);
}

template <class T> static void test_dictionaries() {
    const auto entries = make_rank_one_tensor<T>();
    const T columns[] = {1, 1, 1, -1, 1, 1, 1, -1};
    tenslet::view x(entries, {3, 4, 2}), dictionary(columns, {4, 2}), signals(entries, {4, 2});
    std::vector<T> work(TLET_D_JIRAFE4_WORK(3, 4, 2, 1, 0, 1, 1) + tlet_d_jirafe_tri_als_work(3, tenslet::sizes<3>{3, 4, 2}.data(), 2, 1, 1));
    T weights[1], factors[9], out[24], state[2][TLET_JIRAFE_STREAM3_LEN(4, 2, 1, 1)];
    std::size_t support[2];
    tenslet::outcome<T> outcomes[2];
    tenslet::cp<T> fit{weights, factors, support};

    CHECK(tenslet::omp(dictionary, signals, 1, 0, {support, out, outcomes}, work) && support[1] == 1 && is_close(out[0], 2));
    CHECK(tenslet::somp(dictionary, signals, 2, 0, {support, out, outcomes}, work) && outcomes[0].ending == TLET_ENDING_EXHAUSTED);
    CHECK(tenslet::cp_als(x, 1, fit, work) && fit.reconstruct({3, 4, 2}, out, work) && is_close(out[23], -3));
    CHECK(tenslet::d_jirafe(x, dictionary, 1, 1, fit, work, TLET_POLISH) && support[0] == 1);
    CHECK(tenslet::d_jirafe_tri_als(x, dictionary, 1, 1, fit, work).error < 1e-5);
    auto harmonic = tenslet::d_jirafe(x, tenslet::harmonics{10}, 1, 1, fit, work);
    CHECK(std::is_floating_point_v<T> ? harmonic.status() == TLET_ERR_NOT_COMPLEX : support[0] == 5);

    tenslet::JirafeStream<T> first{{4, 2}, 1, state[0]}, second{{4, 2}, 1, state[1]};
    CHECK(first.start() && second.start(10) && second.push(x, work) && first.merge(state[1], work));
    CHECK(first.result(dictionary, 0, fit, work) && support[0] == 1);

    decltype(std::abs(T{})) snr[1];
    CHECK(tenslet::d_jirafe_detect(x, dictionary, 1, 1, 1e-2f, fit, snr, work) && support[0] == 1 && snr[0] > 1e4);
    CHECK(first.detect(dictionary, 0, 1e-2f, fit, snr, work) && support[0] == 1 && snr[0] > 1e4);
}

template <class T> static void test_masked_cp() {
    auto entries = make_rank_one_tensor<T>();
    for (T &entry : entries) entry = std::abs(entry);
    entries[23] = T(NAN), entries[8] = T(100);
    const std::uint8_t missing[24] = {0, 0, 0, 0, 0, 0, 0, 0, 1};
    tenslet::options<T> masked;
    masked.missing = TLET_BUF(missing);
    tenslet::view x(entries, {3, 4, 2});
    std::vector<T> work(TLET_CP_ALS_MASKED4_WORK(3, 4, 2, 1, 1));
    T weights[1], factors[9], out[24];
    tenslet::cp<T> fit{weights, factors};

    CHECK(tenslet::cp_als_masked(x, 1, fit, work, 0, masked) && fit.reconstruct({3, 4, 2}, out, work));
    CHECK(std::abs(out[23] - T(3)) < 1e-2 && std::abs(out[8] - T(4)) < 1e-2);
    entries[0] = T(-1000);
    auto nonnegative = tenslet::cp_als_masked(x, 1, fit, work, TLET_NONNEGATIVE, masked);
    CHECK(std::is_floating_point_v<T> ? nonnegative && nonnegative.error > 0.99 : nonnegative.status() == TLET_ERR_NOT_REAL);
    CHECK(tenslet::cp_als_masked(x, 1, fit, work, TLET_POLISH).status() == TLET_ERR_SETTING);
}

template <class T> static void test_tracker() {
    auto entries = make_rank_one_tensor<T>();
    T core[1], factors[9], state[TLET_TRACKER2_LEN(4, 2, 1, 1)], work[TLET_HOSVD3_WORK(3, 4, 2, 1, 1, 1)], cleaned[8];
    decltype(std::abs(T{})) scores[8];
    std::int32_t verdict;
    tenslet::TuckerTracker<T> tracker{{4, 2}, {1, 1}, state};

    CHECK(tracker.start() && tenslet::hosvd(tenslet::view(entries, {3, 4, 2}), {1, 1, 1}, core, factors, work));
    CHECK(tracker.start_from({{3, 4, 2}, {1, 1, 1}, core, factors}, 0, work));
    CHECK(tracker.update(tenslet::view(entries, {4, 2}), cleaned, scores, work, &verdict) && verdict == TLET_FRAME_USUAL);
    CHECK(is_close(cleaned[2], -2) && tracker.factors(factors) && is_close(factors[1], -0.5));
}

// Series `series` of a log is a sine in its own unit, with a small perturbation.
template <class T> static T get_reading(int time, int series) {
    return T((1 + 9 * series) * (std::sin(0.1 * time) + 0.01 * std::sin(1e3 * time * time + series)));
}

template <class T> static void test_series() {
    constexpr int frame_count = 300, len = 3 * frame_count;
    std::vector<T> readings(len), repaired(len), scores(len), deviations(len), statistics(frame_count);
    std::vector<T> parameters(TLET_SERIES_MODEL_LEN(3)), work(TLET_CLEAN_SERIES_WORK(frame_count, 3));
    std::vector<std::uint8_t> outliers(len, 7), missing(len);
    tenslet::series_event<T> events[4];
    tlet_series_counts counts;
    for (int i = 0; i < len; i++) readings[i] = get_reading<T>(i / 3, i % 3);
    readings[3 * 100 + 1] += 50, readings[3 * 200] = T(NAN), missing[3 * 201] = 1;
    tenslet::view x(readings, {frame_count, 3});
    tenslet::series_options<T> masked;
    masked.missing = {missing.data(), missing.size()};

    CHECK(tenslet::clean_series(x, 0, {repaired, scores, deviations, outliers, events, &counts, parameters}, work, masked).status() == TLET_OK);
    CHECK(counts.event_count == 2 && counts.missing_count == 2 && counts.outlier_count == 1);
    CHECK(events[0].kind == TLET_EVENT_GAP && events[0].series == 0 && events[0].start == 200 && events[0].end == 202);
    CHECK(events[1].kind == TLET_EVENT_SPIKE && events[1].series == 1 && events[1].is_replaced == 1 && events[1].score == scores[301]);
    CHECK(outliers[300] == 0 && outliers[301] == 1 && repaired[300] == readings[300] && deviations[300] == 0 && deviations[301] > 0);
    CHECK(std::abs(repaired[301] - get_reading<T>(100, 1)) < 0.5 && std::abs(repaired[600] - get_reading<T>(200, 0)) < 0.05);

    tenslet::SeriesModel<T> model{parameters};
    T threshold;
    readings[3 * 50 + 2] -= 50;
    CHECK(model.clean(x, 0, {repaired}, work) && std::abs(repaired[152] - get_reading<T>(50, 2)) < 1);
    CHECK(model.monitor(x, 0, statistics, threshold, work) && statistics[50] > threshold && statistics[40] < threshold);
    masked.threshold = 1e6;
    CHECK(model.clean(x, 0, {repaired}, work, masked) && repaired[152] == readings[152]);
    masked.threshold = 1;
    CHECK(!std::strcmp(tenslet::clean_series(x, 0, {repaired}, work, masked).message().data(), "threshold: setting is out of range"));
    CHECK(model.clean(tenslet::view(readings, {frame_count, 2}), 0, {repaired}, work).status() == TLET_ERR_SIZE_MISMATCH);

    // A filter that starts from the model rejects a spike in one of its first frames.
    T state[TLET_FILTER_LEN(3)], start_work[TLET_FILTER_START_WORK(3)];
    tenslet::SeriesFilter<T> filter{{3}, state};
    CHECK(filter.start_from(model, start_work).status() == TLET_OK);
    for (int time = 47; time <= 50; time++) CHECK(filter.update(tenslet::view<T>({&readings[3 * time], 3}, {3}), repaired, {}, {}, work).status() == TLET_OK);
    CHECK(repaired[0] == readings[150] && std::abs(repaired[2] - get_reading<T>(50, 2)) < 3);
}

template <class T> static void test_filter() {
    T state[TLET_FILTER_LEN(3)], backup[TLET_FILTER_LEN(3)], work[TLET_FILTER_WORK(3)], frame[3], repaired[3], scores[3], deviations[3];
    tlet_series_counts counts;
    tenslet::SeriesFilter<T> filter{{3}, state};
    tenslet::view x(frame, {3});

    bool is_accepted = bool(filter.start());
    for (int time = 0; time <= 300; time++) {
        for (int series = 0; series < 3; series++) frame[series] = get_reading<T>(time, series);
        if (time == 300) frame[0] = T(NAN), frame[1] += 50;
        is_accepted &= bool(filter.update(x, repaired, scores, deviations, work, &counts));
    }
    CHECK(is_accepted && counts.missing_count == 1 && counts.outlier_count == 1 && scores[1] > TLET_OUTLIER_THRESHOLD);
    CHECK(std::abs(repaired[0] - get_reading<T>(300, 0)) < 0.1 && std::abs(repaired[1] - get_reading<T>(300, 1)) < 1);
    CHECK(repaired[2] == frame[2] && deviations[2] == 0 && deviations[0] > 0);

    CHECK(filter.checkpoint(backup).status() == TLET_OK);
    state[20] += 1;
    CHECK(filter.update(x, repaired, {}, {}, work).status() == TLET_ERR_NOT_STARTED);
    CHECK(filter.checkpoint(backup) && filter.update(x, repaired, {}, {}, work));
}

template <class... T> static void test_each_type() {
    ((test_matrices<T>(), test_tucker_fits<T>(), test_robust_fits<T>(), test_trains<T>(), test_dictionaries<T>(), test_masked_cp<T>(),
      test_tracker<T>()), ...);
}

int main() {
    test_each_type<float, double, std::complex<float>, std::complex<double>>();
    test_series<float>();
    test_series<double>();
    test_filter<float>();
    test_filter<double>();
    return print_summary();
}
