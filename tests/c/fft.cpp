// tlet_fft, through C++. It has no _f32 form, so the generated pointer test does not call it.

#include <vector>

#include "check.h"
#include "tenslet.hpp"

template <class T> static void test_fft() {
    std::vector<T> a{{1, 0}, {0, 1}, {-1, 0}, {0, -1}}, out(4);
    const tenslet::view<T> tone(a, {4, 1});
    CHECK(tenslet::fft(tone, out) && out == std::vector<T>({0, 4, 0, 0}));
    CHECK(tenslet::fft(tenslet::view<T>(a, {3, 1}), out).status() == TLET_ERR_NOT_POWER_OF_TWO);
    CHECK(tenslet::fft(tenslet::view<T>(a, {4}), out).status() == TLET_ERR_ORDER_MISMATCH);
    CHECK(tenslet::fft(tone, a).status() == TLET_ERR_OVERLAP);
    CHECK(tenslet::fft(tone, {nullptr, 4}).status() == TLET_ERR_NULL);
    CHECK(tenslet::fft(tone, {out.data(), 3}).status() == TLET_ERR_TOO_SHORT);
}

int main() {
    test_fft<std::complex<float>>();
    test_fft<std::complex<double>>();
    return print_summary();
}
