// Runs an SVD with vectors in Tenslet, Eigen and nalgebra on 16 matrices of each size, for estimate_cycles.py.

#include <Eigen/SVD>

#include "../board/board.h"
#include "tenslet.hpp"

extern "C" float nalgebra_3x3(const float *), nalgebra_4x4(const float *), nalgebra_6x6(const float *),
    nalgebra_8x8(const float *), nalgebra_12x12(const float *), nalgebra_16x16(const float *), nalgebra_32x8(const float *);

// Their names delimit the measured calls in the emulator's trace.
extern "C" [[gnu::noipa]] void begin_section() {}
extern "C" [[gnu::noipa]] void end_section() {}

template <class Call> static auto run_section(Call call) {
    begin_section();
    auto result = call();
    end_section();
    return result;
}

template <int Rows, int Cols> [[gnu::noipa]] static float run_eigen_svd(const Eigen::Matrix<float, Rows, Cols> &a) {
    // At a fixed size, Eigen 3.4 offers only the full U.
    Eigen::JacobiSVD<Eigen::Matrix<float, Rows, Cols>> svd;
    return svd.compute(a, Eigen::ComputeFullU | Eigen::ComputeFullV).singularValues()[0];
}

template <int Rows, int Cols> static bool compare_svds(float (*nalgebra)(const float *)) {
    static Eigen::Matrix<float, Rows, Cols> a;
    static float u[Rows * Cols], s[Cols], vh[Cols * Cols], work[TLET_SVD_WORK(Rows, Cols)];
    const tenslet::view<float> input(a);
    const tlet_view_f32 view = input.abi();
    uint32_t seed = 7;
    for (int trial = 0; trial < 16; trial++) {
        for (float &entry : a.reshaped()) entry = next_random(&seed);
        int32_t status = run_section(
            [&] { return tlet_svd_f32(&view, TLET_BUF(u), TLET_BUF(s), TLET_BUF(vh), TLET_BUF(work), nullptr); });
        float eigen_sigma = run_section([] { return run_eigen_svd(a); });
        float nalgebra_sigma = run_section([&] { return nalgebra(a.data()); });
        if (status != TLET_OK) return false;
        if (std::abs(eigen_sigma / s[0] - 1) > 1e-4f || std::abs(nalgebra_sigma / s[0] - 1) > 1e-4f) return false;
        printf("%d×%d\n", Rows, Cols);
    }
    return true;
}

int main() {
    return !(compare_svds<3, 3>(nalgebra_3x3) && compare_svds<4, 4>(nalgebra_4x4) && compare_svds<6, 6>(nalgebra_6x6) &&
             compare_svds<8, 8>(nalgebra_8x8) && compare_svds<12, 12>(nalgebra_12x12) &&
             compare_svds<16, 16>(nalgebra_16x16) && compare_svds<32, 8>(nalgebra_32x8));
}
