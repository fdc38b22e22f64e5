//! Mode products, reconstruction and projection.

use proptest::prelude::*;
use proptest::sample::Index;
use tenslet::{Tensor, Tucker, View};

use crate::oracle::{Dense, Model};
use crate::support::*;
use crate::tucker::{generate_shapes, store_with_random_strides};

fn assert_close<T: TestScalar>(actual: &[T], expected: &Dense, size: f64) {
    assert_below!(
        Dense::from_slice(&expected.dims, actual).distance_to(expected),
        8.0 * T::EPS * size
    );
}

fn check_mode_product<T: TestScalar>(dims: &[usize], mode: usize, rows: usize, seed: u64) {
    let (x, a) = (
        Dense::generate_gaussian::<T>(&mut create_rng(seed), dims),
        generate_gaussian::<T>(&mut create_rng(!seed), rows, dims[mode]),
    );
    let (expected, (data, strides), row_major) =
        (x.mode_product(mode, &a), store_with_random_strides::<T>(&x, seed), x.narrow::<T>());
    for view in [View::with_strides(&data, dims, &strides), View::new(&row_major, dims)] {
        let mut out = allocate_poisoned(expected.entries.len());
        tenslet::mode_product(view.unwrap(), mode, &narrow_matrix::<T>(&a), &mut out).unwrap();
        assert_close(&out, &expected, x.norm() * a.norm());
    }
}

proptest! {
    #![proptest_config(create_proptest_config(150))]

    #[test]
    fn mode_products_match_unfolded_ones((dims, _) in generate_shapes(), mode: Index, rows in 1..40usize, seed: u64) {
        for_each_type!(check_mode_product(&dims, mode.index(dims.len()), rows, seed));
    }

    #[test]
    fn models_reconstruct_and_project((dims, ranks) in generate_shapes(), mode: Index, index: Index, count in 1..9usize, seed: u64) {
        fn check_case<T: TestScalar>(dims: &[usize], ranks: &[usize], [mode, index, count]: [usize; 3], seed: u64) {
            let rng = &mut create_rng(seed);
            let factors = dims.iter().zip(ranks).map(|(&rows, &cols)| round_matrix::<T>(&generate_orthonormal::<T>(rng, rows, cols))).collect();
            let expected = Model { core: Dense::generate_gaussian::<T>(rng, ranks), factors };
            let (core, factors) = (expected.core.narrow::<T>(), pack_factors::<T>(&expected.factors));
            let model = Tucker::new(dims, ranks, &core, &factors).unwrap();
            let buffers = |result: &Dense, work: tenslet::Result<usize>| (allocate_poisoned::<T>(result.entries.len()), allocate_poisoned::<T>(work.unwrap()));

            let full = expected.reconstruct();
            let (mut out, mut work) = buffers(&full, tenslet::reconstruct_workspace(dims, ranks));
            model.reconstruct(&mut out, &mut work).unwrap();
            assert_close(&out, &full, full.norm());

            let slab = full.mode_product(mode, &Mat::identity(dims[mode], dims[mode]).rows(index, 1).into());
            let (mut out, mut work) = buffers(&slab, tenslet::reconstruct_slab_workspace(dims, ranks, mode));
            model.reconstruct_slab(mode, index, &mut out, &mut work).unwrap();
            assert_close(&out, &slab, full.norm());

            let mut new_dims = dims.to_vec();
            for free in [None, Some(mode)] {
                new_dims[mode] = free.map_or(dims[mode], |_| count);
                let x = Dense::generate_gaussian::<T>(rng, &new_dims);
                let ((data, strides), projected) = (store_with_random_strides::<T>(&x, seed), x.project(&expected.factors, free));
                let view = View::with_strides(&data, &new_dims, &strides).unwrap();
                let needed = free.map_or(tenslet::project_workspace(dims, ranks), |mode| tenslet::project_slabs_workspace(dims, ranks, mode, count));
                let (mut out, mut work) = buffers(&projected, needed);
                match free {
                    None => model.project(view, &mut out, &mut work).unwrap(),
                    Some(mode) => model.project_slabs(view, mode, &mut out, &mut work).unwrap(),
                }
                assert_close(&out, &projected, x.norm());
            }
        }
        let mode = mode.index(dims.len());
        for_each_type!(check_case(&dims, &ranks, [mode, index.index(dims[mode]), count], seed));
    }
}

/// Sizes that cross every block boundary of the kernels.
#[test]
fn large_mode_products() {
    for (dims, rows) in
        [([41, 37, 61], 10), ([3, 601, 5], 7), ([2, 3, 700], 210), ([900, 2, 9], 33)]
    {
        for mode in 0..3 {
            for_each_type!(check_mode_product(&dims, mode, rows, 7));
        }
    }
}

#[test]
fn owned_tensors_are_inputs_and_outputs() {
    let x =
        Tensor::<f32, 32>::from_fn(&[2, 3, 4], |index| (index[1] + 10 * index[2]) as f32).unwrap();
    let mut sums = Tensor::<f32, 8>::zeros(&[2, 1, 4]).unwrap();
    tenslet::mode_product(&x, 1, &nalgebra::RowVector3::repeat(1.0), &mut sums).unwrap();
    assert_eq!(sums, Tensor::from_slice(&[3.0, 33.0, 63.0, 93.0].repeat(2), &[2, 1, 4]).unwrap());

    let column_major = nalgebra::Matrix2::new(1.0, 2.0, 3.0, 4.0);
    assert_eq!(*Tensor::<f32, 4>::from_view((&column_major).into()).unwrap(), [1.0, 2.0, 3.0, 4.0]);
    assert_eq!(
        Tensor::<f32, 8>::zeros(&[3, 3]).unwrap_err().to_string(),
        "data: holds 8 elements but needs 9"
    );
}
