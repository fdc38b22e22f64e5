//! The entry points, and the order of their steps.

use super::findings::{SeriesFindings, SeriesOptions, SeriesReport};
use super::log::{LogShape, is_accepted, is_unknown};
use super::model::{ModelParts, SeriesModel, check_shape, series_model_len, write_model};
use super::params::{FILL_TOLERANCE, ROUGH_FILL_TOLERANCE};
use super::pools::Partition;
use super::record::{Record, RecordMut, Scope, field};
use super::runs::split_runs;
use super::segments::{SegmentParams, write_prediction};
use super::solver::{Solver, plan_solver};
use super::spikes::SpikeParams;
use crate::base::error::{Argument, Error, ErrorKind, Result, check_len, tri};
use crate::base::scalar::Real;
use crate::base::slices::SliceAccess;
use crate::base::workspace::check_work;
use crate::robust::masked_input::Masked;

/// The fits of the joint equations. Each learns from the fills of the one before, and those of a long gap improve slowly.
const MIN_ROUND_COUNT: usize = 2;
const MAX_ROUND_COUNT: usize = 5;
/// A gap is long if the log is at most this many times as long.
const LONG_GAP_RATIO: usize = 6;

/// The workspace of [`clean_series`], [`SeriesModel::clean`] and [`SeriesModel::monitor`], in elements: about 12 times
/// the log.
pub const fn clean_series_workspace(dims: &[usize], time_axis: usize) -> Result<usize> {
    plan_solver(&tri!(check_shape(Argument::Dims, dims, time_axis))).check_total_len()
}

/// Fills the gaps of a sensor log, and replaces its spikes and its decisively faulty segments.
///
/// `x` has evenly spaced frames along `time_axis`, and a series for each index of its other modes. `repaired` gets the
/// log in row-major order, with every accepted reading unchanged. A series without any reading stays NaN. Unless
/// `model` is empty, it gets a [`SeriesModel`] of [`series_model_len`] elements.
///
/// ```
/// use tenslet::{SeriesFindings, SeriesOptions, View, clean_series, clean_series_workspace};
///
/// let dims = [200, 3];
/// let get_truth = |index: usize| ((index / 3) as f64 * 0.1).sin() * (1 + index % 3) as f64;
/// let mut log: Vec<f64> = (0..600).map(get_truth).collect();
/// (log[150], log[301]) = (f64::NAN, 50.0);
///
/// let (mut repaired, mut outliers) = (vec![0.0; 600], vec![false; 600]);
/// let mut work = vec![0.0; clean_series_workspace(&dims, 0)?];
/// let findings = SeriesFindings { outliers: &mut outliers, ..SeriesFindings::default() };
/// let x = View::new(&log, &dims)?;
/// clean_series(x, 0, &mut repaired, findings, &mut [], SeriesOptions::default(), &mut work)?;
///
/// assert!(outliers[301]);
/// assert!([150, 301].iter().all(|&index| (repaired[index] - get_truth(index)).abs() < 0.01));
/// # Ok::<(), tenslet::Error>(())
/// ```
pub fn clean_series<'a, R: Real>(
    x: impl Into<Masked<'a, R>>,
    time_axis: usize,
    repaired: &mut [R],
    findings: SeriesFindings<'_, R>,
    model: &mut [R],
    options: SeriesOptions<R>,
    work: &mut [R],
) -> Result<SeriesReport> {
    Call { input: x.into(), time_axis, repaired, findings, options }.fit_and_clean(model, work)
}

impl<R: Real> SeriesModel<'_, R> {
    /// [`clean_series`] with this model's parameters, for any number of frames.
    pub fn clean<'b>(
        &self,
        x: impl Into<Masked<'b, R>>,
        time_axis: usize,
        repaired: &mut [R],
        findings: SeriesFindings<'_, R>,
        options: SeriesOptions<R>,
        work: &mut [R],
    ) -> Result<SeriesReport> {
        Call { input: x.into(), time_axis, repaired, findings, options }.clean_frozen(self, work)
    }

    /// Writes a statistic for each frame of `x`, which is about 1 on data like the training log. A value above
    /// [`get_threshold`](Self::get_threshold) is an alarm. It averages over about the last 5 frames, and nothing is
    /// rejected as an outlier.
    pub fn monitor<'b>(
        &self,
        x: impl Into<Masked<'b, R>>,
        time_axis: usize,
        statistics: &mut [R],
        work: &mut [R],
    ) -> Result<()> {
        self.write_statistics(&x.into(), time_axis, statistics, work)
    }

    #[inline(never)]
    fn write_statistics(
        &self,
        input: &Masked<'_, R>,
        time_axis: usize,
        statistics: &mut [R],
        work: &mut [R],
    ) -> Result<()> {
        let (shape, records) = (check_input(input, time_axis, work)?, self.parts.records);
        self.check_frames(input.x.dims(), time_axis)?;
        check_len(Argument::Statistics, statistics.len(), shape.frame_count)?;
        let mut solver = Solver::new(shape, work)?.0;
        solver.periods = self.parts.periods;
        solver.load_readings(input, time_axis);
        for series in 0..shape.series_count {
            solver.standardize_series(series, Record::new(records, series));
        }
        solver.initialize_unknowns(records);
        solver.smooth(records, Scope::Univariate, ROUGH_FILL_TOLERANCE);
        solver.initialize_empty_series(records);
        solver.smooth(records, Scope::Joint, FILL_TOLERANCE);
        solver.write_statistics(records, true);
        statistics
            .iter_mut()
            .zip(solver.gradient.get_range(..shape.frame_count))
            .for_each(|(target, &value)| *target = value);
        Ok(())
    }
}

fn check_input<R: Real>(input: &Masked<'_, R>, time_axis: usize, work: &[R]) -> Result<LogShape> {
    let shape = check_shape(Argument::X, input.x.dims(), time_axis)?;
    input.check()?;
    check_work(work, plan_solver(&shape).check_total_len())?;
    Ok(shape)
}

/// The arguments that both forms of cleaning share. Until the end, `repaired` holds the standardized readings.
struct Call<'a, 'b, 'c, R> {
    input: Masked<'a, R>,
    time_axis: usize,
    repaired: &'b mut [R],
    findings: SeriesFindings<'c, R>,
    options: SeriesOptions<R>,
}

impl<R: Real> Call<'_, '_, '_, R> {
    fn check(&self, work: &[R]) -> Result<LogShape> {
        let shape = check_input(&self.input, self.time_axis, work)?;
        let len = shape.series_count * shape.frame_count;
        check_len(Argument::Repaired, self.repaired.len(), len)?;
        self.findings.check(len)?;
        self.options.check()?;
        Ok(shape)
    }

    #[inline(never)]
    fn fit_and_clean(&mut self, model: &mut [R], work: &mut [R]) -> Result<SeriesReport> {
        let shape = self.check(work)?;
        if !model.is_empty() {
            check_len(
                Argument::Model,
                model.len(),
                series_model_len(self.input.x.dims(), self.time_axis)?,
            )?;
        }
        let (mut solver, records) = Solver::new(shape, work)?;
        if !solver.load_readings(&self.input, self.time_axis) {
            return Err(Error::new(ErrorKind::AllMissing, Argument::X));
        }
        records.fill(R::ZERO);
        for series in 0..shape.series_count {
            let mut record = RecordMut::new(records, series);
            solver.describe_series(series, &mut record, &self.options);
            record.reset_equation(Scope::Univariate, series);
        }
        self.keep_readings(&solver);
        solver.initialize_unknowns(records);
        solver.find_periods(records, self.repaired);
        solver.accept_periodic_peaks(records, self.repaired);
        self.fit_model(&mut solver, records);
        let report = self.finish(&mut solver, records);
        if !model.is_empty() {
            let parts = ModelParts {
                threshold: solver.calibrate(records),
                periods: solver.periods,
                records,
            };
            let sizes =
                self.input.x.dims().iter().enumerate().filter(|&(mode, _)| mode != self.time_axis);
            write_model(model, sizes.map(|pair| *pair.1), &parts)?;
        }
        Ok(report)
    }

    /// Alternates between the equations and the readings that they fill and reject, from a random walk on.
    #[inline(never)]
    fn fit_model(&self, solver: &mut Solver<'_, R>, records: &mut [R]) {
        solver.update_noise(records, Scope::Univariate);
        solver.fit_equations(records, Scope::Univariate, true);
        solver.update_noise(records, Scope::Univariate);
        self.fill_and_classify(solver, records, Scope::Univariate, false);
        solver.update_innovations(&solver.get_operator(records, Scope::Univariate));
        let partition = Partition::new(solver, self.input.x.dims(), self.time_axis);
        let (mut round, mut round_count) = (0, MIN_ROUND_COUNT);
        while round < round_count {
            round += 1;
            let is_final = round == round_count;
            if !is_final {
                solver.select_parents(&partition, records);
            }
            solver.fit_equations(records, Scope::Joint, is_final);
            solver.update_noise(records, Scope::Joint);
            self.fill_and_classify(solver, records, Scope::Joint, is_final);
            if round == 1 {
                solver.fit_neighbors(&partition, records);
                self.find_segments(solver, records, false);
                round_count = if solver.has_long_gap() { MAX_ROUND_COUNT } else { MIN_ROUND_COUNT };
            }
            solver.update_innovations(&solver.get_operator(records, Scope::Joint));
        }
    }

    #[inline(never)]
    fn clean_frozen(&mut self, model: &SeriesModel<'_, R>, work: &mut [R]) -> Result<SeriesReport> {
        let (shape, records) = (self.check(work)?, model.parts.records);
        model.check_frames(self.input.x.dims(), self.time_axis)?;
        let mut solver = Solver::new(shape, work)?.0;
        solver.periods = model.parts.periods;
        solver.load_readings(&self.input, self.time_axis);
        for series in 0..shape.series_count {
            let record = Record::new(records, series);
            solver.mark_stuck_runs(series, record, &self.options, true);
            solver.standardize_series(series, record);
            solver.screen_spikes(series, record);
        }
        self.keep_readings(&solver);
        solver.initialize_unknowns(records);
        solver.accept_periodic_peaks(records, self.repaired);
        for (scope, is_final) in
            [(Scope::Univariate, false), (Scope::Joint, false), (Scope::Joint, true)]
        {
            solver.update_innovations(&solver.get_operator(records, scope));
            solver.update_weights(records, scope);
            self.fill_and_classify(&mut solver, records, scope, is_final);
            if scope == Scope::Univariate {
                solver.initialize_empty_series(records);
            } else if !is_final {
                self.find_segments(&mut solver, records, true);
            }
        }
        solver.update_innovations(&solver.get_operator(records, Scope::Joint));
        Ok(self.finish(&mut solver, records))
    }

    fn keep_readings(&mut self, solver: &Solver<'_, R>) {
        for series in 0..solver.shape.series_count {
            let readings = self.repaired.get_range_mut(solver.shape.get_dense_row(series));
            readings
                .iter_mut()
                .zip(solver.values.get_range(solver.shape.get_row(series)))
                .for_each(|(copy, &value)| *copy = value);
        }
    }

    fn fill_and_classify(
        &self,
        solver: &mut Solver<'_, R>,
        records: &[R],
        scope: Scope,
        is_final: bool,
    ) {
        let operator = solver.get_operator(records, scope);
        solver.fill_unknowns(&operator, ROUGH_FILL_TOLERANCE);
        solver.classify_spikes(
            &operator,
            &SpikeParams { readings: self.repaired, threshold: self.options.threshold, is_final },
        );
    }

    fn find_segments(&self, solver: &mut Solver<'_, R>, records: &[R], is_frozen: bool) {
        solver.find_segments(&SegmentParams {
            records,
            readings: self.repaired,
            options: self.options,
            is_frozen,
        });
    }

    /// Fills the readings that are finally unknown, and writes the outputs. `innovations` is up to date on entry.
    fn finish(&mut self, solver: &mut Solver<'_, R>, records: &[R]) -> SeriesReport {
        let operator = solver.get_operator(records, Scope::Joint);
        solver.fill_unknowns(&operator, FILL_TOLERANCE);
        solver.update_variances(&operator);
        solver.finish_scores(self.options.threshold);
        solver.write_outputs(
            records,
            &self.input,
            self.time_axis,
            self.repaired,
            &mut self.findings,
        )
    }
}

impl<R: Real> Solver<'_, R> {
    fn initialize_unknowns(&mut self, records: &[R]) {
        for series in 0..self.shape.series_count {
            self.interpolate_gaps(series, Record::new(records, series));
            self.copy_held_samples(series, Record::new(records, series));
        }
    }

    fn has_long_gap(&self) -> bool {
        (0..self.shape.series_count).any(|series| {
            let mut runs =
                split_runs(self.flags.get_range(self.shape.get_row(series)), |&a, &b| {
                    is_unknown(a) == is_unknown(b)
                });
            runs.any(|run| {
                is_unknown(run.get_element(0))
                    && run.len() >= self.shape.frame_count / LONG_GAP_RATIO
            })
        })
    }

    /// Starts each series that has no accepted reading from its neighbors.
    fn initialize_empty_series(&mut self, records: &[R]) {
        for series in 0..self.shape.series_count {
            let (record, row) = (Record::new(records, series), self.shape.get_row(series));
            if !record.is_absent()
                && !self.flags.get_range(row.clone()).iter().any(|&flags| is_accepted(flags))
            {
                write_prediction(&self.shape, record, self.values, 0..row.len(), self.scratch);
                for (value, &prediction) in
                    self.values.get_range_mut(row).iter_mut().zip(&*self.scratch)
                {
                    *value = prediction + record.get(field::LEVEL_MEAN);
                }
                self.write_padding(series);
            }
        }
    }

    /// Updates the innovations, their variances and the weights for new equations.
    fn update_noise(&mut self, records: &mut [R], scope: Scope) {
        self.update_innovations(&self.get_operator(records, scope));
        self.estimate_variances(records, scope);
        self.update_weights(records, scope);
    }

    fn smooth(&mut self, records: &[R], scope: Scope, tolerance: f32) {
        let operator = self.get_operator(records, scope);
        self.update_innovations(&operator);
        self.update_weights(records, scope);
        self.fill_unknowns(&operator, tolerance);
    }
}
