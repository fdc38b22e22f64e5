//! The search for the atom d with the largest score ‖Yᴴd‖² / ‖d‖² for some signals Y.

use core::ops::Range;

use super::dictionary::{Dictionary, compute_inverse_norms};
use super::harmonic;
use crate::base::error::{InternalError, Result};
use crate::base::scalar::{Real, Scalar, cast_to_reals};
use crate::base::slices::{SliceAccess, try_split};
use crate::base::workspace::{max, min, regions, saturating_mul};
use crate::kernel::fft::PowerUpdate;
use crate::kernel::{self, Update, gemm, sum_column_squares};
use crate::signal::periodogram::{Periodogram, plan_periodogram};
use crate::tensor::shape::div_rem;
use crate::tensor::{MatMut, MatRef, split_blocks};

/// A block of stored atoms is a multiple of the widest gemm microkernel.
const MICROKERNEL_WIDTH: usize = 48;
const MAX_MICROKERNELS_PER_BLOCK: usize = 10;
/// The correlations of one block of stored atoms stay in the cache up to about this number.
const CACHED_CORRELATIONS: usize = 8192;
/// The stored atoms per block in a small workspace.
const SMALL_BLOCK_LEN: usize = 8;

/// The sizes that determine the workspace of a search.
#[derive(Clone, Copy)]
pub struct SearchParams {
    pub atom_len: usize,
    /// The number of stored atoms, or 0 for harmonic atoms.
    pub stored_count: usize,
    pub max_signal_count: usize,
    pub is_workspace_small: bool,
}

regions! {
    pub struct SearchRegions {
        /// For stored atoms.
        inverse_norms,
        /// For harmonic atoms.
        periodogram,
        /// Yᴴ D for one block of stored atoms.
        correlations,
        /// One per atom of a block.
        scores,
    }
}

pub const fn plan_search(params: &SearchParams) -> SearchRegions<usize> {
    let SearchParams { atom_len, stored_count, max_signal_count, is_workspace_small } = *params;
    let block_len = if stored_count == 0 {
        0
    } else if is_workspace_small {
        SMALL_BLOCK_LEN
    } else {
        let microkernels = div_rem(CACHED_CORRELATIONS / MICROKERNEL_WIDTH, max_signal_count).0;
        let microkernels = max(1, min(microkernels, MAX_MICROKERNELS_PER_BLOCK));
        min(stored_count, microkernels * MICROKERNEL_WIDTH)
    };
    SearchRegions {
        inverse_norms: stored_count,
        periodogram: if stored_count == 0 { plan_periodogram(atom_len).total_len() } else { 0 },
        correlations: saturating_mul(max_signal_count, block_len),
        scores: block_len,
    }
}

/// An atom index and its score.
#[derive(Clone, Copy)]
pub struct AtomScore<R> {
    pub atom: usize,
    pub score: R,
}

impl<R: Real> AtomScore<R> {
    pub const ZERO: Self = Self { atom: 0, score: R::ZERO };
}

enum AtomSource<'a, T: Scalar> {
    Stored { atoms: MatRef<'a, T>, inverse_norms: &'a [T::Real] },
    Harmonic { periodogram: Periodogram<'a, T>, inverse_norm: T::Real },
}

/// A validated dictionary, with the buffers to search it: by FFT, or one block of stored atoms at a time.
pub struct AtomSearch<'a, T: Scalar> {
    source: AtomSource<'a, T>,
    correlations: &'a mut [T],
    scores: &'a mut [T::Real],
}

impl<'a, T: Scalar> AtomSearch<'a, T> {
    /// Validates `dictionary`, and computes the norms of stored atoms or the tables of the FFT.
    #[inline(never)]
    pub fn new(
        dictionary: &Dictionary<'a, T>,
        params: &SearchParams,
        work: &'a mut [T],
    ) -> Result<Self> {
        dictionary.check_shape(params.atom_len)?;
        let regions = plan_search(params).split(work)?;
        let source = match *dictionary {
            Dictionary::Stored(atoms) => {
                let inverse_norms =
                    try_split(cast_to_reals(regions.inverse_norms), atoms.cols())?.0;
                compute_inverse_norms(&atoms, inverse_norms)?;
                AtomSource::Stored { atoms, inverse_norms }
            }
            Dictionary::Harmonic(atom_count) if T::COMPLEX => AtomSource::Harmonic {
                periodogram: Periodogram::new(params.atom_len, atom_count, regions.periodogram)?,
                inverse_norm: harmonic::compute_inverse_norm(params.atom_len),
            },
            Dictionary::Harmonic(_) => return Err(InternalError.into()),
        };
        let block_len = regions.scores.len();
        let scores = try_split(cast_to_reals(regions.scores), block_len)?.0;
        Ok(Self { source, correlations: regions.correlations, scores })
    }

    pub fn get_atom_count(&self) -> usize {
        match &self.source {
            AtomSource::Stored { atoms, .. } => atoms.cols(),
            AtomSource::Harmonic { periodogram, .. } => periodogram.grid_len,
        }
    }

    pub fn get_inverse_norm(&self, atom: usize) -> T::Real {
        match &self.source {
            AtomSource::Stored { inverse_norms, .. } => inverse_norms.get_element(atom),
            AtomSource::Harmonic { inverse_norm, .. } => *inverse_norm,
        }
    }

    /// The reciprocals of the norms of stored atoms; empty for harmonic atoms.
    pub fn get_stored_inverse_norms(&self) -> &'a [T::Real] {
        match self.source {
            AtomSource::Stored { inverse_norms, .. } => inverse_norms,
            AtomSource::Harmonic { .. } => &[],
        }
    }

    /// Writes `atom`, scaled to norm 1.
    #[inline(never)]
    pub fn write_unit_atom(&self, atom: usize, column: &mut MatMut<'_, T>) {
        match &self.source {
            AtomSource::Stored { atoms, inverse_norms } => {
                kernel::copy(column.reborrow(), atoms.col(atom), inverse_norms.get_element(atom));
            }
            AtomSource::Harmonic { periodogram, .. } if T::COMPLEX => {
                harmonic::generate_unit_atom(column, atom, T::Real::ZERO, periodogram.grid_len);
            }
            AtomSource::Harmonic { .. } => debug_assert!(false, "`new` rejects real harmonics"),
        }
    }

    /// The index of the best atom for all columns of `signals` jointly, apart from the `excluded` atoms.
    #[inline(always)]
    pub fn find_best_atom(&mut self, signals: &MatRef<'_, T>, excluded: &[usize]) -> usize {
        let mut best = [AtomScore::ZERO];
        self.find_best_atoms(signals, excluded, &mut best);
        best[0].atom
    }

    /// Finds the best atom for each of `best.len()` equal groups of columns of `signals`. A tie goes to the
    /// lowest index. The norm of a group must be at most about 1, so that no score overflows.
    #[inline(never)]
    pub fn find_best_atoms(
        &mut self,
        signals: &MatRef<'_, T>,
        excluded: &[usize],
        best: &mut [AtomScore<T::Real>],
    ) {
        best.fill(AtomScore::ZERO);
        if self.is_harmonic() {
            return self.find_best_harmonics(signals, excluded, best);
        }
        for block in self.split_atoms() {
            self.correlate(signals, &block);
            self.update_best_atoms(signals.cols(), &block, excluded, best);
        }
    }

    #[inline(never)]
    fn find_best_harmonics(
        &mut self,
        signals: &MatRef<'_, T>,
        excluded: &[usize],
        best: &mut [AtomScore<T::Real>],
    ) {
        let groups = split_blocks(signals.cols(), div_rem(signals.cols(), best.len()).0);
        for (group, best) in groups.zip(best) {
            *best =
                self.find_best_harmonic(&signals.col_range(group), PowerUpdate::Assign, excluded);
        }
    }

    #[inline(always)]
    pub fn is_harmonic(&self) -> bool {
        T::COMPLEX && matches!(self.source, AtomSource::Harmonic { .. })
    }

    /// Updates the periodogram, whose values are the scores of harmonic atoms, and returns the best of them.
    #[inline(always)]
    pub fn find_best_harmonic(
        &mut self,
        signals: &MatRef<'_, T>,
        update: PowerUpdate,
        excluded: &[usize],
    ) -> AtomScore<T::Real> {
        if let AtomSource::Harmonic { periodogram, inverse_norm } = &mut self.source
            && let Ok(range) = periodogram.compute_samples(signals, update)
            && let Ok(point) = periodogram.find_maximum(range, excluded)
        {
            return AtomScore { atom: point.index, score: point.power * inverse_norm.abs2() };
        }
        debug_assert!(
            false,
            "the atoms are harmonic, and `Periodogram::new` has split the same plan"
        );
        AtomScore::ZERO
    }

    /// Adds the score of each atom for the columns of `signals` to `scores`, which has one value per atom.
    #[inline(never)]
    pub fn add_scores(&mut self, signals: &MatRef<'_, T>, scores: &mut [T::Real]) {
        if let AtomSource::Harmonic { periodogram, inverse_norm } = &mut self.source {
            if T::COMPLEX {
                let range = periodogram.compute_samples(signals, PowerUpdate::Assign);
                let spectrum = &range.and_then(|range| periodogram.get_spectrum(range));
                debug_assert!(spectrum.is_ok(), "`Periodogram::new` has split the same plan");
                spectrum.iter().for_each(|spectrum| spectrum.add_to(scores, inverse_norm.abs2()));
            }
            return;
        }
        for block in self.split_atoms() {
            self.correlate(signals, &block);
            let inverse_norms = self.get_stored_inverse_norms().get_range(block.start..);
            let block_scores = self.scores.get_range_mut(..block.len());
            block_scores.iter_mut().zip(inverse_norms).for_each(|(out, &value)| *out = value);
            let correlations = MatRef::dense(self.correlations, signals.cols(), block.len());
            sum_column_squares(&correlations, block_scores);
            let sums = scores.get_range_mut(block).iter_mut();
            sums.zip(&*block_scores).for_each(|(sum, &score)| *sum += score);
        }
    }

    /// The blocks of atom indices that `correlate` accepts.
    #[inline(always)]
    pub fn split_atoms(&self) -> impl Iterator<Item = Range<usize>> + use<T> {
        split_blocks(self.get_atom_count(), self.scores.len())
    }

    /// Computes `signals`ᴴ D for the stored atoms of `block`, which are not normalized.
    #[inline(always)]
    pub fn correlate(&mut self, signals: &MatRef<'_, T>, block: &Range<usize>) {
        match &self.source {
            AtomSource::Stored { atoms, .. } => {
                correlate_stored(atoms, signals, block, self.correlations);
            }
            AtomSource::Harmonic { .. } => debug_assert!(false, "harmonic atoms have no blocks"),
        }
    }

    /// The result of the last call of `correlate`.
    #[inline(always)]
    pub fn get_correlations(&self, signal_count: usize, block: &Range<usize>) -> MatRef<'_, T> {
        MatRef::dense(self.correlations, signal_count, block.len())
    }

    /// Scores the atoms of the correlated `block`, and updates the `best` atom of each group of signals.
    #[inline(never)]
    fn update_best_atoms(
        &mut self,
        signal_count: usize,
        block: &Range<usize>,
        excluded: &[usize],
        best: &mut [AtomScore<T::Real>],
    ) {
        let inverse_norms = self.get_stored_inverse_norms().get_range(block.start..);
        let correlations = MatRef::dense(self.correlations, signal_count, block.len());
        let scores = self.scores.get_range_mut(..block.len());
        let groups = split_blocks(signal_count, div_rem(signal_count, best.len()).0);
        for (group, best) in groups.zip(best) {
            scores.iter_mut().zip(inverse_norms).for_each(|(out, &value)| *out = value);
            for atom in excluded.iter().filter(|atom| block.contains(atom)) {
                scores.set_element(atom - block.start, T::Real::ZERO);
            }
            let score = sum_column_squares(&correlations.row_range(group), scores);
            if score > best.score {
                let offset = scores.iter().take_while(|&&other| other < score).count();
                *best = AtomScore { atom: block.start + offset, score };
            }
        }
    }
}

/// `out` = `signals`ᴴ `atoms[:, block]`, row-major.
#[inline(never)]
fn correlate_stored<T: Scalar>(
    atoms: &MatRef<'_, T>,
    signals: &MatRef<'_, T>,
    block: &Range<usize>,
    out: &mut [T],
) {
    let out = MatMut::dense(out, signals.cols(), block.len());
    gemm(out, Update::Assign, signals.adjoint(), atoms.col_range(block.clone()));
}
