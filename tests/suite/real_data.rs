//! HOOI on real sensor data, against the errors of TensorLy 0.10 (SVD start, tolerance 1e-10, f64).
//!
//! The files are not part of the project. Name their directory in `TENSLET_DATA`, and run the ignored tests.

use std::fs::File;
use std::path::Path;

use tenslet::Complex;

use crate::oracle::Dense;
use crate::support::*;

fn load_tensor<T: TestScalar + npyz::Deserialize>(name: &str) -> Dense {
    let directory =
        std::env::var("TENSLET_DATA").expect("TENSLET_DATA names the directory of data");
    let file = npyz::NpyFile::new(File::open(Path::new(&directory).join(name)).unwrap()).unwrap();
    let dims: Vec<usize> = file.shape().iter().map(|&size| size as usize).collect();
    Dense::from_slice::<T>(&dims, &file.into_vec().unwrap())
}

fn check_hooi_error<T: TestScalar>(x: &Dense, ranks: &[usize], expected: f64) {
    if !T::COMPLEX && x.entries.iter().any(|entry| entry.im != 0.0) {
        return;
    }
    let (model, report) = Method::Hooi.fit::<T>(x, ranks);
    println!(
        "{ranks:?} {}: {:.6} in {} sweeps",
        std::any::type_name::<T>(),
        model.relative_error(x),
        report.iterations
    );
    assert!(report.converged());
    assert_below!((model.relative_error(x) - expected).abs(), 1e-4);
    assert_below!((T::widen_real(report.error) - expected).abs(), 1e-4);
}

#[test]
#[ignore = "needs TENSLET_DATA"]
fn hooi_matches_tensorly() {
    let radar = load_tensor::<Complex<f32>>("radar_ti_mmwave.npy");
    for_each_type!(check_hooi_error(&radar, &[4, 4, 8], 0.28549));
    for_each_type!(check_hooi_error(&radar, &[3, 8, 16], 0.20090));

    let snapshot = load_tensor::<Complex<f32>>("doa_86ant_snapshot.npy");
    let hankel =
        Dense::from_fn(&[29, 29, 30], |index| snapshot.entries[index.iter().sum::<usize>()]);
    for_each_type!(check_hooi_error(&hankel, &[2, 2, 2], 0.11339));

    for_each_type!(check_hooi_error(
        &load_tensor::<f32>("amino_fluorescence.npy"),
        &[3, 3, 3],
        0.02446
    ));
    for_each_type!(check_hooi_error(
        &load_tensor::<f32>("birmingham_parking.npy"),
        &[5, 5, 3],
        0.10209
    ));

    let mut motes = load_tensor::<f32>("telosb_motes.npy");
    for_each_type!(check_hooi_error(&motes, &[2, 2, 4, 2], 0.03587));
    for channel in motes.entries.chunks_mut(92 * 48) {
        let mean = channel.iter().sum::<C>() / channel.len() as f64;
        channel.iter_mut().for_each(|entry| *entry -= mean);
    }
    for_each_type!(check_hooi_error(&motes, &[2, 2, 4, 2], 0.22894));
}
