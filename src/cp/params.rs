//! The sizes of a CP fit, and its workspace plan.

use super::als::plan_als;
use super::fiber_scan::{ScanRegions, plan_scan};
use super::gauss_newton::plan_gauss_newton;
use super::model::model_len;
use super::new_term::plan_new_term;
use super::reconstruct::plan_residual;
use super::train_mttkrp::plan_train_mttkrp;
use super::whitening::whitening_len;
use crate::base::tuning::TUNING;
use crate::base::workspace::{count_index_elements, max, min, regions, saturating_mul};
use crate::sparse::dictionary::MAX_ATOMS;
use crate::sparse::search::{SearchParams, plan_search};
use crate::tenalg::mttkrp::plan_mttkrp;
use crate::tensor::shape::get_size;
use crate::tt::cores::{CompressionParams, count_max_train_entries, get_max_bond_rank};
use crate::tt::{small, svd};

/// The TT rank exceeds the CP rank by this number, so that noise does not displace a weak term from the train.
pub const OVERSAMPLING: usize = 2;
/// An upper bound on the workspace of a microcontroller, in elements.
const MAX_DEVICE_WORKSPACE: usize = 1 << 16;

/// The sizes that determine the workspace of a fit, apart from the tensor's.
#[derive(Clone, Copy)]
pub struct CpParams {
    pub max_rank: usize,
    pub tt_rank: usize,
    /// The one core of the train that is not orthonormal.
    pub center_mode: usize,
    /// With a dictionary: the number of stored atoms, or 0 for harmonic atoms.
    pub stored_count: Option<usize>,
    pub dictionary_mode: usize,
    pub is_workspace_small: bool,
    /// Harmonics are searched on the grid of `count_searched_atoms`, not on the dictionary's.
    pub has_own_grid: bool,
    /// The tensor is the sketch of a stream. It has no workspace for a `DenseMttkrp`, and its mode 0 has no output factor.
    pub is_sketch: bool,
}

/// The TT-SVD of a fit.
pub struct TtSvdChoice {
    /// Whether it is `tt_svd_small`.
    pub is_small: bool,
    pub workspace_len: usize,
}

regions! {
    pub struct FitRegions {
        tt_ranks,
        tt_cores,
        /// The workspace of the TT-SVD, and then `SolverRegions`.
        scratch,
    }
}

regions! {
    pub struct SolverRegions {
        model,
        snapshot,
        als,
        /// With a dictionary, it starts with the search, a `Whitening` and a model. The rest holds one at a time:
        /// a new term and a train's MTTKRP, a dense MTTKRP, the residual, and a scan or a Gauss–Newton step.
        scratch,
    }
}

impl CpParams {
    /// The parameters of a fit with a dictionary on `mode`, which is also the center.
    pub const fn new(stored: usize, rank: usize, mode: usize, is_workspace_small: bool) -> Self {
        Self {
            max_rank: rank,
            tt_rank: rank.saturating_add(OVERSAMPLING),
            center_mode: mode,
            stored_count: Some(stored),
            dictionary_mode: mode,
            is_workspace_small,
            has_own_grid: true,
            is_sketch: false,
        }
    }

    pub const fn get_compression_params(&self) -> CompressionParams {
        CompressionParams { max_rank: self.tt_rank, center: self.center_mode }
    }

    /// The signals of a search are at most the fibers of the dictionary mode's core.
    pub const fn get_search_params(&self, dims: &[usize], stored_count: usize) -> SearchParams {
        let left_rank = get_max_bond_rank(dims, self.tt_rank, self.dictionary_mode);
        let right_rank = get_max_bond_rank(dims, self.tt_rank, self.dictionary_mode + 1);
        SearchParams {
            atom_len: get_size(dims, self.dictionary_mode),
            stored_count,
            max_signal_count: saturating_mul(left_rank, right_rank),
            is_workspace_small: self.is_workspace_small,
        }
    }

    /// The number of atoms that D-JIRAFE searches. Harmonics are refined off the grid, so two per FFT bin
    /// suffice, whatever the size of the dictionary.
    pub const fn count_searched_atoms(&self, dims: &[usize]) -> usize {
        match self.stored_count {
            Some(0) => {
                2 * min(get_size(dims, self.dictionary_mode), MAX_ATOMS / 2).next_power_of_two()
            }
            Some(count) => count,
            None => 0,
        }
    }

    pub const fn plan_scan(&self, dims: &[usize]) -> ScanRegions<usize> {
        plan_scan(&self.get_search_params(dims, 0), self.count_searched_atoms(dims), self.max_rank)
    }

    /// A device links only the small TT-SVD, and a workspace sized on a host must serve a device too. But that
    /// TT-SVD needs the square of each mode except the center, so a host ignores it beyond a device's memory.
    pub const fn choose_tt_svd(&self, dims: &[usize]) -> TtSvdChoice {
        let is_device = TUNING.always_use_small_tt_svd;
        let small_len = small::compression_len(dims, &self.get_compression_params());
        if self.is_workspace_small && (is_device || small_len <= MAX_DEVICE_WORKSPACE) {
            return TtSvdChoice { is_small: true, workspace_len: small_len };
        }
        let fast_len = svd::compression_len(dims, &self.get_compression_params());
        if !is_device && small_len > max(fast_len, MAX_DEVICE_WORKSPACE) {
            TtSvdChoice { is_small: false, workspace_len: fast_len }
        } else if self.is_workspace_small {
            TtSvdChoice { is_small: true, workspace_len: small_len }
        } else {
            TtSvdChoice { is_small: is_device, workspace_len: max(fast_len, small_len) }
        }
    }

    pub const fn plan_solver(&self, dims: &[usize]) -> SolverRegions<usize> {
        let Self { max_rank, tt_rank, .. } = *self;
        let train_len = plan_new_term(dims, tt_rank)
            .total_len()
            .saturating_add(plan_train_mttkrp(dims, tt_rank, max_rank).total_len());
        let dense_len = match self.is_sketch {
            true => 0,
            false => max(
                plan_mttkrp(dims, max_rank).total_len(),
                plan_residual(dims, max_rank).total_len(),
            ),
        };
        let (reserved_len, method_len) = match self.stored_count {
            Some(count) => {
                let search_len = plan_search(&self.get_search_params(dims, count)).total_len();
                let fit_len = whitening_len(dims).saturating_add(model_len(dims, max_rank));
                (search_len.saturating_add(fit_len), self.plan_scan(dims).total_len())
            }
            None => (0, plan_gauss_newton(dims, max_rank).total_len()),
        };
        SolverRegions {
            model: model_len(dims, max_rank),
            snapshot: model_len(dims, max_rank),
            als: plan_als(dims, max_rank).total_len(),
            scratch: max(max(train_len, dense_len), method_len).saturating_add(reserved_len),
        }
    }

    pub const fn plan_fit(&self, dims: &[usize]) -> FitRegions<usize> {
        FitRegions {
            tt_ranks: count_index_elements(dims.len() + 1),
            tt_cores: count_max_train_entries(dims, self.tt_rank),
            scratch: max(
                self.choose_tt_svd(dims).workspace_len,
                self.plan_solver(dims).total_len(),
            ),
        }
    }
}
