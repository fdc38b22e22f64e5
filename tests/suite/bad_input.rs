//! Bad input gets an error that names the argument, and no output is written.

use tenslet::{MatMut, MatRef, Options, Tucker, View};

use crate::support::*;

#[test]
fn view_constructors_reject_bad_shapes() {
    let data = [0f32; 6];
    assert_eq!(get_error_message(View::new(&data, &[3, 0])), "dims: mode 1 has size 0");
    assert_eq!(get_error_message(View::new(&data, &[])), "dims: order 0 is not from 1 to 32");
    assert_eq!(get_error_message(View::new(&data, &[1; 33])), "dims: order 33 is not from 1 to 32");
    assert_eq!(
        get_error_message(View::new(&data, &[usize::MAX / 2, 4])),
        "dims: size overflows the address space"
    );
    assert_eq!(get_error_message(View::new(&data, &[2, 4])), "data: holds 6 elements but needs 8");
    assert_eq!(
        get_error_message(View::with_strides(&data, &[2, 3], &[-4, 1])),
        "data: holds 6 elements but needs 7"
    );
    assert_eq!(
        get_error_message(View::with_strides(&data, &[2, 3], &[1])),
        "strides: is for 1 modes, not 2"
    );
    assert_eq!(
        get_error_message(MatRef::with_strides(&data, [2, 3], [1, isize::MIN])),
        "strides: size overflows the address space"
    );
}

#[test]
fn tucker_fits_reject_bad_input_without_writing() {
    fn check<T: TestScalar>() {
        let (dims, ranks, sentinel) = ([4, 3, 2], [2, 2, 2], T::narrow(7.0.into()));
        for method in METHODS {
            let work_len = method.workspace_len(&dims, &ranks).unwrap();
            let run_rejected_fit = |entry: C, ranks: &[usize], lens: [usize; 3], options| {
                let mut data = [T::ONE; 24];
                (data[3], data[23]) = (T::narrow(entry), T::narrow(entry));
                let mut buffers = lens.map(|len| vec![sentinel; len]);
                let result = method.call(
                    View::new(&data, &dims).unwrap(),
                    ranks,
                    buffers.each_mut().map(|buffer| &mut buffer[..]),
                    options,
                );
                assert!(buffers.iter().flatten().all(|&entry| entry == sentinel));
                get_error_message(result)
            };
            let (lens, one, default_options) = ([8, 18, work_len], C::ONE, Options::default);
            assert_eq!(
                run_rejected_fit(one, &[4, 3, 5], lens, default_options()),
                "ranks: rank 5 exceeds size 2 of mode 2"
            );
            assert_eq!(
                run_rejected_fit(one, &[2, 0, 2], lens, default_options()),
                "ranks: rank of mode 1 is 0"
            );
            assert_eq!(
                run_rejected_fit(one, &[2, 2], lens, default_options()),
                "ranks: is for 2 modes, not 3"
            );
            assert_eq!(
                run_rejected_fit(one, &ranks, [7, 18, work_len], default_options()),
                "core: holds 7 elements but needs 8"
            );
            assert_eq!(
                run_rejected_fit(one, &ranks, [8, 17, work_len], default_options()),
                "factors: holds 17 elements but needs 18"
            );
            assert_eq!(
                run_rejected_fit(one, &ranks, [8, 18, work_len - 1], default_options()),
                format!("work: holds {} elements but needs {work_len}", work_len - 1)
            );
            for non_finite in [f64::NAN, f64::INFINITY, f64::NEG_INFINITY] {
                let entry = if T::COMPLEX { C::new(1.0, non_finite) } else { non_finite.into() };
                assert_eq!(
                    run_rejected_fit(entry, &ranks, lens, default_options()),
                    "x: contains NaN or infinity"
                );
            }
            let max_value = T::widen_real(<T::Real as tenslet::Real>::MAX);
            assert_eq!(
                run_rejected_fit(max_value.into(), &ranks, lens, default_options()),
                "x: values are out of range: the result would overflow"
            );
            if method != Method::Hosvd {
                assert_eq!(
                    run_rejected_fit(
                        one,
                        &ranks,
                        lens,
                        Options { tol: T::narrow_real(-1.0), ..default_options() }
                    ),
                    "tol: setting is out of range"
                );
            }
        }
    }
    for_each_type!(check());
}

#[test]
fn warm_start_must_be_finite() {
    let (mut core, mut factors, mut work) = ([0.0], [1.0, 0.0, 1.0, f64::NAN], [0.0; 999]);
    let options = Options { warm_start: true, ..Options::default() };
    let result = tenslet::hooi(
        View::new(&[1.0; 4], &[2, 2]).unwrap(),
        &[1, 1],
        &mut core,
        &mut factors,
        options,
        &mut work,
    );
    assert_eq!(get_error_message(result), "factors: contains NaN or infinity");
}

#[test]
fn matrix_routines_reject_bad_input_without_writing() {
    let (mut out, mut s, work) = ([7f32; 6], [7f32; 2], &mut [0f32; 999]);
    let matrix = |data, rows, cols| MatRef::new(data, rows, cols).unwrap();
    let (valid, non_finite, tiny) = (
        matrix(&[1.0, 2.0, 3.0, 4.0, 5.0, 7.0], 3, 2),
        matrix(&[f32::NAN; 6], 3, 2),
        matrix(&[1e-42; 6], 3, 2),
    );
    macro_rules! out {
        ($rows:literal, $cols:literal) => {
            MatMut::new(&mut out, $rows, $cols).unwrap()
        };
    }
    assert_eq!(
        get_error_message(tenslet::singular_values(non_finite, &mut s, work)),
        "a: contains NaN or infinity"
    );
    assert_eq!(
        get_error_message(tenslet::singular_values(valid, &mut s[..1], work)),
        "s: holds 1 elements but needs 2"
    );
    assert_eq!(
        get_error_message(tenslet::singular_values(
            &nalgebra::DMatrix::<f32>::zeros(3, 0),
            &mut s,
            work
        )),
        "a: mode 1 has size 0"
    );
    assert_eq!(
        get_error_message(tenslet::svd_parts(valid, Some(out!(2, 3)), &mut s, None, work)),
        "u: mode 0 has size 2, not 3"
    );
    assert_eq!(
        get_error_message(tenslet::polar(non_finite, out!(3, 2), work)),
        "a: contains NaN or infinity"
    );
    assert_eq!(
        get_error_message(tenslet::lstsq(valid, non_finite, out!(2, 2), None, work)),
        "b: contains NaN or infinity"
    );
    assert_eq!(
        get_error_message(tenslet::lstsq(valid, valid.transpose(), out!(2, 3), None, work)),
        "b: mode 0 has size 2, not 3"
    );
    assert_eq!(
        get_error_message(tenslet::pinv(valid, out!(2, 3), Some(f32::NAN), work)),
        "rcond: setting is out of range"
    );
    assert_eq!(
        get_error_message(tenslet::pinv(tiny, out!(2, 3), None, work)),
        "a: values are out of range: the result would overflow"
    );
    assert_eq!(
        get_error_message(tenslet::l1_pca(valid.transpose(), out!(2, 3), Options::default(), work)),
        "rank: rank 3 exceeds size 2 of mode 0"
    );
    assert_eq!(
        get_error_message(tenslet::mode_product(valid, 2, valid, &mut out)),
        "mode: 2 is not below 2"
    );
    assert_eq!(
        get_error_message(tenslet::mode_product(valid, 0, valid, &mut out)),
        "a: mode 1 has size 2, not 3"
    );

    let model = Tucker::new(&[3, 2], &[1, 1], &[1.0], &[0.5; 5]).unwrap();
    assert_eq!(
        get_error_message(model.reconstruct(&mut out[..5], work)),
        "out: holds 5 elements but needs 6"
    );
    assert_eq!(
        get_error_message(model.reconstruct_slab(1, 2, &mut out, work)),
        "index: 2 is not below 2"
    );
    assert_eq!(
        get_error_message(model.project(valid.transpose(), &mut out, work)),
        "x: mode 1 has size 3, not 2"
    );
    assert_eq!(
        get_error_message(model.project(non_finite, &mut out, work)),
        "x: contains NaN or infinity"
    );
    assert_eq!((out, s), ([7.0; 6], [7.0; 2]));
}
