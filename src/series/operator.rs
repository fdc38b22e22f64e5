//! The linear map from a log to its innovations, and its adjoint.

use super::log::{LogShape, PADDING};
use super::record::{Record, Scope, Term};
use super::solver::Solver;
use crate::base::scalar::Real;
use crate::base::slices::SliceAccess;
use crate::kernel::fir::add_correlation;
use crate::tensor::split_blocks;

/// The frames that all series process together, so that a pool's rows stay in the cache.
const TILE_LEN: usize = 768;

/// The equations of all series in one scope.
#[derive(Clone, Copy)]
pub struct Operator<'a, R> {
    pub shape: LogShape,
    pub records: &'a [R],
    pub scope: Scope,
}

impl<'a, R: Real> Operator<'a, R> {
    #[inline(always)]
    pub fn get_terms(&self, series: usize) -> impl Iterator<Item = Term<R>> + use<'a, R> {
        Record::new(self.records, series).get_equation(self.scope).get_terms()
    }

    /// Writes the sums of the terms on `values` to `out`, minus the intercepts. The padding gets 0.
    #[inline(never)]
    pub fn apply(&self, values: &[R], out: &mut [R]) {
        for frames in split_blocks(self.shape.frame_count, TILE_LEN) {
            for series in 0..self.shape.series_count {
                let equation = Record::new(self.records, series).get_equation(self.scope);
                let row = self.shape.get_row(series);
                out.get_range_mut(row.end..row.end + PADDING).fill(R::ZERO);
                let out = out.get_range_mut(row).get_range_mut(..frames.end);
                out.get_range_mut(frames.start..).fill(-equation.intercept);
                for term in equation.get_terms() {
                    let row_start = self.shape.get_row(term.source).start;
                    let early = term.taps.iter().fold(R::ZERO, |sum, &tap| sum + tap)
                        * values.get_element(row_start - 1);
                    out.iter_mut().take(term.lag).skip(frames.start).for_each(|sum| *sum += early);
                    if term.lag >= frames.end {
                        continue;
                    }
                    let (start, [first, second, third]) = (frames.start.max(term.lag), term.taps);
                    let origin = row_start - PADDING + start - term.lag;
                    add_correlation(
                        out.get_range_mut(start..),
                        values.get_range(origin..),
                        &[third, second, first],
                    );
                }
            }
        }
        out.get_range_mut(..PADDING).fill(R::ZERO);
    }

    /// Writes the product of the transposed map and `innovations`, whose padding is 0, to `out`. If `is_squared`, the
    /// map has squared taps: it then takes the weights to the diagonal of the precision matrix.
    #[inline(never)]
    pub fn apply_adjoint(&self, innovations: &[R], is_squared: bool, out: &mut [R]) {
        out.fill(R::ZERO);
        for frames in split_blocks(self.shape.frame_count, TILE_LEN) {
            for series in 0..self.shape.series_count {
                let innovations = innovations.get_range(self.shape.get_row(series).start..);
                for term in self.get_terms(series) {
                    let end = frames.end.min(self.shape.frame_count.saturating_sub(term.lag));
                    if frames.start < end {
                        let out = out.get_range_mut(self.shape.get_row(term.source));
                        let taps = if is_squared { term.taps.map(R::abs2) } else { term.taps };
                        add_correlation(
                            out.get_range_mut(frames.start..end),
                            innovations.get_range(frames.start + term.lag..),
                            &taps,
                        );
                    }
                }
            }
        }
    }
}

impl<R: Real> Solver<'_, R> {
    #[inline(always)]
    pub fn get_operator<'b>(&self, records: &'b [R], scope: Scope) -> Operator<'b, R> {
        Operator { shape: self.shape, records, scope }
    }

    pub fn update_innovations(&mut self, operator: &Operator<'_, R>) {
        operator.apply(self.values, self.innovations);
    }

    /// Writes the gradient of half the weighted sum of the squared `innovations`. It overwrites `direction`.
    pub fn update_gradient(&mut self, operator: &Operator<'_, R>) {
        for (product, (&innovation, &weight)) in
            self.direction.iter_mut().zip(self.innovations.iter().zip(&*self.weights))
        {
            *product = innovation * weight;
        }
        operator.apply_adjoint(self.direction, false, self.gradient);
    }
}
