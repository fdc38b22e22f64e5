//! The weighted regression of each series' change on its own past and its parents.

use super::log::{is_unknown, to_indicator};
use super::params::{COEFFICIENT_PRECISION, SHORT_SERIES_LEN};
use super::parents::{FEATURE_COUNT, select_blocks};
use super::record::{MAX_PARENTS, RecordMut, Scope, Term};
use super::regression::{add_to_gram, solve_normal_equations, symmetrize};
use super::solver::{MAX_COLUMNS, Solver};
use super::volatility::get_squared_fit_threshold;
use crate::arch::sqrt::sqrt;
use crate::base::scalar::Real;
use crate::base::slices::SliceAccess;
use crate::robust::scale::compute_weight;

/// The value, or the change, of `source` at the lag `lag` + `tap`.  In the first `lag` frames, it is that of the padding.
#[derive(Clone, Copy)]
struct Regressor {
    source: u32,
    lag: u16,
    tap: u8,
    is_change: bool,
}

struct Regressors {
    items: [Regressor; MAX_COLUMNS],
    count: usize,
}

impl Regressors {
    fn push(&mut self, source: usize, lag: usize, tap: u8, is_change: bool) {
        if let Some(item) = self.items.get_mut(self.count) {
            *item = Regressor { source: source as u32, lag: lag as u16, tap, is_change };
            self.count += 1;
        }
    }

    fn get_items(&self) -> &[Regressor] {
        self.items.get_range(..self.count)
    }
}

impl<R: Real> Solver<'_, R> {
    /// Lists the regressors of a series, and last its change, which is the target.
    #[inline(never)]
    fn list_regressors(&self, series: usize, scope: Scope, list: &mut Regressors) {
        list.count = 0;
        list.push(series, 0, 1, false);
        list.push(series, 0, 1, true);
        list.push(series, 2, 0, true);
        list.push(series, 2, 1, true);
        for &period in self.periods.iter().filter(|&&period| period > 0) {
            list.push(series, period - 1, 0, true);
            list.push(series, period - 1, 1, true);
            list.push(series, period - 1, 1, false);
        }
        if scope == Scope::Joint {
            let codes = self.regressors.get_range(series * (MAX_PARENTS + 1)..);
            for &code in codes.get_range(1..=codes.get_element(0) as usize) {
                let (source, feature) =
                    (code as usize / FEATURE_COUNT, code as usize % FEATURE_COUNT);
                list.push(source, 0, u8::from(feature == 1 || feature == 2), feature < 2);
            }
        }
        list.push(series, 0, 0, true);
    }

    /// Fits the equations in `scope`, with the `weights` and the robust weights of the `innovations`.
    #[inline(never)]
    pub fn fit_equations(&mut self, records: &mut [R], scope: Scope, uses_all_frames: bool) {
        let unused = Regressor { source: 0, lag: 0, tap: 0, is_change: false };
        let mut regressors = Regressors { items: [unused; MAX_COLUMNS], count: 0 };
        for series in 0..self.shape.series_count {
            let mut record = RecordMut::new(records, series);
            record.reset_equation(scope, series);
            if record.view().is_absent() {
                continue;
            }
            self.list_regressors(series, scope, &mut regressors);
            // The first fit follows a random walk, whose largest innovations may be jumps that a period explains.
            let inverse_threshold =
                to_indicator::<R>(scope == Scope::Joint) / get_squared_fit_threshold(record.view());
            self.accumulate_regressors(
                series,
                inverse_threshold,
                regressors.get_items(),
                uses_all_frames,
            );
            self.solve_equation(&mut record, scope, regressors.get_items());
        }
    }

    /// Solves the normal equations in `gram`, and adds the coefficients to the equation.
    #[inline(never)]
    fn solve_equation(
        &mut self,
        record: &mut RecordMut<'_, R>,
        scope: Scope,
        regressors: &[Regressor],
    ) {
        let order = regressors.len() + 1;
        for variance in self.gram.iter_mut().step_by(order.saturating_add(1)).take(order) {
            *variance +=
                R::from_f32(COEFFICIENT_PRECISION) * record.view().get_inflation(SHORT_SERIES_LEN);
        }
        solve_normal_equations(self.gram, order);
        let solution = self.gram.get_range((order - 1) * order..order * order - 1);
        record.set_intercept(scope, solution.get_element(0));
        for (regressor, &coefficient) in regressors.iter().zip(solution.get_range(1..)) {
            let (tap, mut taps) = (usize::from(regressor.tap), [R::ZERO; 3]);
            taps.set_element(tap, -coefficient);
            taps.set_element(tap + 1, coefficient * to_indicator(regressor.is_change));
            record.add_term(
                scope,
                &Term { source: regressor.source as usize, lag: regressor.lag.into(), taps },
            );
        }
    }

    /// Writes the weighted Gram matrix of a constant and the `regressors`.
    #[inline(never)]
    fn accumulate_regressors(
        &mut self,
        series: usize,
        inverse_threshold: R,
        regressors: &[Regressor],
        uses_all_frames: bool,
    ) {
        let (order, start) = (regressors.len() + 1, self.shape.get_row(series).start);

        self.gram.get_range_mut(..order * order).fill(R::ZERO);
        for frames in select_blocks(self.shape.frame_count, uses_all_frames) {
            let (roots, columns) = self.block.split_at_index(frames.len());
            let first = start + frames.start;
            let inputs = self
                .weights
                .get_range(first..)
                .iter()
                .zip(self.innovations.get_range(first..))
                .zip(self.flags.get_range(first..));
            for (root, ((&weight, innovation), &flags)) in roots.iter_mut().zip(inputs) {
                let robust_weight = compute_weight(innovation.abs2() * weight * inverse_threshold);
                *root = sqrt(weight * robust_weight * to_indicator(!is_unknown(flags)));
            }
            for (regressor, column) in
                regressors.iter().zip(columns.chunks_mut(frames.len().max(1)))
            {
                let lag = usize::from(regressor.lag);
                let skipped_count = lag.saturating_sub(frames.start).min(frames.len());
                let (skipped, column) = column.split_at_index(skipped_count);
                let start = self.shape.get_row(regressor.source as usize).start;
                let early = self.values.get_element(start - 1) * to_indicator(!regressor.is_change);
                skipped.iter_mut().zip(&*roots).for_each(|(entry, &root)| *entry = early * root);
                let origin = start + frames.start.saturating_sub(lag) - usize::from(regressor.tap);
                let pairs =
                    self.values.get_range(origin..).iter().zip(self.values.get_range(origin - 1..));
                let factor: R = to_indicator(regressor.is_change);
                for ((entry, &root), (&value, &previous)) in
                    column.iter_mut().zip(roots.get_range(skipped_count..)).zip(pairs)
                {
                    *entry = (value - factor * previous) * root;
                }
            }
            add_to_gram(self.gram, self.block, order, frames.len());
        }
        symmetrize(self.gram, order);
    }
}
