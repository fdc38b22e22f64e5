//! The shapes and the memory layout of a train's cores.

use core::mem::swap;
use core::slice;

use crate::base::error::{Argument, Error, ErrorKind, Result, check_len, check_positive, tri};
use crate::base::scalar::Scalar;
use crate::base::slices::SliceAccess;
use crate::base::workspace::{checked_size, max, min, saturating_mul};
use crate::kernel::{Update, gemm};
use crate::tensor::shape::{
    check_dims, check_order, check_same_order, check_size, count_entries, get_size, split_at_mode,
};
use crate::tensor::{MatMut, MatRef};

/// The settings of a compression to fixed ranks.
#[derive(Clone, Copy)]
pub struct CompressionParams {
    pub max_rank: usize,
    /// The orthogonality center: the cores before it are left-orthonormal, and those after it
    /// right-orthonormal.
    pub center: usize,
}

/// The direction in which a sweep visits the cores.
#[derive(Clone, Copy, PartialEq)]
pub enum Direction {
    LeftToRight,
    RightToLeft,
}

/// The mode that a sweep visits at `step`: up from the first mode, then down from the last to `center`.
pub const fn get_sweep_mode(step: usize, center: usize, order: usize) -> usize {
    if step < center { step } else { order - 1 - (step - center) }
}

/// The smallest of `max_rank` and the two sizes of the unfolding at `bond`.
pub const fn get_max_bond_rank(dims: &[usize], max_rank: usize, bond: usize) -> usize {
    let [outer, size, inner] = split_at_mode(dims, bond);
    min(max_rank, min(outer, saturating_mul(size, inner)))
}

/// A maximum rank for each bond. The last value also holds for all later bonds.
#[derive(Clone, Copy)]
pub struct MaxRanks<'a>(&'a [usize]);

impl<'a> MaxRanks<'a> {
    pub const fn from_uniform(max_rank: &'a usize) -> Self {
        Self(slice::from_ref(max_rank))
    }

    /// Checks `dims`, and one `max_rank` for all bonds.
    pub const fn try_from_uniform(dims: &[usize], max_rank: &'a usize) -> Result<Self> {
        tri!(check_dims(Argument::Dims, dims));
        tri!(check_positive(Argument::MaxRank, *max_rank));
        Ok(Self::from_uniform(max_rank))
    }

    /// Checks `dims`, and that `max_ranks` has a value for each bond.
    pub const fn try_from_list(dims: &[usize], max_ranks: &'a [usize]) -> Result<Self> {
        tri!(check_dims(Argument::Dims, dims));
        tri!(check_same_order(Argument::MaxRank, max_ranks.len().saturating_sub(1), dims.len()));
        tri!(check_bond_ranks(Argument::MaxRank, dims, max_ranks));
        Ok(Self(max_ranks))
    }

    /// The largest rank that a compression can give `bond`.
    pub const fn get_bond_rank(self, dims: &[usize], bond: usize) -> usize {
        get_max_bond_rank(dims, get_size(self.0, min(bond, self.0.len().wrapping_sub(1))), bond)
    }

    /// The largest rank that a compression can give any bond.
    pub const fn find_largest_rank(self, dims: &[usize]) -> usize {
        let (mut largest, mut bond) = (1, 1);
        while bond < dims.len() {
            largest = max(largest, self.get_bond_rank(dims, bond));
            bond += 1;
        }
        largest
    }

    /// The number of entries in the cores at the largest ranks, saturating.
    pub const fn count_train_entries(self, dims: &[usize]) -> usize {
        let (mut len, mut left_rank, mut mode) = (0usize, 1, 0);
        while mode < dims.len() {
            let right_rank = self.get_bond_rank(dims, mode + 1);
            len = len.saturating_add(count_entries(&[left_rank, dims[mode], right_rank]));
            (left_rank, mode) = (right_rank, mode + 1);
        }
        len
    }
}

/// The number of elements in the cores of any train of shape `dims` with ranks up to `max_rank`.
pub const fn train_len(dims: &[usize], max_rank: usize) -> Result<usize> {
    let max_ranks = tri!(MaxRanks::try_from_uniform(dims, &max_rank));
    checked_size(Argument::Cores, max_ranks.count_train_entries(dims))
}

/// The number of elements of `cores` in [`tt_svd_with_ranks`](crate::tt_svd_with_ranks).
pub const fn train_len_with_ranks(dims: &[usize], max_ranks: &[usize]) -> Result<usize> {
    let max_ranks = tri!(MaxRanks::try_from_list(dims, max_ranks));
    checked_size(Argument::Cores, max_ranks.count_train_entries(dims))
}

/// [`train_len`] without its checks.
pub const fn count_max_train_entries(dims: &[usize], max_rank: usize) -> usize {
    MaxRanks::from_uniform(&max_rank).count_train_entries(dims)
}

/// Checks that no mode or bond is empty, and that the first and the last rank are 1.
#[inline(always)]
const fn check_bond_ranks(argument: Argument, dims: &[usize], ranks: &[usize]) -> Result<()> {
    tri!(check_size(argument, 0, get_size(ranks, 0), 1));
    tri!(check_size(argument, dims.len(), get_size(ranks, dims.len()), 1));
    let mut mode = 0;
    while mode < dims.len() {
        if dims[mode] == 0 {
            return Err(Error::new(ErrorKind::EmptyMode, Argument::Dims).in_mode(mode));
        } else if get_size(ranks, mode) == 0 {
            return Err(Error::new(ErrorKind::Rank, argument).in_mode(mode));
        }
        mode += 1;
    }
    Ok(())
}

/// Checks the shape of a train, whose tensor may exceed the address space. Returns the length of its cores.
pub const fn check_train_shape(dims: &[usize], ranks: &[usize]) -> Result<usize> {
    tri!(check_order(Argument::Dims, dims.len()));
    tri!(check_len(Argument::Ranks, ranks.len(), dims.len() + 1));
    tri!(check_bond_ranks(Argument::Ranks, dims, ranks));
    checked_size(Argument::Cores, compute_core_offset(dims, ranks, dims.len()))
}

const fn count_core_entries(dims: &[usize], ranks: &[usize], mode: usize) -> usize {
    let rank_product = saturating_mul(get_size(ranks, mode), get_size(ranks, mode + 1));
    saturating_mul(rank_product, get_size(dims, mode))
}

/// The number of entries in the cores before `mode`, saturating.
#[inline(never)]
pub const fn compute_core_offset(dims: &[usize], ranks: &[usize], mut mode: usize) -> usize {
    let mut offset = 0usize;
    while mode > 0 {
        mode -= 1;
        offset = offset.saturating_add(count_core_entries(dims, ranks, mode));
    }
    offset
}

/// The sizes that the workspace of an operation on a train depends on.
pub struct LargestSizes {
    pub rank: usize,
    pub core_len: usize,
}

pub const fn find_largest_sizes(dims: &[usize], ranks: &[usize]) -> LargestSizes {
    let (mut largest, mut mode) = (LargestSizes { rank: 1, core_len: 1 }, 0);
    while mode < dims.len() {
        largest.rank = max(largest.rank, get_size(ranks, mode));
        largest.core_len = max(largest.core_len, count_core_entries(dims, ranks, mode));
        mode += 1;
    }
    largest
}

/// One core: a row-major `left_rank` × `size` × `right_rank` tensor at the start of `entries`.
#[derive(Clone, Copy)]
pub struct Core<'a, T> {
    pub left_rank: usize,
    pub size: usize,
    pub right_rank: usize,
    pub entries: &'a [T],
}

impl<'a, T: Scalar> Core<'a, T> {
    /// The matrix with a column for each index of the right bond.
    pub fn get_left_unfolding(&self) -> MatRef<'a, T> {
        MatRef::dense(self.entries, self.left_rank * self.size, self.right_rank)
    }

    /// The matrix with a row for each index of the left bond.
    pub fn get_right_unfolding(&self) -> MatRef<'a, T> {
        MatRef::dense(self.entries, self.left_rank, self.size * self.right_rank)
    }

    /// Extends `product`, a partial product with `rows` rows, by this core.
    #[inline(never)]
    pub fn extend_product(&self, product: &[T], rows: usize, direction: Direction, out: &mut [T]) {
        let Self { left_rank, size, right_rank, entries } = *self;
        let (a, b, [m, k, n]) = match direction {
            Direction::LeftToRight => (product, entries, [rows, left_rank, size * right_rank]),
            Direction::RightToLeft => (entries, product, [left_rank * size, right_rank, rows]),
        };
        let (a, b) = (MatRef::dense(a, m, k), MatRef::dense(b, k, n));
        gemm(MatMut::dense(out, m, n), Update::Assign, a, b);
    }
}

/// A partial product of consecutive cores from one end of a train. It has a row for each index of their modes,
/// and a column for each index of the open bond. It is stored like a core, so column-major from the right.
#[inline(always)]
pub fn view_product<T: Scalar>(
    entries: &[T],
    [rows, rank]: [usize; 2],
    direction: Direction,
) -> MatRef<'_, T> {
    match direction {
        Direction::LeftToRight => MatRef::dense(entries, rows, rank),
        Direction::RightToLeft => MatRef::dense(entries, rank, rows).transpose(),
    }
}

/// The cores of a train, packed in `entries`. `ranks` has the rank of each bond.
#[derive(Clone, Copy, Debug)]
pub struct Cores<'a, T> {
    pub dims: &'a [usize],
    pub ranks: &'a [usize],
    pub entries: &'a [T],
}

impl<'a, T: Scalar> Cores<'a, T> {
    /// The left rank, the size and the right rank of a core.
    pub fn get_shape(&self, mode: usize) -> [usize; 3] {
        [get_size(self.ranks, mode), get_size(self.dims, mode), get_size(self.ranks, mode + 1)]
    }

    pub fn get_entries_from(&self, mode: usize) -> &'a [T] {
        self.entries.get_range(compute_core_offset(self.dims, self.ranks, mode)..)
    }

    #[inline(never)]
    pub fn get_core(&self, mode: usize) -> Core<'a, T> {
        let [left_rank, size, right_rank] = self.get_shape(mode);
        Core { left_rank, size, right_rank, entries: self.get_entries_from(mode) }
    }

    #[inline(never)]
    pub fn get_left_unfolding(&self, mode: usize) -> MatRef<'a, T> {
        self.get_core(mode).get_left_unfolding()
    }

    #[inline(never)]
    pub fn get_right_unfolding(&self, mode: usize) -> MatRef<'a, T> {
        self.get_core(mode).get_right_unfolding()
    }

    /// Writes the partial product of the cores from one end to `bond` to `out`, and returns its number of rows.
    /// The products on the way alternate between `scratch` and `out`.
    #[inline(never)]
    pub fn contract(
        &self,
        direction: Direction,
        bond: usize,
        out: &mut [T],
        scratch: &mut [T],
    ) -> usize {
        let is_forward = direction == Direction::LeftToRight;
        let core_count = if is_forward { bond } else { self.dims.len() - bond };
        let (mut current, mut next) =
            if core_count % 2 == 0 { (out, scratch) } else { (scratch, out) };
        current.set_element(0, T::ONE);
        let mut rows = 1;
        for step in 0..core_count {
            let core = self.get_core(if is_forward { step } else { self.dims.len() - 1 - step });
            core.extend_product(current, rows, direction, next);
            rows *= core.size;
            swap(&mut current, &mut next);
        }
        rows
    }
}
