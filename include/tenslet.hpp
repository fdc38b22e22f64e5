// Tenslet for C++17: overloads over the C ABI, with no heap and no exceptions. MIT OR Apache-2.0.
//
// Each function is documented in tenslet.h. T is float, double or a std::complex of either.

#ifndef TENSLET_HPP
#define TENSLET_HPP

// Arduino.h and windows.h define these as function-like macros, which break the standard headers and
// train::round. They are restored at the end of this file.
#pragma push_macro("abs")
#pragma push_macro("max")
#pragma push_macro("min")
#pragma push_macro("round")
#undef abs
#undef max
#undef min
#undef round

#include <array>
#include <complex>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <iterator>
#include <type_traits>
#include <utility>

#include "tenslet.h"

namespace tenslet {
namespace detail {

template <class T> struct abi;

#define TLET_ABI_(T, R, C, suffix, real_suffix) \
    template <> struct abi<T> { \
        using real = R; \
        using scalar = C; \
        using view = tlet_view_##suffix; \
        using buf = tlet_buf_##suffix; \
        using tucker = tlet_tucker_##suffix; \
        using model = tlet_model_##suffix; \
        using train = tlet_train_##suffix; \
        using dictionary = tlet_dictionary_##suffix; \
        using code = tlet_code_##suffix; \
        using cp = tlet_cp_##suffix; \
        using tracker = tlet_tracker_##suffix; \
        using stream = tlet_jirafe_stream_##suffix; \
        using array = tlet_array_##suffix; \
        using outcome = tlet_outcome_##real_suffix; \
        using options = tlet_options_##real_suffix; \
        using noise = tlet_noise_##real_suffix; \
        using report = tlet_report_##real_suffix; \
        using filter = tlet_filter_##real_suffix; \
        using series = tlet_series_##real_suffix; \
        using series_event = tlet_series_event_##real_suffix; \
        using series_options = tlet_series_options_##real_suffix; \
        using int16_view = tlet_int16_view_##real_suffix; \
        static void set_defaults(options &o) { tlet_default_options_##real_suffix(&o, sizeof o); } \
    }
TLET_ABI_(float, float, float, f32, f32);
TLET_ABI_(double, double, double, f64, f64);
TLET_ABI_(std::complex<float>, float, tlet_c32, c32, f32);
TLET_ABI_(std::complex<double>, double, tlet_c64, c64, f64);
#undef TLET_ABI_

template <class C> using element_type = std::remove_pointer_t<decltype(std::data(std::declval<C &>()))>;

// Whether a container's entries are contiguous and row-major. Only an Eigen type can differ.
template <class C, class = void> constexpr bool is_row_major = true;
template <class C>
constexpr bool is_row_major<C, std::void_t<decltype(C::IsRowMajor)>> =
    int(C::InnerStrideAtCompileTime) == 1 && (C::IsRowMajor || C::IsVectorAtCompileTime);

template <class C> auto has_gaps(const C &c, int) -> decltype(c.outerStride() != 0) {
    return c.outerSize() > 1 && c.outerStride() != c.innerSize();
}
template <class C> bool has_gaps(const C &, long) { return false; }

// The address of a temporary, which lives until the call returns.
template <class S> const S *get_address(const S &value) { return &value; }

}  // namespace detail

// Contiguous elements: a C array, std::array, std::vector, or a row-major Eigen matrix.
template <class T> struct span {
    T *data = nullptr;
    std::size_t size = 0;

    constexpr span() = default;
    constexpr span(T *first, std::size_t count) : data(first), size(count) {}

    // An Eigen block with gaps between its rows has size 0, so the call fails.
    template <class C, class = std::enable_if_t<std::is_convertible_v<detail::element_type<C> (*)[], T (*)[]>>>
    span(C &&container)
        : data(std::data(container)),
          size(detail::has_gaps(container, 0) ? 0 : static_cast<std::size_t>(std::size(container))) {
        static_assert(detail::is_row_major<std::remove_reference_t<C>>,
                      "outputs are dense and row-major: declare the matrix with Eigen::RowMajor");
    }
};

// Sizes, ranks or modes, from a braced list or a container.
class shape {
public:
    shape(std::initializer_list<std::size_t> sizes) : shape(span<const std::size_t>(sizes)) {}
    template <class C, class = decltype(span<const std::size_t>(std::declval<const C &>()))>
    shape(const C &sizes) {
        span<const std::size_t> values(sizes);
        order_ = values.size;
        for (std::size_t i = 0; i < order_ && i < TLET_MAX_ORDER; i++) sizes_[i] = values.data[i];
    }

    const std::size_t *data() const { return sizes_; }
    std::size_t size() const { return order_; }

private:
    std::size_t sizes_[TLET_MAX_ORDER] = {};
    std::size_t order_;
};

// A tensor to read. It does not copy the entries.
template <class T> class view {
public:
    using Scalar = T;

    // Row-major, or with the given strides; `entries` starts at the lowest address.
    view(span<const T> entries, shape dims, span<const std::ptrdiff_t> strides = {})
        : entries_(entries), dims_(dims), stride_count_(strides.size) {
        for (std::size_t i = 0; i < strides.size && i < TLET_MAX_ORDER; i++) strides_[i] = strides.data[i];
    }

    // An Eigen matrix, map or block.
    template <class M, class = decltype(std::declval<const M &>().rowStride())>
    view(const M &matrix)
        : entries_(matrix.data(), 1),
          dims_{static_cast<std::size_t>(matrix.rows()), static_cast<std::size_t>(matrix.cols())},
          strides_{matrix.rowStride(), matrix.colStride()},
          stride_count_(2) {
        for (int mode = 0; mode < 2 && matrix.size() > 0; mode++) {
            std::ptrdiff_t offset = strides_[mode] * static_cast<std::ptrdiff_t>(dims_.data()[mode] - 1);
            entries_.data += offset < 0 ? offset : 0;
            entries_.size += static_cast<std::size_t>(offset < 0 ? -offset : offset);
        }
    }

    std::size_t order() const { return dims_.size(); }

    // If the number of strides differs from the order, the order is 0, so the call fails.
    typename detail::abi<T>::view abi() const {
        return {reinterpret_cast<const typename detail::abi<T>::scalar *>(entries_.data), entries_.size,
                stride_count_ == 0 || stride_count_ == order() ? order() : 0, dims_.data(), stride_count_ ? strides_ : nullptr};
    }

private:
    span<const T> entries_;
    shape dims_;
    std::ptrdiff_t strides_[TLET_MAX_ORDER] = {};
    std::size_t stride_count_;
};

template <class C> view(C &, shape) -> view<std::remove_const_t<detail::element_type<C>>>;
template <class C>
view(C &, shape, span<const std::ptrdiff_t>) -> view<std::remove_const_t<detail::element_type<C>>>;

// A tensor of 16-bit counts to read as T, with the values count * scale + offset. For a complex T, an entry is two
// counts: I, then Q. It does not copy the counts.
template <class T> class int16_view {
public:
    using real = typename detail::abi<T>::real;

    // Row-major, or with the given strides, in entries; `counts` starts at the lowest address.
    int16_view(span<const std::int16_t> counts, shape dims, span<const std::ptrdiff_t> strides = {})
        : counts_(counts), layout_(span<const T>(), dims, strides) {}

    int16_view with_calibration(real scale, real offset) const {
        int16_view copy = *this;
        copy.scale_ = scale, copy.offset_ = offset;
        return copy;
    }

    // An entry with a count equal to `sentinel` is missing.
    int16_view with_sentinel(std::int16_t sentinel) const {
        int16_view copy = *this;
        copy.has_sentinel_ = true, copy.sentinel_ = sentinel;
        return copy;
    }

    typename detail::abi<T>::int16_view abi() const {
        const auto layout = layout_.abi();
        return {counts_.data, counts_.size, layout.order, layout.dims, layout.strides, scale_, offset_, has_sentinel_, sentinel_};
    }

private:
    span<const std::int16_t> counts_;
    view<T> layout_;
    real scale_ = 1, offset_ = 0;
    bool has_sentinel_ = false;
    std::int16_t sentinel_ = 0;
};

// The options of an iterative fit, initialized to the defaults.
template <class T> struct options : detail::abi<T>::options {
    options() { detail::abi<T>::set_defaults(*this); }
};

template <class T> using noise = typename detail::abi<T>::noise;

// The optional outputs of a robust fit. An empty one is not computed.
template <class T> struct findings {
    span<typename detail::abi<T>::real> scores{}, weights{}, health{};
    tenslet::noise<T> *noise = nullptr;
};

// The report of a call. It converts to false if the status is an error.
template <class T> struct [[nodiscard]] result : detail::abi<T>::report {
    result() : detail::abi<T>::report{} { this->size = sizeof(typename detail::abi<T>::report); }

    std::int32_t status() const { return this->fault.status; }
    explicit operator bool() const { return status() >= 0; }

    // The null-terminated message of the status.
    std::array<char, 128> message() const {
        std::array<char, 128> text{};
        tlet_describe(this->fault, text.data(), text.size());
        return text;
    }
};

namespace detail {

template <class T> struct identity { using type = T; };
template <class T> using output = typename identity<span<T>>::type;
template <class T> using input = typename identity<view<T>>::type;
template <class T> using real = typename abi<T>::real;

template <class T> typename abi<T>::buf make_buf(span<T> s) {
    return {reinterpret_cast<typename abi<T>::scalar *>(s.data), s.size};
}

template <class T> typename abi<T>::array make_array(span<const T> s) {
    return {reinterpret_cast<const typename abi<T>::scalar *>(s.data), s.size};
}

template <class T> typename abi<T>::tucker make_tucker(span<T> core, span<T> factors, const findings<T> &diagnostics) {
    return {make_buf(core), make_buf(factors), make_buf(diagnostics.scores), make_buf(diagnostics.weights), make_buf(diagnostics.health), diagnostics.noise};
}

// The C functions assume that a list has one value for each mode, so its length is checked here.
template <class T> result<T> report_order_mismatch(const char *name, std::size_t given, std::size_t order) {
    result<T> report;
    report.fault = {TLET_ERR_ORDER_MISMATCH, 0, name, given, order};
    return report;
}

template <class T> result<T> report_too_short(const char *name, std::size_t given, std::size_t required) {
    result<T> report;
    report.fault = {TLET_ERR_TOO_SHORT, 0, name, given, required};
    return report;
}

}  // namespace detail

// Refers to one symbol only, so that the linker discards the other scalar types.
#define TLET_CALL_(name, ...) \
    tenslet::result<T> report; \
    if constexpr (std::is_same_v<T, float>) tlet_##name##_f32(__VA_ARGS__, &report); \
    else if constexpr (std::is_same_v<T, double>) tlet_##name##_f64(__VA_ARGS__, &report); \
    else if constexpr (std::is_same_v<T, std::complex<float>>) tlet_##name##_c32(__VA_ARGS__, &report); \
    else tlet_##name##_c64(__VA_ARGS__, &report); \
    return report
#define TLET_REAL_CALL_(name, ...) \
    static_assert(std::is_floating_point_v<T>, "sensor readings are float or double"); \
    tenslet::result<T> report; \
    if constexpr (std::is_same_v<T, float>) tlet_##name##_f32(__VA_ARGS__, &report); \
    else tlet_##name##_f64(__VA_ARGS__, &report); \
    return report
#define TLET_VIEW_(input) detail::get_address(view<T>(input).abi())
#define TLET_FIT_CALL_(name, count, diagnostics, ...) \
    if ((count) != view<T>(x).order()) return detail::report_order_mismatch<T>("ranks", count, view<T>(x).order()); \
    auto fit = detail::make_tucker<T>(core, factors, diagnostics); \
    TLET_CALL_(name, TLET_VIEW_(x), __VA_ARGS__, detail::make_buf(work))
// The first input is a view or an Eigen matrix, and sets the scalar type.
#define TLET_FUNCTION_ template <class Input, class T = typename Input::Scalar> result<T>

// Pass {} for `u` or `vh` to omit it.
TLET_FUNCTION_ svd(const Input &a, detail::output<T> u, detail::output<detail::real<T>> s, detail::output<T> vh, detail::output<T> work) {
    TLET_CALL_(svd, TLET_VIEW_(a), detail::make_buf(u), detail::make_buf(s), detail::make_buf(vh), detail::make_buf(work));
}

TLET_FUNCTION_ fft(const Input &a, detail::output<T> out) {
    static_assert(!std::is_floating_point_v<T>, "fft takes a std::complex matrix");
    result<T> report;
    if constexpr (std::is_same_v<T, std::complex<float>>) tlet_fft_c32(TLET_VIEW_(a), detail::make_buf(out), &report);
    else tlet_fft_c64(TLET_VIEW_(a), detail::make_buf(out), &report);
    return report;
}

TLET_FUNCTION_ polar(const Input &a, detail::output<T> q, detail::output<T> work) {
    TLET_CALL_(polar, TLET_VIEW_(a), detail::make_buf(q), detail::make_buf(work));
}

TLET_FUNCTION_ polar_proper(const Input &a, detail::output<T> q, detail::output<T> work) {
    TLET_CALL_(polar_proper, TLET_VIEW_(a), detail::make_buf(q), detail::make_buf(work));
}

TLET_FUNCTION_ lstsq(const Input &a, const detail::input<T> &b, detail::output<T> x, detail::output<T> work, detail::real<T> rcond = -1) {
    TLET_CALL_(lstsq, TLET_VIEW_(a), TLET_VIEW_(b), rcond, detail::make_buf(x), detail::make_buf(work));
}

TLET_FUNCTION_ pinv(const Input &a, detail::output<T> x, detail::output<T> work, detail::real<T> rcond = -1) {
    TLET_CALL_(pinv, TLET_VIEW_(a), rcond, detail::make_buf(x), detail::make_buf(work));
}

TLET_FUNCTION_ l1_pca(const Input &a, std::size_t rank, detail::output<T> q, detail::output<T> work, const options<T> &fit_options = {}) {
    TLET_CALL_(l1_pca, TLET_VIEW_(a), rank, detail::make_buf(q), &fit_options, detail::make_buf(work));
}

TLET_FUNCTION_ mode_product(const Input &x, std::size_t mode, const detail::input<T> &a, detail::output<T> out) {
    TLET_CALL_(mode_product, TLET_VIEW_(x), mode, TLET_VIEW_(a), detail::make_buf(out));
}

TLET_FUNCTION_ hosvd(const Input &x, const shape &ranks, detail::output<T> core, detail::output<T> factors, detail::output<T> work) {
    TLET_FIT_CALL_(hosvd, ranks.size(), {}, ranks.data(), &fit);
}

TLET_FUNCTION_ hosvd_to_tolerance(const Input &x, detail::real<T> tol, span<std::size_t> ranks, detail::output<T> core, detail::output<T> factors, detail::output<T> work) {
    TLET_FIT_CALL_(hosvd_to_tolerance, ranks.size, {}, tol, ranks.data, &fit);
}

#define TLET_ITERATIVE_FIT_(name) \
    TLET_FUNCTION_ name(const Input &x, const shape &ranks, detail::output<T> core, detail::output<T> factors, \
                        detail::output<T> work, const options<T> &fit_options = {}) { \
        TLET_FIT_CALL_(name, ranks.size(), {}, ranks.data(), &fit, &fit_options); \
    }
TLET_ITERATIVE_FIT_(hooi)
TLET_ITERATIVE_FIT_(l1_hosvd)
TLET_ITERATIVE_FIT_(l1_hooi)

TLET_FUNCTION_ hooi_with_fixed_factors(const Input &x, const shape &ranks, const shape &fixed_modes, detail::output<T> core,
                                       detail::output<T> factors, detail::output<T> work, const options<T> &fit_options = {}) {
    if (fixed_modes.size() > TLET_MAX_ORDER) return detail::report_order_mismatch<T>("fixed_modes", fixed_modes.size(), ranks.size());
    const tlet_array_usize modes{fixed_modes.data(), fixed_modes.size()};
    TLET_FIT_CALL_(hooi_with_fixed_factors, ranks.size(), {}, ranks.data(), modes, &fit, &fit_options);
}

TLET_FUNCTION_ robust_tucker(const Input &x, const shape &ranks, detail::output<T> core, detail::output<T> factors, detail::output<T> work,
                             const findings<T> &diagnostics = {}, const options<T> &fit_options = {}) {
    TLET_FIT_CALL_(robust_tucker, ranks.size(), diagnostics, ranks.data(), &fit, &fit_options);
}

// `scales` gets the relative noise scale of each slab of each mode.
TLET_FUNCTION_ robust_tucker_with_scales(const Input &x, const shape &ranks, detail::output<T> core, detail::output<T> factors,
                                         detail::output<detail::real<T>> scales, detail::output<T> work,
                                         const findings<T> &diagnostics = {}, const options<T> &fit_options = {}) {
    TLET_FIT_CALL_(robust_tucker_with_scales, ranks.size(), diagnostics, ranks.data(), &fit, detail::make_buf(scales), &fit_options);
}

// `repaired` holds the fit, and gets back each accepted reading of `x`.
TLET_FUNCTION_ repair(const Input &x, detail::output<const detail::real<T>> scores, detail::output<T> repaired,
                      const options<T> &fit_options = {}) {
    TLET_CALL_(repair, TLET_VIEW_(x), detail::make_array(scores), detail::make_buf(repaired), &fit_options);
}

template <class T> result<T> repair_int16(const int16_view<T> &x, detail::output<const detail::real<T>> scores, detail::output<T> repaired) {
    TLET_CALL_(repair_int16, detail::get_address(x.abi()), detail::make_array(scores), detail::make_buf(repaired));
}

TLET_FUNCTION_ reweighted_l1_hooi(const Input &x, const shape &ranks, detail::output<T> core, detail::output<T> factors, detail::output<T> work,
                                  detail::output<detail::real<T>> weights = {}, detail::output<const detail::real<T>> alpha = {},
                                  const options<T> &fit_options = {}) {
    if (alpha.data && alpha.size != ranks.size()) return detail::report_order_mismatch<T>("alpha", alpha.size, ranks.size());
    const findings<T> diagnostics{{}, weights};
    TLET_FIT_CALL_(reweighted_l1_hooi, ranks.size(), diagnostics, ranks.data(), alpha.data, &fit, &fit_options);
}

// A fitted Tucker model, which borrows its core and factors.
template <class T> struct model {
    shape dims, ranks;
    span<const T> core, factors;

#define TLET_MODEL_CALL_(name, ...) \
    if (ranks.size() != dims.size()) return detail::report_order_mismatch<T>("ranks", ranks.size(), dims.size()); \
    TLET_CALL_(name, detail::get_address(abi()), __VA_ARGS__, detail::make_buf(work))

    result<T> reconstruct(span<T> out, span<T> work) const {
        TLET_MODEL_CALL_(reconstruct, detail::make_buf(out));
    }
    result<T> reconstruct_slab(std::size_t mode, std::size_t index, span<T> out, span<T> work) const {
        TLET_MODEL_CALL_(reconstruct_slab, mode, index, detail::make_buf(out));
    }
    result<T> project(const view<T> &x, span<T> out, span<T> work) const {
        TLET_MODEL_CALL_(project, TLET_VIEW_(x), detail::make_buf(out));
    }
    result<T> project_slabs(const view<T> &x, std::size_t mode, span<T> out, span<T> work) const {
        TLET_MODEL_CALL_(project_slabs, TLET_VIEW_(x), mode, detail::make_buf(out));
    }
    result<T> clean(const noise<T> &noise_model, const view<T> &frame, std::size_t mode, span<T> cleaned, span<detail::real<T>> scores,
                    span<T> work) const {
        TLET_MODEL_CALL_(clean, &noise_model, TLET_VIEW_(frame), mode, detail::make_buf(cleaned), detail::make_buf(scores));
    }
    result<T> clean_with_scales(const noise<T> &noise_model, span<const detail::real<T>> scales, const view<T> &frame, std::size_t mode,
                                span<T> cleaned, span<detail::real<T>> scores, span<T> work) const {
        TLET_MODEL_CALL_(clean_with_scales, &noise_model, detail::make_array(scales), TLET_VIEW_(frame), mode, detail::make_buf(cleaned),
                         detail::make_buf(scores));
    }
    result<T> clean_int16(const noise<T> &noise_model, span<const detail::real<T>> scales, const int16_view<T> &frame, std::size_t mode,
                          span<T> cleaned, span<detail::real<T>> scores, span<T> work) const {
        TLET_MODEL_CALL_(clean_int16, &noise_model, detail::make_array(scales), detail::get_address(frame.abi()), mode,
                         detail::make_buf(cleaned), detail::make_buf(scores));
    }

    typename detail::abi<T>::model abi() const {
        return {dims.size(), dims.data(), ranks.data(), detail::make_array(core), detail::make_array(factors)};
    }
};

// `ranks` has at least order + 1 elements.
#define TLET_TT_SVD_FUNCTION_(name) \
    TLET_FUNCTION_ name(const Input &x, std::size_t max_rank, detail::real<T> tol, span<std::size_t> ranks, \
                        detail::output<T> cores, detail::output<T> work) { \
        if (ranks.size <= view<T>(x).order()) return detail::report_too_short<T>("ranks", ranks.size, view<T>(x).order() + 1); \
        TLET_CALL_(name, TLET_VIEW_(x), max_rank, tol, ranks.data, detail::make_buf(cores), detail::make_buf(work)); \
    }
TLET_TT_SVD_FUNCTION_(tt_svd)
TLET_TT_SVD_FUNCTION_(tt_svd_small)
TLET_TT_SVD_FUNCTION_(tt_hsvd)

// `max_rank` has order + 1 values.
#define TLET_TT_SVD_WITH_RANKS_FUNCTION_(name) \
    TLET_FUNCTION_ name(const Input &x, span<const std::size_t> max_rank, detail::real<T> tol, span<std::size_t> ranks, \
                        detail::output<T> cores, detail::output<T> work) { \
        const std::size_t bond_count = view<T>(x).order() + 1; \
        if (max_rank.size != bond_count) return detail::report_order_mismatch<T>("max_rank", max_rank.size, bond_count); \
        if (ranks.size < bond_count) return detail::report_too_short<T>("ranks", ranks.size, bond_count); \
        TLET_CALL_(name, TLET_VIEW_(x), max_rank.data, tol, ranks.data, detail::make_buf(cores), detail::make_buf(work)); \
    }
TLET_TT_SVD_WITH_RANKS_FUNCTION_(tt_svd_with_ranks)
TLET_TT_SVD_WITH_RANKS_FUNCTION_(tt_hsvd_with_ranks)

// A tensor train, which borrows its ranks and cores.
template <class T> struct train {
    shape dims;
    span<const std::size_t> ranks;
    span<const T> cores;

#define TLET_TRAIN_CALL_(name, ...) \
    if (ranks.size <= dims.size()) return detail::report_too_short<T>("ranks", ranks.size, dims.size() + 1); \
    const typename detail::abi<T>::train self{dims.size(), dims.data(), ranks.data, detail::make_array(cores)}; \
    TLET_CALL_(name, &self, __VA_ARGS__, detail::make_buf(work))

    result<T> reconstruct(span<T> out, span<T> work) const { TLET_TRAIN_CALL_(tt_reconstruct, detail::make_buf(out)); }
    result<T> norm(detail::real<T> &out, span<T> work) const { TLET_TRAIN_CALL_(tt_norm, &out); }
    result<T> entry(const shape &index, T &out, span<T> work) const {
        if (index.size() != dims.size()) return detail::report_order_mismatch<T>("index", index.size(), dims.size());
        TLET_TRAIN_CALL_(tt_entry, index.data(), detail::make_buf(span<T>(&out, 1)).data);
    }
    // If `round` is a macro, as on Arduino, call this as `(train.round)(...)`.
    result<T> round(std::size_t max_rank, detail::real<T> tol, span<std::size_t> new_ranks, span<T> out, span<T> work) const {
        if (new_ranks.size <= dims.size()) return detail::report_too_short<T>("ranks", new_ranks.size, dims.size() + 1);
        TLET_TRAIN_CALL_(tt_round, max_rank, tol, new_ranks.data, detail::make_buf(out));
    }
};

// A number of harmonic atoms, which need no storage.
struct harmonics {
    std::size_t atoms;
};

// Harmonics, or a view or an Eigen matrix whose columns are atoms.
template <class T> class dictionary {
public:
    dictionary(harmonics count) : stored_({}, {0}), harmonics_(count.atoms), is_stored_(false) {}
    template <class M, class = typename M::Scalar> dictionary(const M &atoms) : stored_(atoms) {}

    typename detail::abi<T>::view stored() const { return stored_.abi(); }
    typename detail::abi<T>::dictionary abi(const typename detail::abi<T>::view &atoms) const {
        return {is_stored_ ? &atoms : nullptr, harmonics_};
    }

private:
    view<T> stored_;
    std::size_t harmonics_ = 0;
    bool is_stored_ = true;
};
#define TLET_DICTIONARY_(atoms) detail::get_address(atoms.abi(atoms.stored()))
template <class T> using atoms_of = typename detail::identity<dictionary<T>>::type;

template <class T> using outcome = typename detail::abi<T>::outcome;

// The outputs of a pursuit.
template <class T> struct code {
    span<std::size_t> support;
    span<T> coefficients;
    span<outcome<T>> outcomes{};
};

#define TLET_PURSUIT_FUNCTION_(name) \
    TLET_FUNCTION_ name(const atoms_of<T> &atoms, const Input &signals, std::size_t n_atoms, detail::real<T> tol, \
                        const typename detail::identity<code<T>>::type &out, detail::output<T> work) { \
        const typename detail::abi<T>::code buffers{ \
            {out.support.data, out.support.size}, detail::make_buf(out.coefficients), {out.outcomes.data, out.outcomes.size}}; \
        TLET_CALL_(name, TLET_DICTIONARY_(atoms), TLET_VIEW_(signals), n_atoms, tol, &buffers, detail::make_buf(work)); \
    }
TLET_PURSUIT_FUNCTION_(omp)
TLET_PURSUIT_FUNCTION_(somp)

// The outputs of a CP fit.
template <class T> struct cp {
    span<T> weights, factors;
    span<std::size_t> support{};
    span<detail::real<T>> frequencies{};

    typename detail::abi<T>::cp abi() const {
        return {detail::make_buf(weights), detail::make_buf(factors), {support.data, support.size}, detail::make_buf(frequencies)};
    }
    // The rank is the size of `weights`.
    result<T> reconstruct(const shape &dims, span<T> out, span<T> work) const {
        TLET_CALL_(cp_reconstruct, dims.size(), dims.data(), detail::make_array<T>({weights.data, weights.size}),
                   detail::make_array<T>({factors.data, factors.size}), detail::make_buf(out), detail::make_buf(work));
    }
};
#define TLET_CP_CALL_(name, ...) TLET_CALL_(name, __VA_ARGS__, detail::get_address(fit.abi()), &fit_options, detail::make_buf(work))

TLET_FUNCTION_ cp_als(const Input &x, std::size_t rank, const cp<T> &fit, detail::output<T> work, const options<T> &fit_options = {}) {
    TLET_CP_CALL_(cp_als, TLET_VIEW_(x), rank);
}

TLET_FUNCTION_ cp_als_masked(const Input &x, std::size_t rank, const cp<T> &fit, detail::output<T> work, std::uint32_t flags = 0,
                             const options<T> &fit_options = {}) {
    TLET_CP_CALL_(cp_als_masked, TLET_VIEW_(x), rank, flags);
}

TLET_FUNCTION_ d_jirafe(const Input &x, const atoms_of<T> &atoms, std::size_t rank, std::size_t mode, const cp<T> &fit,
                        detail::output<T> work, std::uint32_t flags = 0, const options<T> &fit_options = {}) {
    TLET_CP_CALL_(d_jirafe, TLET_VIEW_(x), TLET_DICTIONARY_(atoms), rank, mode, flags);
}

// Pass {} for `snr` to omit it.
TLET_FUNCTION_ d_jirafe_detect(const Input &x, const atoms_of<T> &atoms, std::size_t rank, std::size_t mode, detail::real<T> false_alarm_rate,
                               const cp<T> &fit, detail::output<detail::real<T>> snr, detail::output<T> work,
                               std::uint32_t flags = TLET_CHOOSE_RANK, const options<T> &fit_options = {}) {
    TLET_CALL_(d_jirafe_detect, TLET_VIEW_(x), TLET_DICTIONARY_(atoms), rank, mode, flags, false_alarm_rate, detail::get_address(fit.abi()),
               detail::make_buf(snr), &fit_options, detail::make_buf(work));
}

TLET_FUNCTION_ d_jirafe_tri_als(const Input &x, const atoms_of<T> &atoms, std::size_t rank, std::size_t mode, const cp<T> &fit,
                                detail::output<T> work, const std::uint32_t *seed = nullptr, const options<T> &fit_options = {}) {
    TLET_CP_CALL_(d_jirafe_tri_als, TLET_VIEW_(x), TLET_DICTIONARY_(atoms), rank, mode, seed);
}

template <class T> using series_event = typename detail::abi<T>::series_event;

// The options of the cleaning of a log, initialized to the defaults.
template <class T> struct series_options : detail::abi<T>::series_options {
    series_options() : detail::abi<T>::series_options{} { this->size = sizeof(typename detail::abi<T>::series_options); }
};

// The outputs of the cleaning of a log. Only `repaired` is required.
template <class T> struct series {
    span<T> repaired, scores{}, deviations{};
    span<std::uint8_t> outliers{};
    span<series_event<T>> events{};
    tlet_series_counts *counts = nullptr;
    span<T> model{};

    typename detail::abi<T>::series abi() const {
        return {detail::make_buf(repaired), detail::make_buf(scores), detail::make_buf(deviations), {outliers.data, outliers.size},
                {events.data, events.size}, counts, detail::make_buf(model)};
    }
};

TLET_FUNCTION_ clean_series(const Input &x, std::size_t time_axis, const typename detail::identity<series<T>>::type &fit,
                            detail::output<T> work, const series_options<T> &fit_options = {}) {
    TLET_REAL_CALL_(clean_series, TLET_VIEW_(x), time_axis, detail::get_address(fit.abi()), &fit_options, detail::make_buf(work));
}

// The frozen model of a log, which borrows the `model` that clean_series wrote.
template <class T> struct SeriesModel {
    span<const T> parameters;

    result<T> clean(const view<T> &x, std::size_t time_axis, const series<T> &fit, span<T> work, const series_options<T> &fit_options = {}) const {
        TLET_REAL_CALL_(series_model_clean, detail::make_array(parameters), TLET_VIEW_(x), time_axis, detail::get_address(fit.abi()),
                        &fit_options, detail::make_buf(work));
    }
    result<T> monitor(const view<T> &x, std::size_t time_axis, span<T> statistics, T &threshold, span<T> work,
                      const series_options<T> &fit_options = {}) const {
        TLET_REAL_CALL_(series_model_monitor, detail::make_array(parameters), TLET_VIEW_(x), time_axis, detail::make_buf(statistics),
                        &threshold, &fit_options, detail::make_buf(work));
    }
};

// The streams borrow their state. Call `start` once; any later struct with the same state resumes the stream.
template <class T> struct TuckerTracker {
    shape dims, ranks;
    span<T> state;

#define TLET_TRACKER_CALL_(name, ...) \
    if (ranks.size() != dims.size()) return detail::report_order_mismatch<T>("ranks", ranks.size(), dims.size()); \
    const typename detail::abi<T>::tracker self{dims.size(), dims.data(), ranks.data(), detail::make_buf(state)}; \
    TLET_CALL_(tracker_##name, &self, __VA_ARGS__)

    result<T> start(std::size_t memory = TLET_DEFAULT_MEMORY) { TLET_TRACKER_CALL_(start, memory); }
    result<T> start_from(const model<T> &fit, std::size_t mode, span<T> work, std::size_t memory = TLET_DEFAULT_MEMORY) {
        if (fit.ranks.size() != fit.dims.size()) return detail::report_order_mismatch<T>("ranks", fit.ranks.size(), fit.dims.size());
        TLET_TRACKER_CALL_(start_from, detail::get_address(fit.abi()), mode, memory, detail::make_buf(work));
    }
    result<T> update(const view<T> &frame, span<T> cleaned, span<detail::real<T>> scores, span<T> work, std::int32_t *verdict = nullptr) {
        TLET_TRACKER_CALL_(update, TLET_VIEW_(frame), detail::make_buf(cleaned), detail::make_buf(scores), verdict, detail::make_buf(work));
    }
    result<T> update_int16(const int16_view<T> &frame, span<T> cleaned, span<detail::real<T>> scores, span<T> work,
                           std::int32_t *verdict = nullptr) {
        TLET_TRACKER_CALL_(update_int16, detail::get_address(frame.abi()), detail::make_buf(cleaned), detail::make_buf(scores), verdict,
                           detail::make_buf(work));
    }
    result<T> checkpoint(span<T> backup) { TLET_TRACKER_CALL_(checkpoint, detail::make_buf(backup)); }
    result<T> factors(span<T> out) const { TLET_TRACKER_CALL_(factors, detail::make_buf(out)); }
};

template <class T> struct JirafeStream {
    shape dims;
    std::size_t rank;
    span<T> state;

    tenslet::result<T> start(std::size_t memory = 0) { TLET_CALL_(jirafe_start, detail::get_address(abi()), memory); }
    tenslet::result<T> push(const view<T> &blocks, span<T> work) {
        TLET_CALL_(jirafe_push, detail::get_address(abi()), TLET_VIEW_(blocks), detail::make_buf(work));
    }
    tenslet::result<T> push_int16(const int16_view<T> &blocks, span<T> work) {
        TLET_CALL_(jirafe_push_int16, detail::get_address(abi()), detail::get_address(blocks.abi()), detail::make_buf(work));
    }
    tenslet::result<T> merge(span<const T> other, span<T> work) {
        TLET_CALL_(jirafe_merge, detail::get_address(abi()), detail::make_array(other), detail::make_buf(work));
    }
    tenslet::result<T> checkpoint(span<T> backup) { TLET_CALL_(jirafe_checkpoint, detail::get_address(abi()), detail::make_buf(backup)); }
    tenslet::result<T> result(const dictionary<T> &atoms, std::size_t mode, const cp<T> &fit, span<T> work, std::uint32_t flags = 0,
                              const options<T> &fit_options = {}) const {
        TLET_CP_CALL_(jirafe_result, detail::get_address(abi()), TLET_DICTIONARY_(atoms), mode, flags);
    }
    tenslet::result<T> detect(const dictionary<T> &atoms, std::size_t mode, detail::real<T> false_alarm_rate, const cp<T> &fit,
                              span<detail::real<T>> snr, span<T> work, std::uint32_t flags = TLET_CHOOSE_RANK,
                              const options<T> &fit_options = {}) const {
        TLET_CALL_(jirafe_detect, detail::get_address(abi()), TLET_DICTIONARY_(atoms), mode, flags, false_alarm_rate,
                   detail::get_address(fit.abi()), detail::make_buf(snr), &fit_options, detail::make_buf(work));
    }

    typename detail::abi<T>::stream abi() const { return {dims.size(), dims.data(), rank, detail::make_buf(state)}; }
};

template <class T> struct SeriesFilter {
    shape dims;
    span<T> state;

    result<T> start(std::size_t memory = TLET_DEFAULT_FILTER_MEMORY) { TLET_REAL_CALL_(filter_start, detail::get_address(abi()), memory); }
    result<T> start_from(const SeriesModel<T> &model, span<T> work, std::size_t memory = TLET_DEFAULT_FILTER_MEMORY) {
        TLET_REAL_CALL_(filter_start_from, detail::get_address(abi()), detail::make_array(model.parameters), memory, detail::make_buf(work));
    }
    // Pass {} for `scores` or `deviations` to omit it.
    result<T> update(const view<T> &frame, span<T> repaired, span<T> scores, span<T> deviations, span<T> work,
                     tlet_series_counts *counts = nullptr) {
        TLET_REAL_CALL_(filter_update, detail::get_address(abi()), TLET_VIEW_(frame), detail::make_buf(repaired), detail::make_buf(scores),
                        detail::make_buf(deviations), counts, detail::make_buf(work));
    }
    result<T> update_int16(const int16_view<T> &frame, span<T> repaired, span<T> scores, span<T> deviations, span<T> work,
                           tlet_series_counts *counts = nullptr) {
        TLET_REAL_CALL_(filter_update_int16, detail::get_address(abi()), detail::get_address(frame.abi()), detail::make_buf(repaired),
                        detail::make_buf(scores), detail::make_buf(deviations), counts, detail::make_buf(work));
    }
    result<T> checkpoint(span<T> backup) { TLET_REAL_CALL_(filter_checkpoint, detail::get_address(abi()), detail::make_buf(backup)); }

    typename detail::abi<T>::filter abi() const { return {dims.size(), dims.data(), detail::make_buf(state)}; }
};

// Lengths at compile time, for std::array. Workspaces are the upper bounds of tenslet_sizes.h, whose other
// macros work in C++ too; the tlet_*_work queries are exact, at any order.

template <std::size_t N> using sizes = std::array<std::size_t, N>;

constexpr std::size_t svd_work(std::size_t rows, std::size_t cols) { return TLET_SVD_WORK(rows, cols); }
constexpr std::size_t polar_work(std::size_t rows, std::size_t cols) { return TLET_POLAR_WORK(rows, cols); }
constexpr std::size_t pinv_work(std::size_t rows, std::size_t cols) { return TLET_PINV_WORK(rows, cols); }
constexpr std::size_t lstsq_work(std::size_t rows, std::size_t cols, std::size_t signals) {
    return TLET_LSTSQ_WORK(rows, cols, signals);
}
constexpr std::size_t l1_pca_work(std::size_t rows, std::size_t cols, std::size_t rank) {
    return TLET_L1_PCA_WORK(rows, cols, rank);
}

// The number of entries of a tensor or a core.
template <std::size_t N> constexpr std::size_t volume(const sizes<N> &dims) {
    std::size_t entries = 1;
    for (std::size_t size : dims) entries *= size;
    return entries;
}

template <std::size_t N> constexpr std::size_t factors_len(const sizes<N> &dims, const sizes<N> &ranks) {
    std::size_t entries = 0;
    for (std::size_t mode = 0; mode < N; mode++) entries += dims[mode] * ranks[mode];
    return entries;
}

#define TLET_TUCKER_WORK_(name, bound) \
    template <std::size_t N> constexpr std::size_t name(const sizes<N> &dims, const sizes<N> &ranks) { \
        static_assert(N <= 4, "above order 4, call the tlet_*_work query at run time"); \
        std::size_t i[] = {1, 1, 1, 1}, k[] = {1, 1, 1, 1}; \
        for (std::size_t mode = 0; mode < N; mode++) i[mode] = dims[mode], k[mode] = ranks[mode]; \
        const std::size_t a = i[0], b = i[1], c = i[2], d = i[3], p = k[0], q = k[1], r = k[2], s = k[3]; \
        if (N == 2) return bound##2_WORK(a, b, p, q); \
        return N == 3 ? bound##3_WORK(a, b, c, p, q, r) : bound##4_WORK(a, b, c, d, p, q, r, s); \
    }
TLET_TUCKER_WORK_(hosvd_work, TLET_HOSVD)
TLET_TUCKER_WORK_(hooi_work, TLET_HOOI)
TLET_TUCKER_WORK_(l1_hooi_work, TLET_L1_HOOI)
TLET_TUCKER_WORK_(reweighted_l1_hooi_work, TLET_REWEIGHTED_L1_HOOI)
TLET_TUCKER_WORK_(robust_tucker_work, TLET_ROBUST_TUCKER)
TLET_TUCKER_WORK_(model_work, TLET_MODEL)

template <std::size_t N> constexpr std::size_t clean_work(const sizes<N> &dims, const sizes<N> &ranks, std::size_t mode) {
    return TLET_CLEAN_WITH_RANK_WORK(volume(dims) / dims[mode], volume(ranks), ranks[mode]);
}

#undef TLET_CALL_
#undef TLET_REAL_CALL_
#undef TLET_VIEW_
#undef TLET_FIT_CALL_
#undef TLET_FUNCTION_
#undef TLET_ITERATIVE_FIT_
#undef TLET_MODEL_CALL_
#undef TLET_TUCKER_WORK_
#undef TLET_TT_SVD_FUNCTION_
#undef TLET_TT_SVD_WITH_RANKS_FUNCTION_
#undef TLET_TRAIN_CALL_
#undef TLET_DICTIONARY_
#undef TLET_PURSUIT_FUNCTION_
#undef TLET_CP_CALL_
#undef TLET_TRACKER_CALL_

}  // namespace tenslet

#pragma pop_macro("abs")
#pragma pop_macro("max")
#pragma pop_macro("min")
#pragma pop_macro("round")

#endif  // TENSLET_HPP
