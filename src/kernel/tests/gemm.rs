use std::vec::Vec;

use super::support::*;
use crate::base::scalar::Scalar;
use crate::kernel::gemm::gemm_by_entries;
use crate::kernel::{Update, gemm, gemmt, multiply_dense_fibers, multiply_fibers};
use crate::tensor::{MatMut, MatRef, Unfolding};

type Product<T> = fn(MatMut<'_, T>, Update, MatRef<'_, T>, MatRef<'_, T>);

/// Checks one product. The digits of `variant` select the layouts, the update and the conjugations.
fn check_product<T: Scalar>(
    multiply: Product<T>,
    [m, n, k]: [usize; 3],
    variant: usize,
    is_upper: bool,
) {
    let get_layout = |digit: u32| LAYOUTS[variant / 4usize.pow(digit) % 4];
    let update = [Update::Assign, Update::Add, Update::Subtract][variant % 3];
    let (conjugates_a, conjugates_b) = (variant % 5 < 2, variant % 7 < 3);
    let a = Operand::<T>::generate([m, k], get_layout(0), variant % 13);
    let b = Operand::<T>::generate([k, n], get_layout(1), variant % 11 + 13);
    let mut c = match update {
        Update::Assign => Operand::<T>::allocate([m, n], get_layout(2), variant),
        _ => Operand::<T>::generate([m, n], get_layout(2), 99),
    };
    let a = if conjugates_a { a.view().conjugate() } else { a.view() };
    let b = if conjugates_b { b.view().conjugate() } else { b.view() };
    run_trapped(|| multiply(c.view_mut(), update, a, b));
    c.assert_entries(0.0, |i, j| {
        let sum: C64 = (0..k).map(|term| widen(a.at(i, term)) * widen(b.at(term, j))).sum();
        (!is_upper || i + n <= j + m).then(|| match update {
            Update::Assign => sum,
            Update::Add => generate_entry::<T>(99, i, j) + sum,
            Update::Subtract => generate_entry::<T>(99, i, j) - sum,
        })
    });
}

#[test]
fn gemm_matches_naive_loops_for_every_tile_shape() {
    fn check<T: Scalar>() {
        for (index, (m, n)) in iterate_indices([18, 52]).enumerate() {
            for (offset, k) in [1, 2, 7, 35].into_iter().enumerate() {
                check_product::<T>(gemm, [m + 1, n + 1, k], index * 37 + offset * 101, false);
            }
        }
    }
    for_each_type!(check);
}

#[test]
fn gemm_matches_naive_loops_across_blocks() {
    // These reach gemv, gemm_dot, packing, streaming, cache aliasing, several row blocks and compensation.
    let shapes = [
        [1, 131, 9],
        [3, 5, 530],
        [2, 70, 300],
        [9, 21, 258],
        [2, 1029, 70],
        [3, 512, 70],
        [200, 9, 5],
        [2, 3, 4101],
    ];
    let check = |check_product: &dyn Fn([usize; 3], usize)| {
        shapes.iter().for_each(|&shape| {
            (0..192).step_by(5).chain([0, 3, 64]).for_each(|variant| check_product(shape, variant))
        })
    };
    check(&|shape, variant| check_product::<f32>(gemm, shape, variant, false));
    check(&|shape, variant| check_product::<C64>(gemm, shape, variant, false));
}

#[test]
fn gemmt_computes_upper_triangle() {
    fn check<T: Scalar>() {
        for (index, n) in (1..36).enumerate() {
            for (offset, shape) in
                [[n, n, 3], [n, n, 70], [n + 5, n, 20], [n, n + 5, 20]].into_iter().enumerate()
            {
                check_product::<T>(gemmt, shape, index * 37 + offset * 101, true);
                check_product::<T>(gemmt, shape, 4, true);
            }
        }
    }
    for_each_type!(check);
}

#[test]
fn microcontroller_compensation_matches_naive_loops() {
    fn check<T: Scalar>() {
        (0..420).for_each(|variant| check_product::<T>(gemm_by_entries, [3, 2, 5], variant, false));
    }
    for_each_type!(check);
}

#[test]
fn fiber_products_match_naive_loops() {
    fn check<T: Scalar>() {
        // The last has more products than one block of a batch.
        for shape @ [outer, size, inner] in
            [[1, 5, 7], [6, 5, 1], [3, 4, 19], [4, 40, 33], [2, 4100, 2], [1100, 2, 3]]
        {
            let matrix = Operand::<T>::generate([3, size], Layout::ColumnMajor, 1);
            let data: Vec<T> =
                (0..outer * size * inner).map(|i| narrow(generate_entry::<T>(2, i, 0))).collect();
            let mut out = std::vec![get_signaling_nan::<T>(); outer * 3 * inner];
            let mut dense_out = out.clone();
            run_trapped(|| {
                multiply_fibers(
                    &mut out,
                    inner,
                    matrix.view(),
                    &Unfolding::along_middle_mode(&data, shape),
                )
            });
            run_trapped(|| multiply_dense_fibers(&mut dense_out, &matrix.view(), &data, shape));
            for (index, &actual) in out.iter().enumerate() {
                let (slab, i, j) = (index / inner / 3, index / inner % 3, index % inner);
                let get_term =
                    |k: usize| matrix.get(i, k) * widen(data[(slab * size + k) * inner + j]);
                assert_eq!(widen(actual), (0..size).map(get_term).sum());
            }
            assert_eq!(dense_out, out);
        }
    }
    for_each_type!(check);
}

/// Equal terms are the worst case, as their rounding errors all have the same sign.
#[test]
fn large_inner_dimension_keeps_single_precision() {
    let (weight, value) = (0.013f32, 101_325.3f32);
    let (weights, values) = (std::vec![weight; 10_000_000], std::vec![value; 10_000_000]);
    let check = |multiply: Product<f32>, a: MatRef<'_, f32>, b: MatRef<'_, f32>, is_upper: bool| {
        let mut c = Operand::<f32>::allocate([a.rows(), b.cols()], Layout::RowMajor, 0);
        multiply(c.view_mut(), Update::Assign, a, b);
        let expected = f64::from(weight) * f64::from(value) * a.cols() as f64;
        c.assert_entries(4e-6 * expected, |i, j| (!is_upper || i <= j).then_some(expected.into()));
    };
    for [m, n, k] in [
        [1, 1, 10_000_000],
        [1, 12, 100_000],
        [3, 4, 2_500_000],
        [2, 300, 30_000],
        [40, 40, 100_000],
    ] {
        let (a, b) = (MatRef::dense(&weights, m, k), MatRef::dense(&values, k, n));
        check(gemm, a, b, false);
        check(gemm, a, MatRef::dense(&values, n, k).transpose(), false);
    }
    let (a, b) = (MatRef::dense(&weights, 100, 33_000), MatRef::dense(&values, 33_000, 100));
    check(gemmt, a, b, true);
    check(
        gemm_by_entries,
        MatRef::dense(&weights, 1, 10_000_000),
        MatRef::dense(&values, 10_000_000, 1),
        false,
    );
}
