//! QR, Jacobi and the tridiagonal eigensolver, checked by their defining equations.

use std::vec::Vec;

use super::support::*;
use crate::base::scalar::{Real, Scalar};
use crate::kernel::{PaddedMatrix, padded_matrix_len, plan_eigenpairs};
use crate::tensor::MatRef;

type Rows = Vec<Vec<C64>>;

/// Full rank, rank 1, repeated columns, graded columns, a multiple of the identity, and zero.
const KIND_COUNT: usize = 6;

fn generate_matrix<T: Scalar>([rows, cols]: [usize; 2], kind: usize) -> Rows {
    let get_entry = |i: usize, j: usize| match kind {
        0 => generate_entry::<T>(cols, i, j),
        1 => generate_entry::<T>(1, i, 0) * generate_entry::<T>(2, 0, j),
        2 => generate_entry::<T>(3, i, j / 2),
        3 => generate_entry::<T>(4, i, j) * 0.25f64.powi(j as i32),
        4 => C64::from(f64::from(i == j)),
        _ => C64::ZERO,
    };
    (0..rows).map(|i| (0..cols).map(|j| widen(narrow::<T>(get_entry(i, j)))).collect()).collect()
}

fn iterate_cases() -> impl Iterator<Item = (usize, usize)> {
    (1..=20)
        .chain([31, 32, 33, 49, 66])
        .flat_map(|cols| (0..KIND_COUNT).map(move |kind| (cols, kind)))
}

fn read_rows<T: Scalar>(matrix: MatRef<'_, T>, factor: f64) -> Rows {
    (0..matrix.rows())
        .map(|i| (0..matrix.cols()).map(|j| widen(matrix.at(i, j)) / factor).collect())
        .collect()
}

fn compute_gram(a: &Rows) -> Rows {
    let get_entry = |i: usize, j: usize| a.iter().map(|row| row[i].conj() * row[j]).sum();
    (0..a[0].len()).map(|i| (0..a[0].len()).map(|j| get_entry(i, j)).collect()).collect()
}

fn compute_norm(a: &Rows) -> f64 {
    a.iter().flatten().map(C64::norm_sqr).sum::<f64>().sqrt()
}

/// Copies `factor * a` to a `PaddedMatrix` at `offset` in a buffer of signaling NaNs, and calls `check`.
fn run_on_padded<T: Scalar>(
    a: &Rows,
    factor: f64,
    offset: usize,
    check: impl FnOnce(PaddedMatrix<'_, T>),
) {
    let shape @ [rows, cols] = [a.len(), a[0].len()];
    let mut buffer = std::vec![get_signaling_nan::<T>(); offset + padded_matrix_len(rows, cols)];
    let mut padded = PaddedMatrix::try_new(&mut buffer[offset..], rows, cols).ok().unwrap();
    iterate_indices(shape)
        .for_each(|(i, j)| padded.as_matrix_mut().set(i, j, narrow(a[i][j] * factor)));
    check(padded);
}

#[test]
fn qr_and_jacobi_preserve_gram_matrix() {
    fn check<T: Scalar>() {
        for (index, (cols, kind)) in iterate_cases().enumerate() {
            let rows = cols + [0, 1, 7, 30, 1100][index % 5] / if cols > 20 { 10 } else { 1 };
            let a = generate_matrix::<T>([rows, cols], kind);
            let (gram, norm) = (compute_gram(&a), compute_norm(&a));
            let assert_same_gram = |b: &Rows| {
                let (actual, tol) = (compute_gram(b), 30.0 * get_epsilon::<T>() * norm * norm);
                iterate_indices([cols, cols])
                    .for_each(|(i, j)| assert_close(actual[i][j], gram[i][j], tol));
            };
            // Callers scale the norm to the top of the allowed range.
            let factor = widen_real(T::Real::ROOT_HUGE) / norm.max(1.0).floor_power_of_two();
            run_on_padded::<T>(&a, factor, index % 16, |mut padded| {
                run_trapped(|| padded.factor_qr_pivoted(rows, T::Real::ZERO));
                let r = read_rows(padded.as_matrix_mut().view().row_range(0..cols), factor);
                assert_same_gram(&r);
                for (i, row) in r.iter().enumerate() {
                    assert!(row.iter().filter(|&&entry| entry != C64::ZERO).count() <= cols - i);
                }

                let mut padded = Some(padded);
                let result = run_trapped(|| padded.take().unwrap().orthogonalize_rows());
                assert!(result.converged);
                let b = read_rows(result.rows.view(), factor);
                assert_same_gram(&b);
                let products = compute_gram(&read_rows(result.rows.view().transpose(), factor));
                // The SVD returns the singular values of smaller rows as 0.
                let is_kept = |i: usize| result.squared_norms[i] >= T::Real::TINY + T::Real::TINY;
                for (i, j) in
                    iterate_indices([b.len(), b.len()]).filter(|&(i, j)| is_kept(i) && is_kept(j))
                {
                    let squared_norm = widen_real(result.squared_norms[i]) / (factor * factor);
                    let expected = if i == j { squared_norm } else { 0.0 };

                    let get_norm = |i: usize| products[i][i].re.sqrt();
                    let tol = 30.0 * get_epsilon::<T>() * get_norm(i) * get_norm(j);
                    assert_close(products[i][j], expected.into(), tol);
                }
            });
        }
    }
    for_each_type!(check);
}

#[test]
fn eigenpairs_have_small_residuals() {
    fn check<T: Scalar>() {
        for (index, (n, kind)) in
            iterate_cases().filter(|&(_, kind)| kind < KIND_COUNT - 1).enumerate()
        {
            let a = generate_matrix::<T>([n + 3, n], kind);
            let (gram, trace) = (compute_gram(&a), compute_norm(&a).powi(2));
            if trace == 0.0 {
                continue;
            }
            let (factor, count) =
                (2.0 / trace.floor_power_of_two(), if index % 3 == 0 { n.div_ceil(3) } else { n });
            run_on_padded::<T>(&gram, factor, index % 16, |mut padded| {
                let mut work =
                    std::vec![get_signaling_nan::<T>(); plan_eigenpairs(n, count).total_len()];
                let mut work = Some(&mut work[..]);
                let result =
                    run_trapped(|| padded.compute_leading_eigenpairs(count, work.take().unwrap()));
                let (values, vectors) = result.ok().unwrap();
                let (vectors, tol) =
                    (read_rows(vectors.view().transpose(), 1.0), 100.0 * get_epsilon::<T>());
                for (vector, &value) in vectors.iter().zip(&*values) {
                    assert_close(
                        vector.iter().map(C64::norm_sqr).sum::<f64>().into(),
                        C64::ONE,
                        tol,
                    );
                    for (row, entry) in gram.iter().zip(vector) {
                        let product: C64 =
                            row.iter().zip(vector).map(|(a, x)| a * factor * x).sum();
                        assert_close(product, entry * widen_real(value), tol);
                    }
                }
                assert!(values.is_sorted_by(|&a, &b| widen_real(a) + tol >= widen_real(b)));
                if count == n {
                    let sum: f64 = values.iter().copied().map(widen_real).sum();
                    assert_close(sum.into(), (trace * factor).into(), tol * n as f64);
                }
            });
        }
    }
    for_each_type!(check);
}

#[test]
fn large_householder_norms_keep_single_precision() {
    let (rows, value) = (2_000_000, 101_325.3f32);
    let mut buffer = std::vec![value; padded_matrix_len(rows, 2)];
    let mut padded = PaddedMatrix::try_new(&mut buffer, rows, 2).ok().unwrap();
    padded.factor_qr_pivoted(rows, 0.0);
    let expected = f64::from(value) * (rows as f64).sqrt();
    for j in 0..2 {
        assert_close(
            widen(padded.as_matrix_mut().at(0, j).abs()),
            expected.into(),
            2e-6 * expected,
        );
    }
}
