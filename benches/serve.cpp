// Answers each request on standard input with the microseconds of one call of the C library that
// `make lib` builds. server.py defines the format. Only f64 and c64 are served.

#include <chrono>
#include <cstdlib>
#include <fstream>
#include <iostream>
#include <sstream>
#include <string>
#include <vector>

#include "tenslet.hpp"

using std::size_t;
using Sizes = std::vector<size_t>;

constexpr double sample_microseconds = 1e4;

struct Request {
    std::string routine, scalar_type, simd_limit, dims, strides, ranks;
    size_t sweep_count;
    std::string data_path, operand_path;
};

static std::istream &operator>>(std::istream &input, Request &request) {
    return input >> request.routine >> request.scalar_type >> request.simd_limit >> request.dims >> request.strides >>
           request.ranks >> request.sweep_count >> request.data_path >> request.operand_path;
}

[[noreturn]] static void exit_with_error(const std::string &message) {
    std::cerr << message << '\n';
    std::exit(1);
}

template <class Report> static void check(const Report &report) {
    if (!report) exit_with_error(report.message().data());
}

template <class Integer> static std::vector<Integer> parse_list(const std::string &text) {
    std::vector<Integer> values;
    std::istringstream items(text);
    for (std::string item; std::getline(items, item, ',');) values.push_back(static_cast<Integer>(std::stol(item)));
    return values;
}

template <class T> static std::vector<T> read_array(const std::string &path) {
    std::ifstream file(path, std::ios::binary | std::ios::ate);
    std::vector<T> entries(static_cast<size_t>(file.tellg()) / sizeof(T));
    file.seekg(0).read(reinterpret_cast<char *>(entries.data()), static_cast<std::streamsize>(entries.size() * sizeof(T)));
    return entries;
}

template <class Call> static double measure_microseconds(Call call) {
    const auto start = std::chrono::steady_clock::now();
    for (double call_count = 1;; call_count++) {
        check(call());
        const std::chrono::duration<double, std::micro> elapsed = std::chrono::steady_clock::now() - start;
        if (elapsed.count() >= sample_microseconds) return elapsed.count() / call_count;
    }
}

// Defines the variables that the C++ expressions of routines.toml use. A call reports a buffer that is too short.
template <class T> static double time_routine(const Request &request) {
    using namespace tenslet;
    const Sizes dims = parse_list<size_t>(request.dims), ranks = parse_list<size_t>(request.ranks);
    const auto strides = parse_list<std::ptrdiff_t>(request.strides);
    const auto data = read_array<T>(request.data_path), operand = read_array<T>(request.operand_path);
    const size_t len = data.size(), rows = dims[0], cols = dims[1], rank = ranks[0];

    const view<T> x(data, dims, strides);
    const auto view_operand = [&](size_t row_count) { return view<T>(operand, {row_count, operand.size() / row_count}); };
    options<T> fixed_sweeps;
    fixed_sweeps.max_iter = request.sweep_count;
    fixed_sweeps.tol = 0;

    std::vector<T> out(len), core(len), factors(2 * len + 1000), weights(rank), state(len + 10000), work(6 * len + (1 << 20));
    std::vector<double> reals(len);
    Sizes support(len), tt_ranks(dims.size() + 1);
    const cp<T> cp_model{weights, factors, support};
#include "dispatch.inc"
    exit_with_error("routines.toml has no routine " + request.routine);
}

int main() {
    for (Request request; std::cin >> request;) {
        const auto time = request.scalar_type == "f64" ? time_routine<double> : time_routine<std::complex<double>>;
        std::cout << time(request) << std::endl;
    }
}
