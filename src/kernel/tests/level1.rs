use std::vec::Vec;

use super::support::*;
use crate::base::scalar::Scalar;
use crate::kernel::{apply_sign, copy, dot, fill_zero, norm, scale, select_nth};
use crate::tensor::MatRef;

/// Every length up to past the unrolled loop, and the lengths around the end of a summation block.
fn iterate_cases() -> impl Iterator<Item = ([usize; 2], Layout, usize)> {
    let lengths = (1..=70).chain([1025, 2047, 2049, 4097, 4111, 4112]);
    let shapes = lengths.flat_map(|len| [[1, len], [3, len]]).chain([[1, 65_539]]);
    shapes
        .flat_map(|shape| LAYOUTS.map(|layout| (shape, layout)))
        .zip(0..)
        .map(|((shape, layout), seed)| (shape, layout, seed % 17))
}

#[test]
fn updates_match_naive_loops() {
    fn check<T: Scalar>() {
        let factor = widen(narrow::<T>(C64::new(2.0, -3.0)));
        for (shape, layout, seed) in iterate_cases() {
            let source = Operand::<T>::generate(shape, LAYOUTS[seed % 4], seed);
            let mut target = Operand::<T>::allocate(shape, layout, seed + 1);
            run_trapped(|| copy(target.view_mut(), source.view().conjugate(), narrow_real(0.5)));
            run_trapped(|| scale(target.view_mut(), narrow(factor)));
            target.assert_entries(0.0, |i, j| Some(source.get(i, j).conj() * 0.5 * factor));

            let mut target = Operand::<T>::allocate(shape, layout, seed);
            run_trapped(|| fill_zero(target.view_mut()));
            target.assert_entries(0.0, |_, _| Some(C64::ZERO));
        }
    }
    for_each_type!(check);
}

#[test]
fn reductions_match_naive_loops() {
    fn check<T: Scalar>() {
        for (shape, layout, seed) in iterate_cases() {
            let mut a = Operand::<T>::generate(shape, layout, seed);
            let b = Operand::<T>::generate(shape, LAYOUTS[seed % 4], seed + 1);
            let entries = || {
                iterate_indices(shape).map(|(i, j)| (generate_entry::<T>(seed, i, j), b.get(i, j)))
            };
            let expected: C64 = entries().map(|(a, b)| a.conj() * b).sum();
            assert_eq!(widen(run_trapped(|| dot(a.view(), b.view()))), expected);

            let (expected, tol) =
                (entries().map(|(a, _)| a.norm_sqr()).sum::<f64>().sqrt(), get_epsilon::<T>());
            assert_close(widen(run_trapped(|| norm(a.view()))), expected.into(), tol * expected);

            let expected = entries().map(|(a, _)| a.norm() / 4.0).sum::<f64>();
            let sum = run_trapped(|| apply_sign(a.view_mut(), narrow_real(0.25)));
            assert_close(widen(sum), expected.into(), 1e-6 * expected);
            a.assert_entries(tol, |i, j| {
                let z = generate_entry::<T>(seed, i, j);
                Some(if z == C64::ZERO { 0.25.into() } else { z / z.norm() / 4.0 })
            });
        }
    }
    for_each_type!(check);
}

#[test]
fn norm_is_accurate_over_whole_range() {
    fn check<T: Scalar>() {
        let (min_exponent, max_exponent) =
            if is_single::<T>() { (-126, 122) } else { (-1022, 1018) };
        for (exponent, layout) in
            (min_exponent..=max_exponent).flat_map(|e| LAYOUTS.map(|layout| (e, layout)))
        {
            let (factor, get_entry) = (2f64.powi(exponent), |i, j| generate_entry::<T>(1, i, j));
            let a = Operand::<T>::from_fn([2, 19], layout, 1, |i, j| get_entry(i, j) * factor);
            let expected = iterate_indices(a.shape)
                .map(|(i, j)| get_entry(i, j).norm_sqr())
                .sum::<f64>()
                .sqrt();
            let actual = widen_real(run_trapped(|| norm(a.view()))) / factor;
            assert_close(actual.into(), expected.into(), get_epsilon::<T>() * expected);
        }
        for (value, index) in
            [f64::NAN, f64::INFINITY].into_iter().flat_map(|value| (0..19).map(move |j| (value, j)))
        {
            let a = Operand::<T>::from_fn([1, 19], Layout::RowMajor, 0, |_, j| {
                if j == index { value } else { 1.0 }.into()
            });
            assert!(widen_real(norm(a.view())).is_nan());
        }
    }
    for_each_type!(check);
}

#[test]
fn large_sums_keep_single_precision() {
    let (len, value) = (10_000_000, 101_325.3f32);
    let (entries, square) = (std::vec![value; len], f64::from(value).powi(2));
    for a in [MatRef::dense(&entries, 1, len), MatRef::dense(&entries, len / 4, 4).col_range(0..3)]
    {
        let expected = square * (a.rows() * a.cols()) as f64;
        assert_close(widen(dot(a, a)), expected.into(), 1e-6 * expected);
        assert_close(widen(norm(a)), expected.sqrt().into(), 1e-6 * expected.sqrt());
    }
}

#[test]
fn select_nth_matches_sorting() {
    for len in (1..40).chain([1000]) {
        let values: Vec<f64> =
            (0..len).map(|i| generate_entry::<f64>(len, i, 0).re + (i % 3) as f64 / 4.0).collect();
        let mut sorted = values.clone();
        sorted.sort_by(f64::total_cmp);
        (0..len)
            .for_each(|index| assert_eq!(select_nth(&mut values.clone(), index), sorted[index]));
    }
}
