//! The inputs of a CP fit: their validation, and the TT-SVD with which a fit starts.

use super::output::{Cp, cp_factors_len};
use super::params::CpParams;
use crate::base::error::{Argument, InternalError, InternalResult, Result, check_len};
use crate::base::options::{Options, check_tolerance};
use crate::base::scalar::Scalar;
use crate::base::slices::SliceAccess;
use crate::base::tuning::TUNING;
use crate::base::workspace::{cast_to_indices, check_work};
use crate::kernel;
use crate::linalg::norms::check_norm;
use crate::sparse::dictionary::Dictionary;
use crate::sparse::search::AtomSearch;
use crate::tensor::{MatRef, View};
use crate::tt::{small, svd};

/// What a stream's sketch omits from the blocks that it represents.
pub struct SketchSummary<R> {
    /// The effective number of blocks, which replaces the size of mode 0 in the noise estimate.
    pub block_count: R,
    pub discarded_norm: R,
}

pub struct CpProblem<'a, T: Scalar> {
    pub x: &'a View<'a, T>,
    pub dictionary: Option<&'a Dictionary<'a, T>>,
    /// Present if `params.is_sketch`.
    pub sketch: Option<&'a SketchSummary<T::Real>>,
    pub params: CpParams,
}

/// `FitRegions`, with the ranks as indices.
pub struct FitBuffers<'w, T> {
    pub tt_ranks: &'w mut [usize],
    pub tt_cores: &'w mut [T],
    pub scratch: &'w mut [T],
}

impl<'a, T: Scalar> CpProblem<'a, T> {
    /// Checks every argument but the values of `x`, which the TT-SVD checks as it reads them.
    #[inline(never)]
    pub fn check_arguments(
        &self,
        out: &Cp<'_, T>,
        options: &Options<'_, T::Real>,
        work: &mut [T],
    ) -> Result<()> {
        let (dims, rank) = (self.x.dims(), self.params.max_rank);
        let factors_len =
            cp_factors_len(dims.get_range(usize::from(self.params.is_sketch)..), rank)?;
        check_tolerance(Argument::Tol, options.tol)?;
        check_work(work, self.params.plan_fit(dims).check_total_len())?;
        check_len(Argument::Weights, out.weights.len(), rank)?;
        check_len(Argument::Factors, out.factors.len(), factors_len)?;
        if options.warm_start {
            check_norm(
                Argument::Factors,
                kernel::norm(MatRef::dense(out.factors, 1, factors_len)),
            )?;
        }
        Ok(())
    }

    /// `check_arguments` for a fit with a dictionary.
    #[inline(never)]
    pub fn check_dictionary_arguments(
        &self,
        out: &Cp<'_, T>,
        options: &Options<'_, T::Real>,
        work: &mut [T],
    ) -> Result<()> {
        self.check_arguments(out, options, work)?;
        check_len(Argument::Support, out.support.len(), self.params.max_rank)?;
        if !out.frequencies.is_empty() {
            check_len(Argument::Frequencies, out.frequencies.len(), self.params.max_rank)?;
        }
        // The TT-SVD overwrites this search, but an invalid dictionary is rejected without waiting for it.
        self.create_search(self.dictionary.ok_or(InternalError)?, work).map(drop)
    }

    #[inline(never)]
    pub fn create_search<'w>(
        &self,
        dictionary: &Dictionary<'w, T>,
        work: &'w mut [T],
    ) -> Result<AtomSearch<'w, T>> {
        let params = self.params.get_search_params(self.x.dims(), dictionary.stored());
        dictionary.check_shape(params.atom_len)?;
        let searched = match dictionary {
            Dictionary::Harmonic(_) if self.params.has_own_grid => {
                &Dictionary::Harmonic(self.params.count_searched_atoms(self.x.dims()))
            }
            _ => dictionary,
        };
        AtomSearch::new(searched, &params, work)
    }

    #[inline(never)]
    pub fn split_workspace<'w>(&self, work: &'w mut [T]) -> InternalResult<FitBuffers<'w, T>> {
        let dims = self.x.dims();
        let regions = self.params.plan_fit(dims).split(work)?;
        Ok(FitBuffers {
            tt_ranks: cast_to_indices(regions.tt_ranks, dims.len() + 1),
            tt_cores: regions.tt_cores,
            scratch: regions.scratch,
        })
    }

    /// Checks the values of `x`, leaves its tensor train in `work`, and returns ‖X‖.
    #[inline(never)]
    pub fn compute_tt_svd(&self, work: &mut [T]) -> Result<T::Real> {
        let FitBuffers { tt_ranks, tt_cores, scratch } = self.split_workspace(work)?;
        let params = self.params.get_compression_params();
        if TUNING.always_use_small_tt_svd || self.params.choose_tt_svd(self.x.dims()).is_small {
            small::compress_to_max_rank(self.x, &params, tt_ranks, tt_cores, scratch)
        } else {
            svd::compress_to_max_rank(self.x, &params, tt_ranks, tt_cores, scratch)
        }
    }
}
