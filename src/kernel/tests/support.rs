//! Operands in every layout, and the checks that all the tests share.

use std::vec::Vec;

use num_complex::Complex;

use crate::base::scalar::{Real, Scalar};
use crate::tensor::{MatMut, MatRef};

#[path = "../../../tests/suite/fenv.rs"]
mod fenv;

pub type C64 = Complex<f64>;

macro_rules! for_each_type {
    ($check:ident) => {{
        $check::<f32>();
        $check::<f64>();
        $check::<num_complex::Complex<f32>>();
        $check::<num_complex::Complex<f64>>();
    }};
}

pub fn is_single<T: Scalar>() -> bool {
    size_of::<T::Real>() == size_of::<f32>()
}

pub fn narrow_real<R: Real>(value: f64) -> R {
    if is_single::<R>() { bytemuck::cast(value as f32) } else { bytemuck::cast(value) }
}

pub fn widen_real<R: Real>(value: R) -> f64 {
    if is_single::<R>() { bytemuck::cast::<R, f32>(value).into() } else { bytemuck::cast(value) }
}

pub fn narrow<T: Scalar>(value: C64) -> T {
    T::from_parts(narrow_real(value.re), narrow_real(value.im))
}

pub fn widen<T: Scalar>(value: T) -> C64 {
    C64::new(widen_real(value.parts().0), widen_real(value.parts().1))
}

pub fn get_epsilon<T: Scalar>() -> f64 {
    widen_real(T::Real::EPSILON)
}

pub fn get_signaling_nan<T: Scalar>() -> T {
    let part = match is_single::<T>() {
        true => bytemuck::cast(0x7fa0_0000u32),
        false => bytemuck::cast(0x7ff4_0000_0000_0000u64),
    };
    T::from_parts(part, part)
}

/// A pseudo-random value with integer parts from -4 to 4, whose sums and products are exact.
pub fn generate_entry<T: Scalar>(seed: usize, i: usize, j: usize) -> C64 {
    let key = (seed as u64) << 48 ^ (i as u64) << 24 ^ j as u64;
    let hash = key.wrapping_mul(0x9e37_79b9_7f4a_7c15);
    let hash = (hash ^ hash >> 32).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32;
    widen(narrow::<T>(C64::new((hash % 9) as f64 - 4.0, (hash / 9 % 9) as f64 - 4.0)))
}

/// Calls a kernel, and fails if it raises a flag that a host may trap.
#[track_caller]
pub fn run_trapped<R>(call: impl FnMut() -> R) -> R {
    let (result, flag) = fenv::run_and_get_flag(call);
    assert_eq!(flag, None);
    result
}

#[track_caller]
pub fn assert_close(actual: C64, expected: C64, abs_tol: f64) {
    assert!(
        (actual - expected).norm() <= abs_tol,
        "{actual} is not within {abs_tol:e} of {expected}"
    );
}

#[derive(Clone, Copy, Debug)]
pub enum Layout {
    RowMajor,
    ColumnMajor,
    /// Contiguous rows with gaps between them.
    PaddedRows,
    /// Gaps between all entries, and the rows in reverse order.
    Strided,
}

pub const LAYOUTS: [Layout; 4] =
    [Layout::RowMajor, Layout::ColumnMajor, Layout::PaddedRows, Layout::Strided];

/// A matrix inside a buffer of signaling NaNs.
pub struct Operand<T: Scalar> {
    buffer: Vec<T::Real>,
    /// The index in `buffer` of the first real number of entry (0, 0).
    origin: usize,
    pub shape: [usize; 2],
    strides: [isize; 2],
}

impl<T: Scalar> Operand<T> {
    const MARGIN: usize = 32;

    /// A matrix of signaling NaNs, whose address is `misalignment` real numbers past a 64-byte boundary.
    pub fn allocate(shape @ [rows, cols]: [usize; 2], layout: Layout, misalignment: usize) -> Self {
        let (strides, first_entry, len) = match layout {
            Layout::RowMajor => ([cols as isize, 1], 0, rows * cols),
            Layout::ColumnMajor => ([1, rows as isize], 0, rows * cols),
            Layout::PaddedRows => ([cols as isize + 3, 1], 0, rows * (cols + 3)),
            Layout::Strided => ([-2, 2 * rows as isize + 1], 2 * rows, (2 * rows + 1) * cols),
        };
        let part_count = size_of::<T>() / size_of::<T::Real>();
        let buffer = std::vec![get_signaling_nan::<T::Real>(); len * part_count + 4 * Self::MARGIN];
        let aligned = Self::MARGIN + buffer.as_ptr().align_offset(64);
        Self {
            buffer,
            origin: aligned + misalignment % 16 + first_entry * part_count,
            shape,
            strides,
        }
    }

    pub fn from_fn(
        shape: [usize; 2],
        layout: Layout,
        misalignment: usize,
        get_entry: impl Fn(usize, usize) -> C64,
    ) -> Self {
        let mut operand = Self::allocate(shape, layout, misalignment);
        let mut matrix = operand.view_mut();
        iterate_indices(shape).for_each(|(i, j)| matrix.set(i, j, narrow(get_entry(i, j))));
        operand
    }

    /// A matrix of `generate_entry(seed, ..)`. The seed is also its misalignment.
    pub fn generate(shape: [usize; 2], layout: Layout, seed: usize) -> Self {
        Self::from_fn(shape, layout, seed, |i, j| generate_entry::<T>(seed, i, j))
    }

    pub fn view(&self) -> MatRef<'_, T> {
        // SAFETY: `allocate` has sized the buffer for these strides, and `T` has the alignment of its parts.
        unsafe {
            MatRef::from_raw(self.buffer.as_ptr().add(self.origin).cast(), self.shape, self.strides)
        }
    }

    pub fn view_mut(&mut self) -> MatMut<'_, T> {
        // SAFETY: as in `view`, and the entries are distinct.
        unsafe {
            MatMut::from_raw(
                self.buffer.as_mut_ptr().add(self.origin).cast(),
                self.shape,
                self.strides,
            )
        }
    }

    pub fn get(&self, i: usize, j: usize) -> C64 {
        widen(self.view().at(i, j))
    }

    /// Checks the entries for which `get_expected` has a value, and that nothing outside has been written.
    #[track_caller]
    pub fn assert_entries(
        mut self,
        abs_tol: f64,
        get_expected: impl Fn(usize, usize) -> Option<C64>,
    ) {
        for (i, j) in iterate_indices(self.shape) {
            let actual = self.get(i, j);
            let (shape, strides) = (self.shape, self.strides);
            if let Some(expected) = get_expected(i, j) {
                assert!(
                    (actual - expected).norm() <= abs_tol,
                    "entry ({i}, {j}) of {shape:?} with strides {strides:?} is {actual}, not {expected}"
                );
            }
            self.view_mut().set(i, j, get_signaling_nan());
        }
        let poison = get_signaling_nan::<T::Real>();
        assert!(
            self.buffer.iter().all(|part| bytemuck::bytes_of(part) == bytemuck::bytes_of(&poison))
        );
    }
}

pub fn iterate_indices([rows, cols]: [usize; 2]) -> impl Iterator<Item = (usize, usize)> {
    (0..rows).flat_map(move |i| (0..cols).map(move |j| (i, j)))
}
