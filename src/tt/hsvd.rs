//! TT-HSVD, the hierarchical TT-SVD of Zniyed, Boyer, de Almeida and Favier.
//!
//! A node's most balanced unfolding is C = U S Vᴴ + E. Its left child is U S, which becomes cores whose product
//! Q has orthonormal columns. Its right child is Qᴴ C, where the paper has Vᴴ. So the train is an orthogonal
//! projection of X, and its squared error is at most the sum of all ‖E‖².

use core::mem::swap;
use core::ops::Range;

use super::budget::{ErrorBudget, count_spectra_values};
use super::builder::TrainBuilder;
use super::cores::{Cores, Direction, MaxRanks};
use super::tree::{ModeTree, Node};
use crate::base::error::{InternalResult, Result, tri};
use crate::base::options::Report;
use crate::base::scalar::{Scalar, cast_to_reals};
use crate::base::slices::{SliceAccess, try_split};
use crate::base::workspace::{check_work, max, regions, saturating_mul};
use crate::kernel::{self, Update, copy_block, gemm};
use crate::linalg::norms::{
    NormAccumulator, compute_checked_norm, compute_relative_error, compute_residual_norm,
};
use crate::linalg::orthonormalize::orthonormalize;
use crate::linalg::svd::truncated::{TruncationParams, compute_truncated_svd, truncated_svd_len};
use crate::tensor::shape::get_size;
use crate::tensor::{MatMut, MatRef, ModeOrder, Unfolding, View};

/// Compresses `x` to a [`Train`](crate::Train) by splitting it at its most balanced unfolding, and both
/// factors in the same way.
///
/// The parameters, the outputs and the report are those of [`tt_svd`](crate::tt_svd), and so is the bound on
/// the error. The two trains differ if a split discards anything.
///
/// ```
/// use tenslet::{Tensor, const_size, train_len, tt_hsvd, tt_hsvd_workspace};
///
/// const DIMS: [usize; 4] = [6, 5, 4, 3];
/// let x = Tensor::<f64, 360>::from_fn(&DIMS, |i| i.iter().sum::<usize>() as f64)?;
/// let (mut ranks, mut cores) = ([0; 5], [0.0; const_size(train_len(&DIMS, 4))]);
/// let mut work = [0.0; const_size(tt_hsvd_workspace(&DIMS, 4))];
///
/// let report = tt_hsvd(&x, 4, 1e-12, &mut ranks, &mut cores, &mut work)?;
/// assert!(ranks == [1, 2, 2, 2, 1] && report.error < 1e-12);
/// # Ok::<(), tenslet::Error>(())
/// ```
pub fn tt_hsvd<'a, T: Scalar>(
    x: impl Into<View<'a, T>>,
    max_rank: usize,
    tol: T::Real,
    ranks: &mut [usize],
    cores: &mut [T],
    work: &mut [T],
) -> Result<Report<T::Real>> {
    let x = x.into();
    compress(&x, MaxRanks::try_from_uniform(x.dims(), &max_rank)?, tol, ranks, cores, work)
}

/// [`tt_hsvd`] with a maximum rank for each bond, as in [`tt_svd_with_ranks`](crate::tt_svd_with_ranks).
/// A rank may be lower than there, if the next maximum rank leaves no use for it.
pub fn tt_hsvd_with_ranks<'a, T: Scalar>(
    x: impl Into<View<'a, T>>,
    max_ranks: &[usize],
    tol: T::Real,
    ranks: &mut [usize],
    cores: &mut [T],
    work: &mut [T],
) -> Result<Report<T::Real>> {
    let x = x.into();
    compress(&x, MaxRanks::try_from_list(x.dims(), max_ranks)?, tol, ranks, cores, work)
}

/// The workspace of [`tt_hsvd`], in elements. It includes a copy of the tensor, for a strided input.
pub const fn tt_hsvd_workspace(dims: &[usize], max_rank: usize) -> Result<usize> {
    let max_ranks = tri!(MaxRanks::try_from_uniform(dims, &max_rank));
    plan_hsvd(&ModeTree { dims, max_ranks }).check_total_len()
}

/// The workspace of [`tt_hsvd_with_ranks`], in elements.
pub const fn tt_hsvd_with_ranks_workspace(dims: &[usize], max_ranks: &[usize]) -> Result<usize> {
    let max_ranks = tri!(MaxRanks::try_from_list(dims, max_ranks));
    plan_hsvd(&ModeTree { dims, max_ranks }).check_total_len()
}

regions! {
    struct HsvdRegions {
        spectra,
        /// The stack of tensors, from the root's to that of the current node.
        tensors,
        /// A partial product of Q, and then Qᴴ C.
        product,
        svd,
    }
}

const fn plan_hsvd(tree: &ModeTree<'_>) -> HsvdRegions<usize> {
    let largest_rank = tree.max_ranks.find_largest_rank(tree.dims);
    let spectra = count_spectra_values(tree.dims.len(), largest_rank);
    let tensors = tree.count_max_entries(&tree.get_root());
    let (mut plan, mut bond) = (HsvdRegions { spectra, tensors, product: 0, svd: 0 }, 1);
    while bond < tree.dims.len() {
        let (node, rank) = (tree.find_node(bond), tree.get_max_rank(bond));
        let rows =
            saturating_mul(tree.get_max_rank(node.start), tree.count_indices(node.start, bond));
        let cols = saturating_mul(tree.count_indices(bond, node.end), tree.get_max_rank(node.end));
        let left_offset = tree.get_left_child(&node, bond).offset;
        plan.tensors = max(plan.tensors, left_offset.saturating_add(saturating_mul(rows, rank)));
        plan.product = max(plan.product, saturating_mul(max(rows, cols), rank));
        plan.svd = max(plan.svd, truncated_svd_len(rows, cols, rank));
        bond += 1;
    }
    plan
}

/// Traverses the tree until the budget accepts the ranks: once without a tolerance, and usually once or twice
/// with one.
fn compress<T: Scalar>(
    x: &View<'_, T>,
    max_ranks: MaxRanks<'_>,
    tol: T::Real,
    ranks: &mut [usize],
    cores: &mut [T],
    work: &mut [T],
) -> Result<Report<T::Real>> {
    let (dims, order) = (x.dims(), x.dims().len());
    let tree = ModeTree { dims, max_ranks };
    let plan = plan_hsvd(&tree);
    check_work(work, plan.check_total_len())?;
    let train =
        TrainBuilder::try_new(order, max_ranks.count_train_entries(dims), tol, ranks, cores)?;
    let norm = compute_checked_norm(x)?;
    let HsvdRegions { spectra, tensors, product, svd } = plan.split(work)?;
    let largest_rank = max_ranks.find_largest_rank(dims);
    let mut budget = ErrorBudget::new(tol, norm, order, largest_rank, cast_to_reals(spectra));
    let stack = TensorStack { input: None, input_norm: norm, entries: tensors };
    let mut traversal = Traversal { tree, train, stack, product, svd };
    let row_major = ModeOrder::row_major(order);
    loop {
        traversal.stack.load_root(x, &row_major);
        let train_norm = traversal.run(&mut budget)?;
        if !budget.try_restart_sweep() {
            return Ok(budget.create_report(train_norm));
        }
    }
}

/// The tensors of the nodes from the root to the current one.
struct TensorStack<'a, T: Scalar> {
    /// X as one row, if it can be read in place. Otherwise `entries` starts with a copy.
    input: Option<MatRef<'a, T>>,
    input_norm: T::Real,
    entries: &'a mut [T],
}

/// The unfolding C of a node at the bond that splits it, its norm, and the buffer of its left child.
struct SplitOperands<'a, T: Scalar> {
    c: MatRef<'a, T>,
    norm: T::Real,
    left: &'a mut [T],
}

impl<'a, T: Scalar> TensorStack<'a, T> {
    #[inline(never)]
    fn load_root(&mut self, x: &'a View<'a, T>, row_major: &'a ModeOrder) {
        let flattened = Unfolding::flatten(x, row_major);
        let first_slab = flattened.slab(0);
        let is_dense = flattened.slab_count() == 1 && first_slab.strides()[1] == 1;
        self.input = (is_dense && x.dims().len() > 1).then_some(first_slab);
        if self.input.is_none() {
            let copy = MatMut::dense(self.entries, 1, flattened.cols());
            copy_block(copy, &flattened, [0, 0], T::Real::ONE);
        }
    }

    #[inline(never)]
    fn get_operands(
        &mut self,
        tree: &ModeTree<'_>,
        node: &Node,
        ranks: &[usize],
    ) -> InternalResult<SplitOperands<'_, T>> {
        let bond = tree.find_split(node);
        let rows = get_size(ranks, node.start) * tree.count_indices(node.start, bond);
        let cols = tree.count_indices(bond, node.end) * get_size(ranks, node.end);
        let (below, left) = try_split(self.entries, tree.get_left_child(node, bond).offset)?;
        let is_root = node.end - node.start == tree.dims.len();
        let c = match self.input {
            Some(input) if is_root => input.reshape_row(cols),
            _ => MatRef::dense(below.get_range(node.offset..), rows, cols),
        };
        Ok(SplitOperands { c, norm: if is_root { self.input_norm } else { kernel::norm(c) }, left })
    }
}

struct Traversal<'a, T: Scalar> {
    tree: ModeTree<'a>,
    /// The rank of a bond is set when it splits its node. The core before it may lower that rank.
    train: TrainBuilder<'a, T>,
    stack: TensorStack<'a, T>,
    product: &'a mut [T],
    svd: &'a mut [T],
}

impl<T: Scalar> Traversal<'_, T> {
    /// Visits the nodes depth first, so that the cores are completed in order. Returns the train's norm.
    #[inline(never)]
    fn run(&mut self, budget: &mut ErrorBudget<'_, T::Real>) -> InternalResult<T::Real> {
        let (mut node, mut error) = (self.tree.get_root(), NormAccumulator::new());
        self.train.clear();
        loop {
            let is_right_leaf = node.end == node.start + 1;
            while node.end > node.start + 1 {
                node = self.split_node(&node, budget)?;
            }
            let core_len = self.write_core(&node, is_right_leaf);
            if node.end == self.tree.dims.len() {
                budget.set_discarded_norm(error.get_norm());
                return Ok(self.train.compute_center_norm(core_len));
            }
            let parent = self.tree.find_node(node.end);
            error.add(self.project_node(&parent, node.end)?);
            node = self.tree.get_right_child(&parent, node.end);
        }
    }

    /// C = U S Vᴴ + E. Returns the left child, whose tensor is U S, or U if that is a core.
    #[inline(never)]
    fn split_node(
        &mut self,
        node: &Node,
        budget: &mut ErrorBudget<'_, T::Real>,
    ) -> InternalResult<Node> {
        let bond = self.tree.find_split(node);
        let Self { tree, train, stack, svd, .. } = self;
        let SplitOperands { c, norm, left } = stack.get_operands(tree, node, train.ranks)?;
        let params = TruncationParams {
            abs_tol: budget.compute_abs_tol(),
            ..TruncationParams::with_rank(tree.get_max_rank(bond).min(c.rows()).min(c.cols()))
        };
        let stats = compute_truncated_svd(&c.into(), norm.into(), &params, left, svd)?;
        let values = stats.get_singular_values(svd);
        budget.record_spectrum(&params, &stats, values);
        budget.add_discarded_norm(stats.discarded_norm);
        train.ranks.set_element(bond, stats.rank);
        if bond > node.start + 1 {
            for row in left.chunks_exact_mut(stats.rank.max(1)).take(c.rows()) {
                row.iter_mut()
                    .zip(values)
                    .for_each(|(entry, &value)| *entry = entry.mul_real(value));
            }
        }
        Ok(tree.get_left_child(node, bond))
    }

    /// Appends the core of the leaf `node`, and returns its length. Unless it is the last core, it is an
    /// orthonormal basis of the leaf's columns. A left leaf is that already.
    #[inline(never)]
    fn write_core(&mut self, node: &Node, is_right_leaf: bool) -> usize {
        let rows = get_size(self.train.ranks, node.start) * get_size(self.tree.dims, node.start);
        let cols = get_size(self.train.ranks, node.end);
        let leaf = MatRef::dense(self.stack.entries.get_range(node.offset..), rows, cols);
        let (is_last, rank) = (node.end == self.tree.dims.len(), cols.min(rows));
        let mut core = match is_last {
            true => MatMut::dense(self.train.get_free_entries(), rows, rank),
            false => self.train.push_core(node.start, Direction::LeftToRight, [rows, rank]),
        };
        kernel::copy(core.reborrow(), leaf.col_range(0..rank), T::Real::ONE);
        if is_right_leaf && !is_last {
            orthonormalize(core, 0);
        }
        rows * rank
    }

    /// Replaces the tensor of `node`, whose cores before `bond` are complete, by Qᴴ C. Returns ‖C − Q Qᴴ C‖ if
    /// that is part of the train's error, which it is for the nodes that have the last mode, and otherwise 0.
    #[inline(never)]
    fn project_node(&mut self, node: &Node, bond: usize) -> InternalResult<T::Real> {
        let Self { tree, train, stack, product, svd } = self;
        let SplitOperands { c, norm, left } = stack.get_operands(tree, node, train.ranks)?;
        let cores = Cores { dims: tree.dims, ranks: train.ranks, entries: train.entries };
        let q = contract_cores(&cores, node.start..bond, left, product);
        let mut right = MatMut::dense(product, q.cols(), c.cols());
        gemm(right.reborrow(), Update::Assign, q.adjoint(), c);
        let mut error = T::Real::ZERO;
        if node.end == tree.dims.len() {
            let compute_residual = || compute_residual_norm(&c.into(), q, svd);
            error =
                norm * compute_relative_error(norm, kernel::norm(right.view()), compute_residual)?;
        }
        let target =
            MatMut::dense(stack.entries.get_range_mut(node.offset..), right.rows(), right.cols());
        kernel::copy(target, right.view(), T::Real::ONE);
        Ok(error)
    }
}

/// The product of the cores of `modes`, with a column for each index of the last bond.
#[inline(never)]
fn contract_cores<'a, T: Scalar>(
    cores: &Cores<'a, T>,
    modes: Range<usize>,
    out: &'a mut [T],
    scratch: &mut [T],
) -> MatRef<'a, T> {
    let first = cores.get_core(modes.start);
    let (mut rows, rank) = (first.left_rank * first.size, get_size(cores.ranks, modes.end));
    // `Range::len` has an assertion, which the optimizer does not remove on every target.
    let mode_count = modes.end - modes.start;
    if mode_count == 1 {
        return first.get_left_unfolding();
    }
    let (mut current, mut next) =
        if mode_count.is_multiple_of(2) { (scratch, &mut *out) } else { (&mut *out, scratch) };
    for mode in modes.start + 1..modes.end {
        let (core, is_first) = (cores.get_core(mode), mode == modes.start + 1);
        let product = if is_first { first.entries } else { &*current };
        core.extend_product(product, rows, Direction::LeftToRight, next);
        rows *= core.size;
        swap(&mut current, &mut next);
    }
    MatRef::dense(out, rows, rank)
}
