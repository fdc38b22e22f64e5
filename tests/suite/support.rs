//! Runs the library in any scalar type on inputs held in `Complex<f64>`, in which all checks are made.

use nalgebra::DMatrix;
use proptest::test_runner::{Config, RngSeed};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use rand_distr::StandardNormal;
use tenslet::{Complex, Options, Report, Scalar, SimdLevel, View};

use crate::oracle::{Dense, Model};

pub type C = Complex<f64>;
pub type Mat = DMatrix<C>;

pub trait TestScalar: Scalar {
    const EPS: f64;
    fn narrow_real(value: f64) -> Self::Real;
    fn widen_real(value: Self::Real) -> f64;

    fn narrow(value: C) -> Self {
        Self::from_parts(Self::narrow_real(value.re), Self::narrow_real(value.im))
    }

    fn widen(self) -> C {
        C::new(Self::widen_real(self.parts().0), Self::widen_real(self.parts().1))
    }

    fn is_single() -> bool {
        Self::EPS > 1e-10
    }

    fn nan() -> Self {
        Self::narrow(C::new(f64::NAN, f64::NAN))
    }
}

macro_rules! impl_test_scalar {
    ($($scalar:ty: $real:ty),*) => {$(
        impl TestScalar for $scalar {
            const EPS: f64 = <$real>::EPSILON as f64;
            fn narrow_real(value: f64) -> $real {
                value as $real
            }
            fn widen_real(value: $real) -> f64 {
                value.into()
            }
        }
    )*};
}

impl_test_scalar!(f32: f32, f64: f64, Complex<f32>: f32, Complex<f64>: f64);

/// Calls a generic function for each scalar type.
macro_rules! for_each_type {
    ($check:ident($($arg:expr),*)) => {{
        $check::<f32>($($arg),*);
        $check::<f64>($($arg),*);
        $check::<tenslet::Complex<f32>>($($arg),*);
        $check::<tenslet::Complex<f64>>($($arg),*);
    }};
}

macro_rules! assert_below {
    ($value:expr, $bound:expr) => {{
        let (value, bound): (f64, f64) = ($value, $bound);
        assert!(value <= bound, "{} = {value:e} > {bound:e}", stringify!($value));
    }};
}

/// `TENSLET_SIMD` caps the level for a whole run; `make test` runs each.
pub fn read_simd_limit() -> SimdLevel {
    match std::env::var("TENSLET_SIMD").as_deref() {
        Ok("scalar") => SimdLevel::Scalar,
        Ok("avx2") => SimdLevel::Avx2,
        _ => SimdLevel::Avx512,
    }
}

/// The loader calls this before `main`, so no test can run above the limit.
#[used]
#[cfg_attr(target_vendor = "apple", unsafe(link_section = "__DATA,__mod_init_func"))]
#[cfg_attr(windows, unsafe(link_section = ".CRT$XCU"))]
#[cfg_attr(not(any(target_vendor = "apple", windows)), unsafe(link_section = ".init_array"))]
static APPLY_SIMD_LIMIT: extern "C" fn() = {
    extern "C" fn apply_simd_limit() {
        tenslet::limit_simd(read_simd_limit());
    }
    apply_simd_limit
};

/// Seeded, so that every run has the same cases. `PROPTEST_CASES` overrides `count`.
pub fn create_proptest_config(count: u32) -> Config {
    let cases = std::env::var("PROPTEST_CASES").map_or(count, |text| text.parse().unwrap());
    Config {
        cases,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        max_shrink_iters: 0,
        ..Config::default()
    }
}

pub fn create_rng(seed: u64) -> StdRng {
    StdRng::seed_from_u64(seed)
}

pub fn generate_gaussian<T: TestScalar>(rng: &mut StdRng, rows: usize, cols: usize) -> Mat {
    round_matrix::<T>(&Mat::from_fn(rows, cols, |_, _| {
        C::new(rng.sample(StandardNormal), rng.sample(StandardNormal))
    }))
}

pub fn generate_orthonormal<T: TestScalar>(rng: &mut StdRng, rows: usize, cols: usize) -> Mat {
    generate_gaussian::<T>(rng, rows, cols).qr().q()
}

pub fn build_real_matrix(rows: usize, entries: &[f64]) -> Mat {
    Mat::from_row_iterator(rows, entries.len() / rows, entries.iter().map(|&entry| entry.into()))
}

/// Rounds each entry to `T`.
pub fn round_matrix<T: TestScalar>(a: &Mat) -> Mat {
    a.map(|entry| T::narrow(entry).widen())
}

pub fn narrow_matrix<T: TestScalar>(a: &Mat) -> DMatrix<T> {
    a.map(T::narrow)
}

pub fn widen_matrix<T: TestScalar>(a: &DMatrix<T>) -> Mat {
    a.map(T::widen)
}

/// An output or workspace filled with NaN, so that a read of an unwritten element reaches the result.
pub fn allocate_poisoned<T: TestScalar>(len: usize) -> Vec<T> {
    vec![T::nan(); len]
}

pub fn allocate_poisoned_matrix<T: TestScalar>(rows: usize, cols: usize) -> DMatrix<T> {
    DMatrix::from_element(rows, cols, T::nan())
}

/// ‖QᴴQ − I‖ in the Frobenius norm.
pub fn compute_orthogonality_error(q: &Mat) -> f64 {
    (compute_gram(q.as_view()) - Mat::identity(q.ncols(), q.ncols())).norm()
}

/// QᴴQ by pairwise summation: over many rows, a plain sum would be less accurate than the result under test.
fn compute_gram(q: nalgebra::DMatrixView<'_, C>) -> Mat {
    let half = q.nrows() / 2;
    if half < 16 {
        q.adjoint() * q
    } else {
        compute_gram(q.rows_range(..half)) + compute_gram(q.rows_range(half..))
    }
}

/// Checks the documented sign rule.
pub fn assert_phases_fixed(q: &Mat) {
    for column in q.column_iter() {
        let largest = column.iter().map(|entry| entry.norm()).fold(0.0, f64::max);
        assert!(
            column.iter().any(|entry| entry.re >= 0.998 * largest && entry.im.abs() <= 1e-6),
            "{column}"
        );
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Method {
    Hosvd,
    Hooi,
    L1Hosvd,
    L1Hooi,
}

pub const METHODS: [Method; 4] = [Method::Hosvd, Method::Hooi, Method::L1Hosvd, Method::L1Hooi];

impl Method {
    pub fn workspace_len(self, dims: &[usize], ranks: &[usize]) -> tenslet::Result<usize> {
        match self {
            Self::Hosvd => tenslet::hosvd_workspace(dims, ranks),
            Self::Hooi => tenslet::hooi_workspace(dims, ranks),
            Self::L1Hosvd => tenslet::l1_hosvd_workspace(dims, ranks),
            Self::L1Hooi => tenslet::l1_hooi_workspace(dims, ranks),
        }
    }

    pub fn call<T: TestScalar>(
        self,
        x: View<'_, T>,
        ranks: &[usize],
        [core, factors, work]: [&mut [T]; 3],
        options: Options<'_, T::Real>,
    ) -> tenslet::Result<Report<T::Real>> {
        match self {
            Self::Hosvd => tenslet::hosvd(x, ranks, core, factors, work),
            Self::Hooi => tenslet::hooi(x, ranks, core, factors, options, work),
            Self::L1Hosvd => tenslet::l1_hosvd(x, ranks, core, factors, options, work),
            Self::L1Hooi => tenslet::l1_hooi(x, ranks, core, factors, options, work),
        }
    }

    pub fn fit<T: TestScalar>(self, x: &Dense, ranks: &[usize]) -> (Model, Report<T::Real>) {
        self.fit_from::<T>(x, ranks, None, Options::default())
    }

    pub fn fit_from<T: TestScalar>(
        self,
        x: &Dense,
        ranks: &[usize],
        initial_factors: Option<&[Mat]>,
        options: Options<'_, T::Real>,
    ) -> (Model, Report<T::Real>) {
        self.fit_view(
            View::new(&x.narrow::<T>(), &x.dims).unwrap(),
            ranks,
            initial_factors,
            options,
        )
    }

    /// Fits with buffers of exactly the queried sizes.
    pub fn fit_view<T: TestScalar>(
        self,
        x: View<'_, T>,
        ranks: &[usize],
        initial_factors: Option<&[Mat]>,
        options: Options<'_, T::Real>,
    ) -> (Model, Report<T::Real>) {
        let dims = x.dims();
        let mut core = allocate_poisoned(tenslet::core_len(dims, ranks).unwrap());
        let mut factors = initial_factors.map_or_else(
            || allocate_poisoned(tenslet::factors_len(dims, ranks).unwrap()),
            pack_factors,
        );
        let mut work = allocate_poisoned(self.workspace_len(dims, ranks).unwrap());
        let options = Options { warm_start: initial_factors.is_some(), ..options };
        let report = self.call(x, ranks, [&mut core, &mut factors, &mut work], options).unwrap();
        (unpack_model(dims, ranks, &core, &factors), report)
    }
}

pub fn pack_factors<T: TestScalar>(factors: &[Mat]) -> Vec<T> {
    factors
        .iter()
        .flat_map(|factor| narrow_matrix::<T>(&factor.transpose()).as_slice().to_vec())
        .collect()
}

pub fn unpack_model<T: TestScalar>(
    dims: &[usize],
    ranks: &[usize],
    core: &[T],
    factors: &[T],
) -> Model {
    let mut entries = factors.iter().map(|entry| entry.widen());
    let read_factor = |(&rows, &cols): (&usize, &usize)| {
        Mat::from_row_iterator(rows, cols, entries.by_ref().take(rows * cols))
    };
    Model {
        core: Dense::from_slice(ranks, core),
        factors: dims.iter().zip(ranks).map(read_factor).collect(),
    }
}

/// Checks that `call` rejects a workspace of `len - 1` elements, then runs it with exactly `len`.
pub fn run_with_exact_workspace<T: TestScalar, R>(
    len: tenslet::Result<usize>,
    mut call: impl FnMut(&mut [T]) -> tenslet::Result<R>,
) -> tenslet::Result<R> {
    let len = len?;
    if let Some(short_len) = len.checked_sub(1) {
        let error =
            call(&mut allocate_poisoned(short_len)).err().expect("the call must return an error");
        if error.argument == tenslet::Argument::Work {
            assert_eq!((error.given, error.limit), (short_len, len));
        }
    }
    call(&mut allocate_poisoned(len))
}

/// A tensor in memory: row-major, or else column-major with a gap after each entry and mode 0 reversed.
pub struct StoredTensor<T> {
    entries: Vec<T>,
    dims: Vec<usize>,
    strides: Vec<isize>,
}

impl<T: TestScalar> StoredTensor<T> {
    pub fn new(x: &Dense, is_strided: bool) -> Self {
        let (dims, mut entries) = (x.dims.clone(), allocate_poisoned(2 * x.entries.len()));
        let get_stride = |mode: usize| match is_strided {
            true => {
                2 * dims[..mode].iter().product::<usize>() as isize * if mode == 0 { -1 } else { 1 }
            }
            false => dims[mode + 1..].iter().product::<usize>() as isize,
        };
        let strides: Vec<_> = (0..dims.len()).map(get_stride).collect();
        let origin = -strides[0].min(0) * (dims[0] as isize - 1);
        for (flat, &entry) in x.entries.iter().enumerate() {
            let index = crate::oracle::unravel_index(&dims, flat);
            let offset: isize =
                index.iter().zip(&strides).map(|(&i, stride)| i as isize * stride).sum();
            entries[(origin + offset) as usize] = T::narrow(entry);
        }
        Self { entries, dims, strides }
    }

    pub fn view(&self) -> View<'_, T> {
        View::with_strides(&self.entries, &self.dims, &self.strides).unwrap()
    }
}

/// The message of the error that a call must have returned.
pub fn get_error_message<R>(result: tenslet::Result<R>) -> String {
    result.err().expect("the call must return an error").to_string()
}

/// 3 u∘u∘u + ū∘ū∘ū, for u = (1, i) / √2. A fit that omits a conjugation has a large error on it.
pub fn build_conjugate_pair() -> Dense {
    Dense::from_fn(&[2, 2, 2], |index| {
        let term = C::I.powu(index.iter().sum::<usize>() as u32) / 8f64.sqrt();
        3.0 * term + term.conj()
    })
}

pub fn get_bytes<T: TestScalar>(state: &[T]) -> &[u8] {
    bytemuck::cast_slice(state)
}
