#include <cstdio>
#include <numeric>
#include <tenslet.hpp>

int main() {
    static constexpr tenslet::sizes<3> dims{16, 8, 6}, ranks{3, 2, 2};
    std::array<float, tenslet::volume(dims)> window;
    std::array<float, tenslet::volume(ranks)> core;
    std::array<float, tenslet::factors_len(dims, ranks)> factors;
    std::array<float, tenslet::l1_hooi_work(dims, ranks)> work;
    std::iota(window.begin(), window.end(), 0.0f);

    auto fit = tenslet::l1_hooi(tenslet::view(window, dims), ranks, core, factors, work);
    std::printf("C++: %s, error %g\n", fit.message().data(), fit.error);
    return !fit || fit.error > 1e-5f;
}
