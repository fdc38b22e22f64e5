// The routines for 16-bit counts give the same bits as those for the converted values, through C++ and so through C.

#include <cmath>
#include <cstring>
#include <vector>

#include "check.h"
#include "tenslet.hpp"

constexpr std::size_t DIMS[] = {4, 3}, RANKS[] = {1, 1}, FRAME_LEN = 12, BUFFER_LEN = 4096;
constexpr std::int16_t SENTINEL = -1;

template <class T> static bool has_same_bits(const std::vector<T> &a, const std::vector<T> &b) {
    return std::memcmp(a.data(), b.data(), a.size() * sizeof(T)) == 0;
}

template <class T, class R> static void test_int16() {
    constexpr std::size_t COUNT_LEN = FRAME_LEN * sizeof(T) / sizeof(R);
    // The counts are column-major, as are their values.
    const std::ptrdiff_t strides[] = {1, 4};
    std::vector<std::int16_t> counts(COUNT_LEN);
    std::vector<T> values(FRAME_LEN), fit(FRAME_LEN), expected(FRAME_LEN), work(BUFFER_LEN), state(BUFFER_LEN), expected_state(BUFFER_LEN);
    std::vector<R> scores(FRAME_LEN), expected_scores(FRAME_LEN);
    const auto frame = tenslet::int16_view<T>(counts, DIMS, strides).with_calibration(0.25, -3).with_sentinel(SENTINEL);
    const tenslet::view<T> converted(values, DIMS, strides);
    const auto generate_frame = [&](std::size_t time, bool has_gap) {
        for (std::size_t i = 0; i < COUNT_LEN; i++) {
            counts[i] = has_gap && i == time % COUNT_LEN ? SENTINEL : std::int16_t(100 * i + (time + i) * 7 % 13);
            reinterpret_cast<R *>(values.data())[i] = counts[i] == SENTINEL ? R(NAN) : R(counts[i]) / 4 - 3;
        }
    };

    tenslet::TuckerTracker<T> tracker{DIMS, RANKS, state}, expected_tracker{DIMS, RANKS, expected_state};
    CHECK(tracker.start() && expected_tracker.start());
    for (std::size_t time = 0; time < 20; time++) {
        generate_frame(time, true);
        CHECK(tracker.update_int16(frame, fit, scores, work) && expected_tracker.update(converted, expected, expected_scores, work));
    }
    CHECK(has_same_bits(state, expected_state) && has_same_bits(fit, expected) && scores == expected_scores);

    const std::vector<T> ones(8, T(1));
    const tenslet::model<T> model{{1, 4, 3}, {1, 1, 1}, {ones.data(), 1}, ones};
    const tenslet::noise<T> noise{{0, 0}, 50, 0, 150, 1500};
    CHECK(model.clean_int16(noise, {}, frame, 0, fit, scores, work) && model.clean_with_scales(noise, {}, converted, 0, expected, expected_scores, work));
    CHECK(has_same_bits(fit, expected) && scores == expected_scores);
    CHECK(tenslet::repair_int16(frame, scores, fit) && tenslet::repair(converted, scores, expected) && has_same_bits(fit, expected));

    if constexpr (std::is_same_v<T, R>) {
        tenslet::SeriesFilter<T> filter{DIMS, state}, expected_filter{DIMS, expected_state};
        tlet_series_counts totals;
        CHECK(filter.start() && filter.update_int16(frame, fit, {}, {}, work, &totals) && totals.missing_count == 1);
        CHECK(expected_filter.start() && expected_filter.update(converted, expected, {}, {}, work) && has_same_bits(state, expected_state));
    }

    tenslet::JirafeStream<T> stream{DIMS, 1, state}, expected_stream{DIMS, 1, expected_state};
    CHECK(stream.start() && expected_stream.start() && stream.push_int16(frame, work).status() == TLET_ERR_NOT_FINITE);
    generate_frame(0, false);
    const auto report = stream.push_int16(frame.with_calibration(0, 0), work);
    CHECK(report.status() == TLET_ERR_SETTING && std::strncmp(report.message().data(), "scale:", 6) == 0);
    CHECK(stream.push_int16(frame, work) && expected_stream.push(converted, work) && has_same_bits(state, expected_state));
}

int main() {
    test_int16<float, float>();
    test_int16<double, double>();
    test_int16<std::complex<float>, float>();
    test_int16<std::complex<double>, double>();
    return print_summary();
}
