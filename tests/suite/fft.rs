//! The FFT against the defining sum.

use std::f64::consts::TAU;

use tenslet::{Complex, ErrorKind, MatRef, Real, fft};

use crate::support::{TestScalar, create_rng, generate_gaussian, get_error_message, narrow_matrix};

fn check_against_direct_sum<R: Real>()
where
    Complex<R>: TestScalar<Real = R>,
{
    let mut rng = create_rng(1);
    for (row_count, column_count) in (0..10).map(|bit_count| (1 << bit_count, 1 + bit_count % 3)) {
        let a = generate_gaussian::<Complex<R>>(&mut rng, row_count, column_count);
        let mut out = vec![Complex::<R>::nan(); a.len()];
        fft(&narrow_matrix::<Complex<R>>(&a), &mut out).unwrap();
        for (index, bin) in out.iter().enumerate().step_by(1 + a.len() / 200) {
            let (k, j) = (index / column_count, index % column_count);
            let get_phase = |n| -TAU * (k * n % row_count) as f64 / row_count as f64;
            let expected: Complex<f64> =
                (0..row_count).map(|n| a[(n, j)] * Complex::cis(get_phase(n))).sum();
            assert_below!(
                (bin.widen() - expected).norm(),
                16.0 * Complex::<R>::EPS * a.column(j).norm()
            );
        }
    }
}

#[test]
fn fft_matches_direct_sum() {
    check_against_direct_sum::<f32>();
    check_against_direct_sum::<f64>();
}

#[test]
fn fft_rejects_invalid_input_before_writing() {
    let mut out = [Complex::ONE; 16];
    let mut call_fft = |value: f32, row_count, out_len| {
        let a = [Complex::new(value, 0.0); 16];
        fft(MatRef::new(&a, row_count, 1).unwrap(), &mut out[..out_len])
    };
    assert_eq!(
        get_error_message(call_fft(1.0, 12, 16)),
        "a: mode 0 has size 12, which is not a power of two"
    );
    assert_eq!(get_error_message(call_fft(1.0, 16, 15)), "out: holds 15 elements but needs 16");
    assert_eq!(call_fft(f32::NAN, 16, 16).unwrap_err().kind, ErrorKind::NotFinite);
    assert_eq!(call_fft(f32::MAX / 10.0, 16, 16).unwrap_err().kind, ErrorKind::Overflow);
    assert_eq!(out, [Complex::ONE; 16]);
}
