//! The MTTKRP of a tensor train. Its cost depends on the sizes of the cores, not on the number of entries.

use super::model::CpModel;
use crate::base::error::InternalResult;
use crate::base::scalar::Scalar;
use crate::base::slices::SliceAccess;
use crate::base::workspace::{max, regions, saturating_mul};
use crate::kernel::{Update, contract_columnwise, gemm};
use crate::tensor::{MatMut, MatRef};
use crate::tt::cores::{Cores, get_max_bond_rank};

regions! {
    /// An *interface* is the contraction of all cores on one side of a mode with the conjugates of a term's
    /// vectors. Each matrix is row-major, with one column per term.
    pub struct TrainMttkrpRegions {
        /// The right interface of every mode, each in a slot of the length of `left_interface`.
        right_interfaces,
        /// The left interface of the current mode.
        left_interface,
        /// The current core, contracted with one of its interfaces.
        partial_product,
    }
}

pub const fn plan_train_mttkrp(
    dims: &[usize],
    tt_rank: usize,
    max_rank: usize,
) -> TrainMttkrpRegions<usize> {
    let (mut interface_rows, mut product_rows, mut mode) = (1, 0, 0);
    while mode < dims.len() {
        let bond_rank =
            max(get_max_bond_rank(dims, tt_rank, mode), get_max_bond_rank(dims, tt_rank, mode + 1));
        interface_rows = max(interface_rows, bond_rank);
        product_rows = max(product_rows, saturating_mul(bond_rank, dims[mode]));
        mode += 1;
    }
    let interface_len = saturating_mul(interface_rows, max_rank);
    TrainMttkrpRegions {
        right_interfaces: saturating_mul(dims.len(), interface_len),
        left_interface: interface_len,
        partial_product: saturating_mul(product_rows, max_rank),
    }
}

pub struct TrainMttkrp<'a, T> {
    pub cores: &'a Cores<'a, T>,
    regions: TrainMttkrpRegions<&'a mut [T]>,
}

impl<'a, T: Scalar> TrainMttkrp<'a, T> {
    #[inline(never)]
    pub fn new(
        cores: &'a Cores<'a, T>,
        tt_rank: usize,
        max_rank: usize,
        work: &'a mut [T],
    ) -> InternalResult<Self> {
        Ok(Self { cores, regions: plan_train_mttkrp(cores.dims, tt_rank, max_rank).split(work)? })
    }

    /// The left interface of the current `mode`, for `rank` terms.
    #[inline(always)]
    pub fn get_left_interface(&self, mode: usize, rank: usize) -> MatRef<'_, T> {
        MatRef::dense(self.regions.left_interface, self.cores.get_shape(mode)[0], rank)
    }

    #[inline(always)]
    pub fn get_right_interface(&self, mode: usize, rank: usize) -> MatRef<'_, T> {
        let offset = mode * self.regions.left_interface.len();
        let entries = self.regions.right_interfaces.get_range(offset..);
        MatRef::dense(entries, self.cores.get_shape(mode)[2], rank)
    }

    /// Makes `mode` the current mode. It is 0 or follows the current mode.
    #[inline(never)]
    pub fn advance_to(&mut self, model: &CpModel<'_, T>, mode: usize) {
        let (cores, rank) = (self.cores, model.rank);
        let TrainMttkrpRegions { right_interfaces, left_interface, partial_product } =
            &mut self.regions;
        let (left_rank, slot_len) = (cores.get_shape(mode)[0], left_interface.len());
        if mode == 0 {
            left_interface.fill(T::ONE);
            right_interfaces.get_range_mut((model.dims.len() - 1) * slot_len..).fill(T::ONE);
            for mode in (1..model.dims.len()).rev() {
                let [left_rank, size, right_rank] = cores.get_shape(mode);
                let (earlier_slots, slot) = right_interfaces.split_at_index(mode * slot_len);
                let product = MatMut::dense(partial_product, left_rank * size, rank);
                gemm(
                    product,
                    Update::Assign,
                    cores.get_left_unfolding(mode),
                    MatRef::dense(slot, right_rank, rank),
                );
                let previous_slot = earlier_slots.get_range_mut((mode - 1) * slot_len..);
                let factor = model.get_factor(mode).conjugate();
                contract_columnwise(previous_slot, partial_product, [left_rank, 1], factor);
            }
        } else {
            let factor = model.get_factor(mode - 1).conjugate();
            contract_columnwise(left_interface, partial_product, [1, left_rank], factor);
        }
        let core = cores.get_right_unfolding(mode).transpose();
        let product = MatMut::dense(partial_product, core.rows(), rank);
        gemm(product, Update::Assign, core, MatRef::dense(left_interface, left_rank, rank));
    }

    /// Advances to `mode`, and writes its MTTKRP to `out`, row-major.
    #[inline(never)]
    pub fn compute_mttkrp(&mut self, model: &CpModel<'_, T>, mode: usize, out: &mut [T]) {
        self.advance_to(model, mode);
        let (size, interface) =
            (self.cores.get_shape(mode)[1], self.get_right_interface(mode, model.rank));
        contract_columnwise(out, self.regions.partial_product, [size, 1], interface);
    }
}
