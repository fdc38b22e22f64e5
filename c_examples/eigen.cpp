// Passes Eigen matrices to Tenslet with no copy and no heap: an SVD, and a fit to a block.

#include <Eigen/Core>
#include <cstdio>

#include "tenslet.hpp"

template <int Rows, int Cols> using RowMajor = Eigen::Matrix<double, Rows, Cols, Eigen::RowMajor>;

int main() {
    // Inputs may have any strides. Outputs are row-major.
    Eigen::Matrix<double, 12, 4> readings = Eigen::Matrix<double, 12, 4>::Random();
    RowMajor<12, 4> u;
    RowMajor<4, 4> vh;
    Eigen::Vector4d s;
    std::array<double, tenslet::lstsq_work(12, 4, 1)> work;

    auto result = tenslet::svd(readings, u, s, vh, work);
    if (!result) return std::puts(result.message().data()), 1;
    double error = (u * s.asDiagonal() * vh - readings).norm();
    std::printf("rank %zu, largest singular value %.4f, error %.1e\n", result.rank, s[0], error);

    Eigen::Vector3d weights;
    auto inputs = readings.topLeftCorner<10, 3>();
    auto target = readings.col(3).head<10>();
    result = tenslet::lstsq(inputs, target, weights, work);
    if (!result) return std::puts(result.message().data()), 1;
    double gradient = (inputs.transpose() * (inputs * weights - target)).norm();
    std::printf("least squares on a block: gradient %.1e\n", gradient);
    return error < 1e-13 && gradient < 1e-13 ? 0 : 1;
}
