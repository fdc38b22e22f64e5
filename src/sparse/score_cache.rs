//! The SOMP scores ‖Rᴴd‖² of all unit atoms d. A step changes the residuals R by a matrix of rank 1, so
//! correlating two vectors updates every score, whatever the number of signals.

use super::incremental_qr::IncrementalQr;
use super::search::{AtomScore, AtomSearch};
use crate::base::error::InternalResult;
use crate::base::scalar::{Real, Scalar, cast_to_reals};
use crate::base::slices::{SliceAccess, try_split};
use crate::base::tuning::TUNING;
use crate::base::workspace::{regions, saturating_mul};
use crate::kernel::fft::PowerUpdate;
use crate::kernel::{self, Update, gemm, sum_column_squares};
use crate::tensor::{MatMut, MatRef};

/// With fewer signals, recomputing the scores costs little more than updating them.
const MIN_STORED_SIGNAL_COUNT: usize = 8;
const MIN_HARMONIC_SIGNAL_COUNT: usize = 4;
/// The rounding error of an updated score is relative to the maximum score at the last recomputation. The
/// scores are recomputed when the maximum has fallen by this factor.
const MAX_DECAY: f32 = 16.0;

regions! {
    pub struct ScoreCacheRegions {
        /// For stored atoms. The search holds the scores of harmonic atoms.
        scores,
        /// The two vectors of an update, column-major.
        update_vectors,
    }
}

pub const fn plan_score_cache(
    atom_len: usize,
    stored_count: usize,
    signal_count: usize,
) -> ScoreCacheRegions<usize> {
    let min_count =
        if stored_count > 0 { MIN_STORED_SIGNAL_COUNT } else { MIN_HARMONIC_SIGNAL_COUNT };
    if signal_count >= min_count {
        ScoreCacheRegions { scores: stored_count, update_vectors: saturating_mul(2, atom_len) }
    } else {
        ScoreCacheRegions { scores: 0, update_vectors: 0 }
    }
}

pub struct ScoreCache<'a, T: Scalar> {
    scores: &'a mut [T::Real],
    update_vectors: &'a mut [T],
    /// The maximum score at the last recomputation, if there was one.
    reference_score: Option<T::Real>,
    /// The best atom after the last update.
    best: AtomScore<T::Real>,
}

impl<'a, T: Scalar> ScoreCache<'a, T> {
    /// Returns `None` if the plan is empty or the tuning table disables the cache.
    #[inline(always)]
    pub fn new(plan: ScoreCacheRegions<usize>, work: &'a mut [T]) -> InternalResult<Option<Self>> {
        if !TUNING.use_somp_energy_updates || plan.update_vectors == 0 {
            return Ok(None);
        }
        let ScoreCacheRegions { scores, update_vectors } = plan.split(work)?;
        let scores = try_split(cast_to_reals(scores), plan.scores)?.0;
        Ok(Some(Self { scores, update_vectors, reference_score: None, best: AtomScore::ZERO }))
    }

    pub fn find_best_atom(
        &mut self,
        search: &mut AtomSearch<'_, T>,
        residuals: &MatRef<'_, T>,
    ) -> AtomScore<T::Real> {
        let max_reference = self.best.score * T::Real::from_f32(MAX_DECAY);
        if self.reference_score.is_none_or(|reference| reference >= max_reference) {
            self.best = match search.is_harmonic() {
                true => search.find_best_harmonic(residuals, PowerUpdate::Assign, &[]),
                false => self.recompute_scores(search, residuals),
            };
            self.reference_score = Some(self.best.score);
        }
        self.best
    }

    fn recompute_scores(
        &mut self,
        search: &mut AtomSearch<'_, T>,
        residuals: &MatRef<'_, T>,
    ) -> AtomScore<T::Real> {
        let inverse_norms = search.get_stored_inverse_norms();
        self.scores.iter_mut().zip(inverse_norms).for_each(|(out, &value)| *out = value);
        for block in search.split_atoms() {
            search.correlate(residuals, &block);
            let correlations = search.get_correlations(residuals.cols(), &block);
            sum_column_squares(&correlations, self.scores.get_range_mut(block));
        }
        self.find_max_score()
    }

    /// Follows `qr.update_residuals(step)`, which subtracted q p from the residuals and left R.
    pub fn update_scores(
        &mut self,
        search: &mut AtomSearch<'_, T>,
        qr: &IncrementalQr<'_, T>,
        step: usize,
    ) {
        self.best = match search.is_harmonic() {
            true => self.update_harmonic_scores(search, qr, step),
            false => self.update_stored_scores(search, qr, step),
        };
    }

    /// The residuals changed only in the direction p / ‖p‖ of the signals: from v + ‖p‖ q to v = R pᴴ / ‖p‖.
    fn update_harmonic_scores(
        &mut self,
        search: &mut AtomSearch<'_, T>,
        qr: &IncrementalQr<'_, T>,
        step: usize,
    ) -> AtomScore<T::Real> {
        let (q, projection) = (qr.get_basis_vector(step), qr.get_projection(step));
        let norm = kernel::norm(projection);
        let (before, after) = self.update_vectors.split_at_index(q.rows());
        let mut product = MatMut::dense(after, q.rows(), 1);
        gemm(product.reborrow(), Update::Assign, qr.residuals.view(), projection.adjoint());
        kernel::scale(product, T::from_re(T::Real::ONE / (norm + T::Real::TINY)));
        kernel::copy(MatMut::dense(before, q.rows(), 1), q, norm);
        before.iter_mut().zip(&*after).for_each(|(entry, &addend)| *entry += addend);
        let vectors = MatRef::dense(self.update_vectors, 2, q.rows()).transpose();
        search.find_best_harmonic(&vectors, PowerUpdate::ReplaceFirst, &[])
    }

    /// The score of d decreases by 2 Re(dᴴq wᴴd), where w = R pᴴ + ½ ‖p‖² q.
    fn update_stored_scores(
        &mut self,
        search: &mut AtomSearch<'_, T>,
        qr: &IncrementalQr<'_, T>,
        step: usize,
    ) -> AtomScore<T::Real> {
        let (q, projection) = (qr.get_basis_vector(step), qr.get_projection(step));
        let mut vectors = MatMut::dense(self.update_vectors, 2, q.rows()).transpose();
        kernel::copy(vectors.col(0), q, T::Real::ONE);
        kernel::copy(vectors.col(1), q, kernel::norm(projection).abs2() * T::Real::from_f32(0.5));
        gemm(vectors.col(1), Update::Add, qr.residuals.view(), projection.adjoint());
        for block in search.split_atoms() {
            search.correlate(&vectors.view(), &block);
            let correlations = search.get_correlations(2, &block);
            let inverse_norms = search.get_stored_inverse_norms().get_range(block.clone());
            let scores = self.scores.get_range_mut(block);
            for (j, (score, &inverse_norm)) in scores.iter_mut().zip(inverse_norms).enumerate() {
                let with_q = correlations.at(0, j).mul_real(inverse_norm);
                let with_w = correlations.at(1, j).mul_real(inverse_norm);
                *score -= (with_q * with_w.conj_if(true)).parts().0 * T::Real::from_f32(2.0);
            }
        }
        self.find_max_score()
    }

    fn find_max_score(&self) -> AtomScore<T::Real> {
        let mut argmax = (0, T::Real::ZERO);
        for (atom, &score) in self.scores.iter().enumerate() {
            kernel::update_argmax(&mut argmax, atom, score);
        }
        AtomScore { atom: argmax.0, score: argmax.1 }
    }
}
