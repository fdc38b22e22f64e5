//! Valid input raises no invalid, divide-by-zero or overflow flag, so a host may trap them.

use std::collections::BTreeMap;

use tenslet::*;

use crate::fenv::run_and_get_flag;
use crate::oracle::Dense;
use crate::support::*;

/// For each routine and flag, the inputs on which the routine raises it.
type Failures = BTreeMap<String, Vec<String>>;

/// Runs routines on one input, and records those that raise a flag.
struct Recorder<'a, T> {
    failures: &'a mut Failures,
    input_name: String,
    /// What outputs and workspaces hold before a call.
    poison: T,
    /// Whether a result may be out of range, for which the input is not valid.
    may_overflow: bool,
}

impl<T: TestScalar> Recorder<'_, T> {
    fn allocate(&self, len: usize) -> Vec<T> {
        vec![self.poison; len]
    }

    /// Calls a routine with a poisoned workspace, and returns whether it accepted the input.
    fn run<R>(
        &mut self,
        name: &str,
        work_len: Result<usize>,
        mut call: impl FnMut(&mut [T]) -> Result<R>,
    ) -> bool {
        let mut work = self.allocate(work_len.unwrap());
        let (result, flag) = run_and_get_flag(|| call(&mut work).map(drop));
        match (result, flag) {
            // A dictionary with a zero atom is not valid input.
            (Err(error), _) if error.argument == Argument::Dictionary => {}
            (Err(error), _) => assert!(
                self.may_overflow && error.kind == ErrorKind::Overflow,
                "{name}, {}: {error}",
                self.input_name
            ),
            (Ok(()), Some(flag)) => self
                .failures
                .entry(format!("{name}: {flag}"))
                .or_default()
                .push(self.input_name.clone()),
            (Ok(()), None) => {}
        }
        result.is_ok()
    }
}

/// Calls `check` on tensors of each shape: ordinary, rank-deficient, sparse and zero, and scaled over the whole range.
fn check_inputs<T: TestScalar>(
    failures: &mut Failures,
    shapes: &[&[usize]],
    check: fn(&mut Recorder<'_, T>, View<'_, T>, &[T]),
) {
    let (max, rng) = (T::widen_real(T::Real::MAX), &mut create_rng(0));
    let signaling_nan = match T::is_single() {
        true => bytemuck::cast(0x7fa0_0000u32),
        false => bytemuck::cast(0x7ff4_0000_0000_0000u64),
    };
    let mut poisons =
        [signaling_nan, T::Real::MAX].map(|part| T::from_parts(part, part)).into_iter().cycle();
    for &dims in shapes {
        let rank_one = vec![1; dims.len()];
        let inputs = [
            ("gaussian", Dense::generate_gaussian::<T>(rng, dims)),
            ("noisy rank 2", Dense::generate_low_rank::<T>(rng, dims, &vec![2; dims.len()], 0.01)),
            ("rank 1", Dense::generate_low_rank::<T>(rng, dims, &rank_one, 0.0)),
            ("constant", Dense::from_fn(dims, |_| C::ONE)),
            (
                "diagonal",
                Dense::from_fn(dims, |index| {
                    f64::from(index.iter().all(|&i| i == index[0])).into()
                }),
            ),
            ("zero", Dense::from_fn(dims, |_| C::ZERO)),
        ];
        for (kind, x) in inputs {
            // Both ends of the range, and those of the range of the squares.
            let norms = [
                1.0,
                max / 8.0,
                2.0 * max.sqrt(),
                max.sqrt() / 1e4,
                0.5 / max.sqrt(),
                64.0 / max,
                1e-3 / max,
            ];
            for norm in norms.into_iter().take(if kind == "zero" { 1 } else { norms.len() }) {
                let entries = x.scale::<C>(1.0 / x.norm().max(1e-9)).scale::<T>(norm).narrow::<T>();
                let input_name =
                    format!("{} {dims:?} {kind} of norm {norm:.0e}", std::any::type_name::<T>());
                let (poison, may_overflow) = (poisons.next().unwrap(), norm != 1.0);
                let mut recorder = Recorder { failures, input_name, poison, may_overflow };
                check(&mut recorder, View::new(&entries, dims).unwrap(), &entries);
            }
        }
    }
}

fn assert_no_failure(failures: &Failures) {
    let describe = |(name, inputs): (&String, &Vec<String>)| {
        format!(
            "{name} on {} inputs, such as {:?}\n",
            inputs.len(),
            inputs.iter().step_by(inputs.len().div_ceil(5)).collect::<Vec<_>>()
        )
    };
    assert!(failures.is_empty(), "{}", failures.iter().map(describe).collect::<String>());
}

fn create_options<T: TestScalar>() -> Options<'static, T::Real> {
    Options { max_iter: 4, ..Options::default() }
}

fn view_mut<T: TestScalar>(entries: &mut [T], rows: usize, cols: usize) -> MatMut<'_, T> {
    MatMut::new(entries, rows, cols).unwrap()
}

const MATRIX_SHAPES: [&[usize]; 5] = [&[3, 3], &[32, 8], &[7, 19], &[40, 40], &[300, 21]];
const TENSOR_SHAPES: [&[usize]; 3] = [&[4, 3, 3], &[16, 8, 6], &[41, 5, 3, 9]];

fn run_matrix_routines<T: TestScalar>(
    recorder: &mut Recorder<'_, T>,
    x: View<'_, T>,
    entries: &[T],
) {
    let (m, n) = (x.dims()[0], x.dims()[1]);
    let (a, k, mut s) = (MatRef::new(entries, m, n).unwrap(), m.min(n), vec![T::Real::MAX; n]);
    let allocate = {
        let poison = recorder.poison;
        move || vec![poison; m * n]
    };
    let b = MatRef::with_strides(entries, [m, 2], [1, 1]).unwrap();
    recorder.run("svd", svd_workspace(m, n), |work| {
        svd(a, view_mut(&mut allocate(), m, k), &mut s, view_mut(&mut allocate(), k, n), work)
    });
    recorder.run("singular_values", svd_workspace(m, n), |work| singular_values(a, &mut s, work));
    recorder.run("polar", polar_workspace(m, n), |work| {
        polar(a, view_mut(&mut allocate(), m, n), work)
    });
    recorder.run("pinv", pinv_workspace(m, n), |work| {
        pinv(a, view_mut(&mut allocate(), n, m), None, work)
    });
    recorder.run("lstsq", lstsq_workspace(m, n, 2), |work| {
        lstsq(a, b, view_mut(&mut allocate(), n, 2), None, work)
    });
    recorder.run("l1_pca", l1_pca_workspace(m, n, 2), |work| {
        l1_pca(a, view_mut(&mut allocate(), m, 2), create_options::<T>(), work)
    });

    let (mut support, mut outcomes, tol) = (
        [0; 4],
        [Outcome { atoms: 0, residual: T::Real::MAX, ending: Ending::ATOMS }; 2],
        T::narrow_real(1e-3),
    );
    let harmonic = T::COMPLEX.then_some(Dictionary::Harmonic(2 * m));
    for dictionary in [Dictionary::Stored(a)].into_iter().chain(harmonic) {
        recorder.run("omp", omp_workspace(m, dictionary.stored(), 2, 2), |work| {
            omp(
                dictionary,
                b,
                2,
                tol,
                Code {
                    support: &mut support,
                    coefficients: &mut allocate(),
                    outcomes: &mut outcomes,
                },
                work,
            )
        });
        recorder.run("somp", somp_workspace(m, dictionary.stored(), 2, 2), |work| {
            somp(
                dictionary,
                b,
                2,
                tol,
                Code {
                    support: &mut support,
                    coefficients: &mut allocate(),
                    outcomes: &mut outcomes,
                },
                work,
            )
        });
    }
}

fn run_tucker_routines<T: TestScalar>(
    recorder: &mut Recorder<'_, T>,
    x: View<'_, T>,
    entries: &[T],
) {
    let (dims, options) = (x.dims(), create_options::<T>);
    let ranks = &vec![2; dims.len()];
    let [mut core, mut factors, mut out] =
        [core_len(dims, dims), factors_len(dims, dims), Ok(entries.len())]
            .map(|len| recorder.allocate(len.unwrap()));
    recorder.run("hosvd_to_tolerance", hosvd_to_tolerance_workspace(dims, dims), |work| {
        hosvd_to_tolerance(
            x,
            T::narrow_real(0.05),
            &mut dims.to_vec(),
            &mut core,
            &mut factors,
            work,
        )
    });
    let (alpha, mut weights) = (
        vec![T::narrow_real(1.0 / dims.len() as f64); dims.len()],
        vec![T::Real::MAX; entries.len()],
    );
    recorder.run("reweighted_l1_hooi", reweighted_l1_hooi_workspace(dims, ranks), |work| {
        let reweighting = Reweighting { alpha: &alpha, weights: &mut weights };
        reweighted_l1_hooi(x, ranks, &mut core, &mut factors, reweighting, options(), work)
    });
    let mut has_model = false;
    for method in METHODS.into_iter().rev() {
        has_model =
            recorder.run(&format!("{method:?}"), method.workspace_len(dims, ranks), |work| {
                method.call(x, ranks, [&mut core, &mut factors, work], options())
            });
    }
    assert!(has_model);
    recorder.run("hooi_with_fixed_factors", hooi_workspace(dims, ranks), |work| {
        hooi_with_fixed_factors(x, ranks, &[0], &mut core, &mut factors, options(), work)
    });
    let model = Tucker::new(dims, ranks, &core, &factors).unwrap();
    recorder.run("reconstruct", reconstruct_workspace(dims, ranks), |work| {
        model.reconstruct(&mut out, work)
    });
    recorder.run("reconstruct_slab", reconstruct_slab_workspace(dims, ranks, 1), |work| {
        model.reconstruct_slab(1, 1, &mut out, work)
    });
    recorder
        .run("project", project_workspace(dims, ranks), |work| model.project(x, &mut out, work));
    recorder.run("project_slabs", project_slabs_workspace(dims, ranks, 0, dims[0]), |work| {
        model.project_slabs(x, 0, &mut out, work)
    });
    recorder
        .run("mode_product", Ok(0), |_| mode_product(x, 1, model.factor(1)?.transpose(), &mut out));
}

fn run_robust_routines<T: TestScalar>(
    recorder: &mut Recorder<'_, T>,
    x: View<'_, T>,
    entries: &[T],
) {
    let (dims, ranks) = (x.dims(), &vec![2; x.dims().len()]);
    let missing: Vec<_> = (0..entries.len()).map(|index| index % 7 == 3).collect();
    let [mut core, mut factors, mut cleaned, mut state] = [
        core_len(dims, ranks),
        factors_len(dims, ranks),
        Ok(entries.len()),
        tracker_len(dims, ranks),
    ]
    .map(|len| recorder.allocate(len.unwrap()));
    let (x, mut noise) = (Masked { x, missing: &missing }, None);
    let [mut scores, mut health] = [(); 2].map(|()| vec![T::Real::MAX; entries.len()]);
    recorder.run("robust_tucker", robust_tucker_workspace(dims, ranks), |work| {
        let findings = Findings { scores: &mut scores, health: &mut health, ..Findings::default() };
        robust_tucker(x, ranks, &mut core, &mut factors, findings, create_options::<T>(), work)
            .map(|result| noise = Some(result.1))
    });
    if let (Some(noise), Ok(model)) = (noise, Tucker::new(dims, ranks, &core, &factors)) {
        let frame = View::new(entries, &dims[1..]).unwrap();
        recorder.run("clean", clean_workspace(dims, ranks, 0), |work| {
            model.clean(
                &noise,
                frame,
                0,
                &mut cleaned,
                Findings { scores: &mut scores, ..Findings::default() },
                work,
            )
        });
    }
    recorder.run("tracker", tracker_workspace(dims, ranks), |work| {
        let mut tracker = TuckerTracker::new(dims, ranks, DEFAULT_MEMORY, &mut state)?;
        (0..10).try_for_each(|_| tracker.update(x, &mut cleaned, &mut scores, work).map(drop))
    });
}

fn run_train_routines<T: TestScalar>(
    recorder: &mut Recorder<'_, T>,
    x: View<'_, T>,
    entries: &[T],
) {
    let (dims, tol) = (x.dims(), T::narrow_real(1e-3));
    let (mut ranks, mut cores) =
        (vec![0; dims.len() + 1], recorder.allocate(train_len(dims, 3).unwrap()));
    let (mut max_ranks, mut out) =
        (vec![2; dims.len() + 1], recorder.allocate(entries.len().max(cores.len())));
    (max_ranks[0], max_ranks[dims.len()]) = (1, 1);
    recorder.run("tt_svd_with_ranks", tt_svd_with_ranks_workspace(dims, &max_ranks), |work| {
        tt_svd_with_ranks(x, &max_ranks, tol, &mut ranks, &mut cores, work)
    });
    recorder.run("tt_svd_small", tt_svd_small_workspace(dims, 3), |work| {
        tt_svd_small(x, 3, tol, &mut ranks, &mut cores, work)
    });
    assert!(recorder.run("tt_svd", tt_svd_workspace(dims, 3), |work| tt_svd(
        x,
        3,
        T::narrow_real(0.0),
        &mut ranks,
        &mut cores,
        work
    )));
    let create_train = || Train::new(dims, &ranks, &cores);
    recorder.run("Train::entry", tt_entry_workspace(dims, &ranks), |work| {
        create_train()?.entry(&vec![1; dims.len()], work)
    });
    recorder.run("Train::norm", tt_norm_workspace(dims, &ranks), |work| create_train()?.norm(work));
    recorder.run("Train::reconstruct", tt_reconstruct_workspace(dims, &ranks), |work| {
        create_train()?.reconstruct(&mut out, work)
    });
    recorder.run("Train::round", tt_round_workspace(dims, &ranks), |work| {
        create_train()?.round(2, tol, &mut max_ranks, &mut out, work)
    });
}

fn run_cp_routines<T: TestScalar>(recorder: &mut Recorder<'_, T>, x: View<'_, T>, entries: &[T]) {
    let (dims, rank, options) = (x.dims(), 2, create_options::<T>);
    let [mut weights, mut factors, mut out, mut state] =
        [Ok(rank), cp_factors_len(dims, rank), Ok(entries.len()), jirafe_stream_len(dims, rank)]
            .map(|len| recorder.allocate(len.unwrap()));
    let (mut support, mut frequencies) = ([0; 2], [T::Real::MAX; 2]);
    macro_rules! model {
        () => {
            Cp {
                weights: &mut weights,
                factors: &mut factors,
                support: &mut support,
                frequencies: &mut frequencies,
            }
        };
    }
    if recorder.run("cp_als", cp_als_workspace(dims, rank), |work| {
        cp_als(x, rank, model!(), options(), work)
    }) {
        recorder.run("cp_reconstruct", cp_reconstruct_workspace(dims, rank), |work| {
            cp_reconstruct(dims, &weights, &factors, &mut out, work)
        });
    }
    let atoms = narrow_matrix::<T>(&generate_gaussian::<T>(&mut create_rng(1), dims[1], 12));
    let dictionary =
        if T::COMPLEX { Dictionary::Harmonic(32) } else { Dictionary::Stored((&atoms).into()) };
    let (problem, stored) = (Sparse { x, dictionary, mode: 1 }, dictionary.stored());
    for is_set in [false, true] {
        let how = Jirafe {
            choose_rank: is_set,
            off_grid: is_set && T::COMPLEX,
            polish: true,
            small_workspace: is_set,
        };
        recorder.run("d_jirafe", d_jirafe_workspace(dims, stored, rank, 1, how), |work| {
            d_jirafe(&problem, rank, how, model!(), options(), work)
        });
    }
    recorder.run("d_jirafe_tri_als", d_jirafe_tri_als_workspace(dims, stored, rank, 1), |work| {
        d_jirafe_tri_als(&problem, rank, TriAlsStart::default(), model!(), options(), work)
    });
    let push_len = jirafe_push_workspace(dims, rank);
    if recorder.run("JirafeStream::push", push_len, |work| {
        JirafeStream::new(dims, rank, Some(8), &mut state)?.push(x, work)
    }) {
        let other = state.clone();
        recorder.run("JirafeStream::merge", push_len, |work| {
            JirafeStream::resume(dims, rank, &mut state)?.merge(&other, work)
        });
        recorder.run(
            "JirafeStream::result",
            jirafe_result_workspace(dims, stored, rank, 1),
            |work| {
                JirafeStream::resume(dims, rank, &mut state)?.result(
                    (dictionary, 1),
                    Jirafe::default(),
                    model!(),
                    options(),
                    work,
                )
            },
        );
    }
}

macro_rules! define_tests {
    ($($test:ident: $run:ident on $shapes:ident;)*) => {$(
        #[test]
        fn $test() {
            fn check<T: TestScalar>(failures: &mut Failures) {
                check_inputs::<T>(failures, &$shapes, $run);
            }
            let mut failures = Failures::new();
            for_each_type!(check(&mut failures));
            assert_no_failure(&failures);
        }
    )*};
}

define_tests! {
    matrix_routines_raise_no_flag: run_matrix_routines on MATRIX_SHAPES;
    tucker_routines_raise_no_flag: run_tucker_routines on TENSOR_SHAPES;
    robust_routines_raise_no_flag: run_robust_routines on TENSOR_SHAPES;
    train_routines_raise_no_flag: run_train_routines on TENSOR_SHAPES;
    cp_routines_raise_no_flag: run_cp_routines on TENSOR_SHAPES;
}
