use std::vec::Vec;

use super::support::*;
use crate::base::scalar::Scalar;
use crate::kernel::{
    contract_columnwise, normalize_columns, subtract_projection, sum_column_squares,
};
use crate::tensor::{MatMut, MatRef};

fn iterate_cases() -> impl Iterator<Item = ([usize; 2], Layout, usize)> {
    let shapes =
        [1, 2, 5, 64, 65, 130].into_iter().flat_map(|rows| (1..=35).map(move |cols| [rows, cols]));
    shapes.zip(0..).flat_map(|(shape, seed)| LAYOUTS.map(|layout| (shape, layout, seed)))
}

#[test]
fn sum_column_squares_matches_naive_loops() {
    fn check<T: Scalar>() {
        for (shape @ [rows, cols], layout, seed) in iterate_cases() {
            let a = Operand::<T>::generate(shape, layout, seed);
            let mut values: Vec<T::Real> = (0..cols).map(|j| narrow_real(j as f64)).collect();
            let max_sum = run_trapped(|| sum_column_squares(&a.view(), &mut values));
            let expected: Vec<f64> = (0..cols)
                .map(|j| (0..rows).map(|i| (a.get(i, j) * j as f64).norm_sqr()).sum())
                .collect();
            assert_eq!(values.into_iter().map(widen_real).collect::<Vec<_>>(), expected);
            assert_eq!(widen_real(max_sum), expected.into_iter().fold(0.0, f64::max));
        }
    }
    for_each_type!(check);
}

#[test]
fn contract_columnwise_matches_naive_loops() {
    fn check<T: Scalar>() {
        for (shape @ [rows, cols], _, seed) in iterate_cases().step_by(4) {
            let (outer, inner) = (1 + seed % 2, 1 + seed % 3);
            let weights = Operand::<T>::generate(shape, Layout::PaddedRows, seed);
            let weights = if seed % 5 < 2 { weights.view().conjugate() } else { weights.view() };
            let a: Vec<T> = (0..outer * rows * inner * cols)
                .map(|i| narrow(generate_entry::<T>(1, i, 0)))
                .collect();
            let mut out = std::vec![get_signaling_nan::<T>(); outer * inner * cols];
            run_trapped(|| contract_columnwise(&mut out, &a, [outer, inner], weights));
            for (index, actual) in out.into_iter().enumerate() {
                let (slab, j, r) = (index / cols / inner, index / cols % inner, index % cols);
                let get_term = |i: usize| {
                    widen(a[((slab * rows + i) * inner + j) * cols + r]) * widen(weights.at(i, r))
                };
                assert_eq!(widen(actual), (0..rows).map(get_term).sum());
            }
        }
    }
    for_each_type!(check);
}

#[test]
fn normalize_columns_fixes_norm_and_phase() {
    fn check<T: Scalar>() {
        for (shape @ [rows, cols], layout, seed) in iterate_cases() {
            let get_entry =
                |i, j| if j % 5 == 3 { C64::ZERO } else { generate_entry::<T>(seed, i, j) };
            let get_factor = |j: usize| {
                let column = || (0..rows).map(|i| get_entry(i, j));
                let pivot =
                    column().rev().max_by(|a, b| a.norm_sqr().total_cmp(&b.norm_sqr())).unwrap();
                let norm = column().map(|entry| entry.norm_sqr()).sum::<f64>().sqrt();
                if norm == 0.0 { C64::ZERO } else { pivot.conj() / pivot.norm() / norm }
            };
            let factors: Vec<C64> = (0..cols).map(get_factor).collect();
            let mut q = Operand::<T>::from_fn(shape, layout, seed, get_entry);
            run_trapped(|| normalize_columns(q.view_mut()));
            q.assert_entries(4.0 * get_epsilon::<T>(), |i, j| Some(get_entry(i, j) * factors[j]));
        }
    }
    for_each_type!(check);
}

#[test]
fn subtract_projection_zeroes_spanned_rows() {
    fn check<T: Scalar>() {
        for ([rows, cols], layout, seed) in
            iterate_cases().filter(|([rows, cols], ..)| cols <= rows)
        {
            let phase = if T::COMPLEX { C64::I } else { -C64::ONE };
            let basis = Operand::<T>::from_fn([rows, cols], layout, seed, |i, j| {
                if i == j { phase } else { C64::ZERO }
            });
            let mut column = Operand::<T>::generate([rows, 1], LAYOUTS[seed % 4], seed);
            run_trapped(|| subtract_projection(&mut column.view_mut(), &basis.view()));
            column.assert_entries(0.0, |i, _| {
                Some(if i < cols { C64::ZERO } else { generate_entry::<T>(seed, i, 0) })
            });
        }
    }
    for_each_type!(check);
}

#[test]
fn large_columns_keep_single_precision() {
    for [rows, cols] in [[10_000_000, 1], [100_000, 19]] {
        let value = 101_325.3f32;
        let (mut entries, squares) =
            (std::vec![value; rows * cols], f64::from(value).powi(2) * rows as f64);
        let a = MatRef::dense(&entries, rows, cols);
        let (mut norms, mut contracted) = (std::vec![1.0; cols], std::vec![0.0; cols]);
        sum_column_squares(&a, &mut norms);
        contract_columnwise(&mut contracted, &entries, [1, 1], a);
        norms
            .into_iter()
            .chain(contracted)
            .for_each(|sum| assert_close(widen(sum), squares.into(), 1e-6 * squares));

        normalize_columns(MatMut::dense(&mut entries, rows, cols));
        let expected = (rows as f64).sqrt().recip();
        entries[..cols]
            .iter()
            .for_each(|&entry| assert_close(widen(entry), expected.into(), 1e-6 * expected));

        let mut column = std::vec![value; rows];
        subtract_projection(
            &mut MatMut::dense(&mut column, rows, 1),
            &MatRef::dense(&entries, rows, cols).col(0),
        );
        assert_close(widen(column[0]), C64::ZERO, 4e-6 * f64::from(value));
    }
}
