//! Compares the SVD with nalgebra's and faer's, on one thread.

use std::hint::black_box;

use faer::dyn_stack::{MemBuffer, MemStack};
use faer::linalg::svd::{self as faer_svd, ComputeSvdVectors::Thin};
use nalgebra::{DMatrix, SMatrix};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use rand_distr::StandardNormal;
use tenslet::Scalar;

use crate::timing::{Implementation, print_row};

/// The timed loop cycles through this many matrices, to defeat the branch predictor.
const INPUT_COUNT: usize = 32;

trait Element: Scalar + nalgebra::RealField + faer::traits::RealField {}
impl Element for f32 {}
impl Element for f64 {}

/// Gaussian matrices if `log_condition` is 0; otherwise their condition number is `10^log_condition`.
fn generate_matrices<T: Element>(rows: usize, cols: usize, log_condition: f64) -> Vec<DMatrix<T>> {
    let mut rng = StdRng::seed_from_u64((rows * cols) as u64);
    let mut generate_gaussian =
        |rows, cols| DMatrix::<f64>::from_fn(rows, cols, |_, _| rng.sample(StandardNormal));
    let get_diagonal =
        |i, j| f64::from(i == j) * 10f64.powf(-log_condition * i as f64 / (cols - 1) as f64);
    let generate_matrix = |_| match log_condition {
        0.0 => generate_gaussian(rows, cols),
        _ => {
            generate_gaussian(rows, cols).qr().q()
                * DMatrix::from_fn(cols, cols, get_diagonal)
                * generate_gaussian(cols, cols).qr().q()
        }
    };
    (0..INPUT_COUNT).map(generate_matrix).map(|a| a.map(nalgebra::convert)).collect()
}

/// nalgebra is faster with a compile-time size.
fn select_static_nalgebra<T: Element>(inputs: &[DMatrix<T>]) -> Option<Implementation<'_>> {
    macro_rules! match_sizes {
        ($($size:literal)*) => {
            match inputs[0].shape() {
                $(($size, $size) => Some(Implementation::new("nalgebra, static", |i| {
                    black_box(SMatrix::<T, $size, $size>::from_column_slice(inputs[i].as_slice()).svd(true, true));
                })),)*
                _ => None,
            }
        };
    }
    match_sizes!(8 16 32)
}

fn compare_svds<T: Element>(rows: usize, cols: usize, log_condition: f64, filter: &str) {
    let suffix =
        if log_condition == 0.0 { String::new() } else { format!(", κ = 1e{log_condition}") };
    let label = format!("svd {} {rows}×{cols}{suffix}", std::any::type_name::<T>());
    if !label.contains(filter) {
        return;
    }
    let inputs = &generate_matrices::<T>(rows, cols, log_condition);
    let (mut u, mut s, mut vh) =
        (inputs[0].clone(), vec![Scalar::ZERO; cols], DMatrix::zeros(cols, cols));
    let mut work = vec![T::ZERO; tenslet::svd_workspace(rows, cols).unwrap()];
    let tenslet = move |i: usize| {
        _ = black_box(tenslet::svd(&inputs[i], &mut u, &mut s, &mut vh, &mut work).unwrap())
    };

    let (mut u, mut s, mut v) =
        (faer::Mat::zeros(rows, cols), faer::diag::Diag::zeros(cols), faer::Mat::zeros(cols, cols));
    let mut work = MemBuffer::new(faer_svd::svd_scratch::<T>(
        rows,
        cols,
        Thin,
        Thin,
        faer::Par::Seq,
        Default::default(),
    ));
    let faer = move |i: usize| {
        let a = faer::MatRef::from_column_major_slice(inputs[i].as_slice(), rows, cols);
        faer_svd::svd(
            a,
            s.as_mut(),
            Some(u.as_mut()),
            Some(v.as_mut()),
            faer::Par::Seq,
            MemStack::new(&mut work),
            Default::default(),
        )
        .unwrap();
    };

    let mut implementations = vec![
        Implementation::new("tenslet", tenslet),
        Implementation::new("faer", faer),
        Implementation::new("nalgebra", |i| drop(black_box(inputs[i].clone().svd(true, true)))),
    ];
    implementations.extend(select_static_nalgebra(inputs));
    print_row(&label, &mut implementations, INPUT_COUNT);
}

pub fn print_comparison(filter: &str) {
    println!(
        "\nRust, {:?}\n\n| Case | Tenslet, µs | Fastest peer | µs | Ratio |\n|---|---|---|---|---|",
        tenslet::simd_level()
    );
    let square = [8, 9, 12, 16, 20, 27, 32].map(|n| (n, n, 0.0));
    let tall = [(32, 8), (300, 8), (150, 20), (1000, 16), (64, 32), (500, 32)]
        .map(|(rows, cols)| (rows, cols, 0.0));
    let ill_conditioned = [(16, 16, 4.0), (32, 32, 4.0), (150, 20, 4.0), (1000, 16, 4.0)];
    for (rows, cols, log_condition) in
        [&square[..], &tall, &ill_conditioned, &[(64, 64, 0.0), (128, 128, 0.0)]].concat()
    {
        compare_svds::<f64>(rows, cols, log_condition, filter);
        compare_svds::<f32>(rows, cols, log_condition, filter);
    }
}
