// Compares the SVD of the C library that `make lib` builds with Eigen's JacobiSVD and BDCSVD.

#include <Eigen/SVD>
#include <algorithm>
#include <chrono>
#include <cstdio>
#include <vector>

#include "tenslet.hpp"

// The timed loop cycles through input_count matrices, to defeat the branch predictor.
constexpr int input_count = 32, sample_count = 7;

template <class Call> static double measure_microseconds(Call call) {
    auto start = std::chrono::steady_clock::now();
    for (int i = 0; i < input_count; i++) call(i);
    return std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start).count() / input_count;
}

template <class T> static void compare_svds(const char *type, std::size_t rows, std::size_t cols) {
    using Matrix = Eigen::Matrix<T, Eigen::Dynamic, Eigen::Dynamic>;
    constexpr unsigned thin = Eigen::ComputeThinU | Eigen::ComputeThinV;
    std::vector<Matrix> a;
    for (int i = 0; i < input_count; i++) a.push_back(Matrix::Random(rows, cols));
    std::vector<T> u(rows * cols), s(cols), vh(cols * cols), work(tlet_svd_work(rows, cols));
    Eigen::JacobiSVD<Matrix> jacobi(rows, cols, thin);
    Eigen::BDCSVD<Matrix> bdc(rows, cols, thin);

    double tenslet_time = 1e30, jacobi_time = 1e30, bdc_time = 1e30;
    for (int sample = 0; sample < sample_count; sample++) {
        tenslet_time = std::min(tenslet_time, measure_microseconds([&](int i) {
            if (!tenslet::svd(a[i], u, s, vh, work)) std::abort();
        }));
        jacobi_time = std::min(jacobi_time, measure_microseconds([&](int i) { jacobi.compute(a[i]); }));
        bdc_time = std::min(bdc_time, measure_microseconds([&](int i) { bdc.compute(a[i]); }));
    }
    double peer_time = std::min(jacobi_time, bdc_time);
    std::printf("| svd %s %zu×%zu | %.1f | Eigen %s | %.1f | %.2f |\n", type, rows, cols, tenslet_time,
                peer_time == jacobi_time ? "JacobiSVD" : "BDCSVD", peer_time, peer_time / tenslet_time);
}

int main() {
    std::printf("\nC++, %s\n\n| Case | Tenslet, µs | Fastest peer | µs | Ratio |\n|---|---|---|---|---|\n", tlet_simd_name());
    for (auto [rows, cols] : {std::pair{8, 8}, {32, 32}, {150, 20}, {1000, 16}}) {
        compare_svds<double>("f64", rows, cols);
        compare_svds<float>("f32", rows, cols);
    }
}
