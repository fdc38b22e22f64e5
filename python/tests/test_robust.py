"""The accuracy of the robust fit, as docs/accuracy.md states it, and its Python interface."""

import itertools

import numpy as np
import pytest
import tensorly.datasets
import tensorly.decomposition
from generators import add_outliers, generate_counts, generate_sensor_fault, generate_tucker_tensor
from numpy.random import default_rng
from numpy.testing import assert_allclose, assert_array_equal
from oracles import (
    compute_auc,
    compute_hooi_approximation,
    compute_hosvd_factors,
    compute_relative_error,
    project_onto_factors,
)

import tenslet

SEEDS = range(5)
both_precisions = pytest.mark.parametrize("dtype", [np.float32, np.float64])


def load_real_tensor(name, request):
    """The tensor, with NaN where missing, and its ranks."""
    if name == "amino":
        return request.getfixturevalue("load_data")("amino_fluorescence"), (3, 3, 3)
    if name == "Birmingham":
        x = request.getfixturevalue("load_data")("birmingham_parking")
        return np.where(x == 0, np.nan, x), (5, 5, 3)
    if name == "COVID-19":
        return tensorly.datasets.load_covid19_serology().tensor, (4, 3, 3)
    if name == "IL-2":
        return tensorly.datasets.load_IL2data().tensor, (3, 2, 3, 3)
    if name == "kinetic":
        kinetic = tensorly.datasets.load_kinetic()
        x = np.where(kinetic.missing_values_position, np.nan, kinetic.tensor)
        return x[::4, :, :, ::6], (3, 3, 3, 3)
    return tensorly.datasets.load_indian_pines().tensor[10:34, 10:34, ::8], (8, 8, 3)


def corrupt_fibers(rng, x):
    """Replaces 5% of the last mode's fibers by noise of 5 standard deviations."""
    is_replaced = (rng.random((*x.shape[:-1], 1)) < 0.05) & np.isfinite(x)
    return np.where(is_replaced, rng.normal(np.nanmean(x), 5 * np.nanstd(x), x.shape), x), 1


def corrupt_units(rng, x):
    """Adds 5% outliers, and returns units over four decades for the slabs of the shortest mode."""
    mode = np.argmin(x.shape)
    units = rng.permutation(np.logspace(-2, 2, x.shape[mode]))
    return add_outliers(rng, x, 0.05)[0], units.reshape(-1, *[1] * (x.ndim - 1 - mode))


@pytest.mark.parametrize("name", ["amino", "Birmingham", "COVID-19", "IL-2", "kinetic", "Pines"])
def test_real_tensors_are_recovered(name, request):
    x, ranks = load_real_tensor(name, request)
    x, is_observed = x.astype(float), np.isfinite(x)
    hooi_error = (compute_hooi_approximation(x, ranks) - x)[is_observed]

    def compute_error_ratios(fit, units=1):
        """The mean absolute and RMS errors, over those of HOOI."""
        error = (fit.to_tensor() / units - x)[is_observed]
        return [np.linalg.norm(error, p) / np.linalg.norm(hooi_error, p) for p in (1, 2)]

    for dtype in (np.float32, np.float64):
        clean_ratios = compute_error_ratios(tenslet.robust_tucker(x.astype(dtype), ranks))
        medians = []
        for kind, fraction in itertools.product(("two-sided", "positive"), (0.05, 0.2, 0.4)):
            trials = []
            for seed in SEEDS:
                corrupted, is_outlier = add_outliers(default_rng(seed), x, fraction, kind)
                fit = tenslet.robust_tucker(corrupted.astype(dtype), ranks)
                auc = compute_auc(fit.scores[is_observed], is_outlier[is_observed])
                trials.append((*compute_error_ratios(fit), auc))
            medians.append(np.median(trials, axis=0))
        max_ratios, min_auc = np.max(medians, axis=0)[:2], np.min(medians, axis=0)[2]
        print(
            f"{name}, {dtype.__name__}: clean {np.round(clean_ratios, 3)}, "
            f"worst {np.round(max_ratios, 3)}, AUC {min_auc:.4f}"
        )
        assert clean_ratios[0] <= 1.05 and max_ratios[0] <= 1.15 and min_auc >= 0.99
        assert clean_ratios[1] <= 1.06 and max_ratios[1] <= 1.15

        for corrupt, max_ratio in (corrupt_fibers, 1.25), (corrupt_units, 1.2):
            trials = []
            for seed in SEEDS:
                corrupted, units = corrupt(default_rng(seed), x)
                fit = tenslet.robust_tucker((corrupted * units).astype(dtype), ranks)
                trials.append(compute_error_ratios(fit, units))
            print(f"  {corrupt.__name__}:  {np.round(ratios := np.median(trials, axis=0), 3)}")
            assert ratios[0] <= max_ratio


def compute_error_ratios_on_counts(ranks, kind, fraction, methods):
    """For each `method(corrupted, truth)`, its median error over that of HOOI on clean counts."""
    ratios = []
    for seed in SEEDS:
        rng = default_rng(seed)
        x = generate_counts(rng)
        corrupted = add_outliers(rng, x, fraction, kind)[0]
        errors = [compute_relative_error(method(corrupted, x), x) for method in methods]
        hooi_error = compute_relative_error(compute_hooi_approximation(x, ranks), x)
        ratios.append(np.divide(errors, hooi_error))
    return np.median(ratios, axis=0)


def create_robust_methods(ranks):
    return [
        lambda x, _, dtype=dtype: tenslet.robust_tucker(x.astype(dtype), ranks).to_tensor()
        for dtype in (np.float32, np.float64)
    ]


@pytest.mark.parametrize(
    "ranks, kind, fraction, max_ratio",
    [
        ((3, 2, 2), "two-sided", 0, 1.1),
        ((20, 4, 4), "two-sided", 0, 1.1),
        ((3, 2, 2), "two-sided", 0.2, 1.5),
        ((3, 2, 2), "positive", 0.2, 1.5),
    ],
)
def test_true_peaks_of_counts_are_kept(ranks, kind, fraction, max_ratio):
    ratios = compute_error_ratios_on_counts(ranks, kind, fraction, create_robust_methods(ranks))
    print(f"counts {ranks}, {fraction} {kind}: f32, f64 {np.round(ratios, 3)}")
    assert max(ratios) <= max_ratio


@pytest.mark.parametrize("fraction", [0.05, 0.2])
def test_replaced_counts_fit_no_worse_than_by_hooi_or_tuned_horpca(fraction):
    ranks = (3, 2, 2)

    def fit_tuned_horpca(x, truth):
        low_rank_parts = (
            tensorly.decomposition.robust_pca(x, reg_E=weight, verbose=0)[0]
            for weight in (0.3, 0.5, 0.7, 1, 1.5)
        )
        fits = (
            project_onto_factors(part, compute_hosvd_factors(part, ranks))
            for part in low_rank_parts
        )
        return min(fits, key=lambda fit: np.linalg.norm(fit - truth))

    peers = [fit_tuned_horpca, lambda x, _: compute_hooi_approximation(x, ranks)]
    methods = create_robust_methods(ranks) + peers
    ratios = compute_error_ratios_on_counts(ranks, "replaced", fraction, methods)
    print(f"counts, {fraction} replaced: f32, f64, HoRPCA, HOOI {np.round(ratios, 3)}")
    assert max(ratios[:2]) <= min(ratios[2:])


@both_precisions
@pytest.mark.parametrize("kind, fraction", [("two-sided", 0), ("replaced", 0.2)])
def test_narrow_peaks_are_kept(kind, fraction, dtype, load_data):
    for step in (3, 4, 5):
        x = load_data("amino_fluorescence")[:, ::step, ::2].astype(float)
        corrupted = add_outliers(default_rng(step), x, fraction, kind)[0]
        error = tenslet.robust_tucker(corrupted.astype(dtype), 3).to_tensor() - x
        # A fit that has lost a peak has at least 4 times the error.
        assert abs(error).mean() <= 1.25 * abs(compute_hooi_approximation(x, (3, 3, 3)) - x).mean()


@both_precisions
def test_labelled_telosb_events_score_highest(dtype, load_data):
    fit = tenslet.robust_tucker(load_data("telosb_motes").astype(dtype), (2, 2, 4, 2))
    is_event = np.zeros((4, 92 * 48), bool)
    is_event[0, 2343:2460] = is_event[3, 2361:2393] = True
    print(auc := compute_auc(fit.scores.reshape(4, 2, -1).max(axis=1), is_event))
    assert auc >= 0.99


@both_precisions
@pytest.mark.parametrize("kind", ["stuck", "dead", "noisy"])
def test_faulty_sensor_has_the_lowest_health(kind, dtype):
    trials = [generate_sensor_fault(default_rng(seed), kind) for seed in range(200)]
    rate = np.mean(
        [tenslet.robust_tucker(x.astype(dtype), 3).health[0].argmin() == i for x, i in trials]
    )
    print(kind, rate)
    assert rate >= 0.95


@pytest.mark.parametrize("value", [0, 5, np.nan])
def test_constant_or_absent_sensor_has_the_lowest_health(value):
    x = generate_tucker_tensor(default_rng(0), (10, 8, 48), (3, 3, 3))
    x[4] = value
    assert tenslet.robust_tucker(x, 4).health[0].argmin() == 4


def test_all_forms_of_missing_entries_are_equivalent(dtype):
    rng = default_rng(1)
    x = generate_tucker_tensor(rng, (9, 8, 7), (2, 2, 2), dtype)
    is_missing = rng.random(x.shape) < 0.2
    filled = np.where(is_missing, 1e6, x)
    expected = tenslet.robust_tucker(np.where(is_missing, np.nan, x), 2)
    masked = np.ma.array(filled, mask=is_missing)
    for fit in (
        tenslet.robust_tucker(np.asfortranarray(filled), 2, mask=np.asfortranarray(is_missing)),
        tenslet.robust_tucker(masked, 2),
        tenslet.robust_tucker(list(masked), 2),
    ):
        assert_array_equal(fit.to_tensor(), expected.to_tensor())
    assert fit.scores.dtype == x.real.dtype and not fit.weights[is_missing].any()
    assert list(map(len, fit.health)) == [9, 8, 7]
    with pytest.raises(ValueError, match="mask: must be booleans, True where missing"):
        tenslet.robust_tucker(x, 2, mask=1.0 - is_missing)


@pytest.mark.parametrize("fill_value", [0, -999])
def test_inverted_mask_is_refused(dtype, fill_value):
    rng = default_rng(2)
    x = generate_tucker_tensor(rng, (9, 8, 7), (2, 2, 2), dtype)
    is_observed = rng.random(x.shape) < 0.8
    fit, filled = tenslet.robust_tucker(x, 2), np.where(is_observed, x, fill_value)
    for call in (
        lambda mask: tenslet.robust_tucker(filled, 2, mask=mask),
        lambda mask: fit.clean(filled, 0, mask=mask),
        lambda mask: tenslet.TuckerTracker(x.shape, 2).update(filled, mask=mask),
    ):
        call(~is_observed)
        with pytest.raises(ValueError, match="mask: looks inverted"):
            call(is_observed)


def test_mask_may_hide_most_entries_or_all_that_vary_in_a_frame():
    rng = default_rng(3)
    x = generate_tucker_tensor(rng, (20, 20, 20), (1, 1, 1), noise_std=0)
    assert tenslet.robust_tucker(x, 1, mask=rng.random(x.shape) < 0.7).error < 0.1
    frame = np.array([0, 0, 7, 0, 0, 9.0])
    assert tenslet.TuckerTracker([6], 1).update(frame, mask=frame > 0).verdict == "empty"


def test_new_frames_are_scored_on_the_scale_of_the_fit():
    x = generate_tucker_tensor(default_rng(2), (12, 60, 10), (3, 3, 3))
    fit = tenslet.robust_tucker(x[:, :50], 3)
    frames = x[:, 50:].copy()
    frames[2, 3, 4] += 10
    cleaned, scores = fit.clean(frames, mode=1)
    assert scores[2, 3, 4] == pytest.approx(10 / 0.2, rel=0.2) and (scores > 5).sum() == 1
    assert np.abs(cleaned - x[:, 50:]).max() < 1
    assert_array_equal(fit.clean(frames[:, 3], 1).cleaned, cleaned[:, 3])
    assert fit.clean(np.ma.masked_equal(frames, frames[2, 3, 4]), 1).scores[2, 3, 4] == 0
    with pytest.raises(ValueError, match="frame: mode 1 has size 9, not 10"):
        fit.clean(frames[:, 3, 1:], 1)


def test_warm_start_saves_iterations():
    x = generate_tucker_tensor(default_rng(3), (12, 11, 10), (3, 3, 3))
    cold = tenslet.robust_tucker(x, 3)
    warm = tenslet.robust_tucker(x, 3, init=cold)
    assert warm.converged and warm.iterations <= cold.iterations * 2 / 3
    assert_allclose(warm.to_tensor(), cold.to_tensor(), atol=0.02)


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.complex64])
def test_repaired_changes_only_outliers_and_gaps(dtype):
    expected = generate_tucker_tensor(default_rng(4), (150, 8, 6), (2, 2, 2), dtype, noise_std=0.02)
    x, is_faulty = expected.copy(), np.zeros(expected.shape, bool)
    is_faulty[140, 2, 3] = is_faulty[140, 5, 1] = True
    x[140, 2, 3], x[140, 5, 1] = 50, np.nan
    fit, tracker = tenslet.robust_tucker(x, 2), tenslet.TuckerTracker((8, 6), 2)
    tracked = np.array([tracker.update(frame).repaired for frame in x])
    for repaired in fit.repaired, fit.clean(x, 0).repaired, tracked:
        assert repaired.dtype == dtype
        assert_array_equal((repaired != x)[100:], is_faulty[100:])
        assert abs(repaired - expected)[100:].max() < 0.15


@both_precisions
def test_new_frames_are_scored_in_each_channel_s_unit(dtype):
    rng, units = default_rng(5), np.array([0.01, 1, 300])
    x = rng.normal(size=(260, 1, 1)) * rng.uniform(0.5, 2, (8, 1)) + rng.normal(
        0, 0.02, (260, 8, 3)
    )
    x[250, 2, 0] += 1
    fit = tenslet.robust_tucker((x[:200] * units).astype(dtype), 1)
    assert_allclose(fit.noise.floor * fit.scales[2], 0.02 * units, rtol=0.15)
    assert min(health.min() for health in fit.health[1:]) > 0.8
    scores = fit.clean((x[200:] * units).astype(dtype), 0).scores
    assert np.argwhere(scores > 6).tolist() == [[50, 2, 0]]


@both_precisions
@pytest.mark.parametrize("axes", list(itertools.permutations(range(3))))
def test_offsets_survive_in_any_mode_order(axes, dtype):
    offsets = np.broadcast_to([1013, 20, 0], (200, 8, 3)).transpose(axes)
    x = offsets + default_rng(6).normal(size=offsets.shape)
    assert abs(tenslet.robust_tucker(x.astype(dtype), 2).to_tensor() - offsets).mean() < 0.3


@both_precisions
def test_dropouts_and_a_late_channel_are_fitted(dtype):
    rng = default_rng(7)
    expected = rng.normal(size=(300, 3)) @ rng.normal(size=(3, 40))
    x = (expected + rng.normal(0, 0.05, expected.shape)) * (rng.random(expected.shape) > 0.1)
    x[:260, 3] = np.nan
    error = tenslet.robust_tucker(x.astype(dtype), 3).to_tensor() - expected
    assert error.std() < 0.025 and error[:260, 3].std() < 0.05


def test_readings_graded_down_to_subnormal_give_a_finite_fit():
    magnitudes = 1e-7 * 1e-3 ** (np.arange(60) * 16 // 60)
    x = np.float32(default_rng(8).uniform(-1, 1, 60) * magnitudes).reshape(3, 20, 1)
    assert np.isfinite(tenslet.robust_tucker(x, (2, 2, 1)).to_tensor()).all()


def test_a_core_beyond_the_largest_finite_value_is_an_error():
    x = np.float32(default_rng(0).integers(0, 2, (87, 1, 1)))
    x[34:] = np.finfo(np.float32).max
    with pytest.raises(ValueError, match="would overflow"):
        tenslet.robust_tucker(x, 1)
