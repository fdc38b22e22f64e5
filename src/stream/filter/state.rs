//! The stored state of a filter. docs/streams.md gives the format.

use super::factors::count_factors;
use super::regression::FEATURE_COUNT;
use super::season::SEASON_LEN;
use super::series::STATS_LEN;
use crate::base::state::{Header, Kind, header_len};
use crate::base::workspace::{regions, saturating_mul};
use crate::tensor::shape::count_entries;

regions! {
    /// A change here needs a new layout version.
    pub struct StateRegions {
        header,
        /// One minus the reciprocal of the memory.
        retention,
        stats,
        coefficients,
        loadings,
        /// The factors of the last frame.
        last_factors,
        /// The factors of the series' distances to their means.
        level_factors,
        season_loadings,
        season,
    }
}

pub const fn plan_state(dims: &[usize]) -> StateRegions<usize> {
    let series_count = count_entries(dims);
    let factor_count = count_factors(series_count);
    StateRegions {
        header: header_len(dims.len(), 0),
        retention: 1,
        stats: saturating_mul(STATS_LEN, series_count),
        coefficients: saturating_mul(2 * FEATURE_COUNT, series_count),
        loadings: saturating_mul(factor_count, series_count),
        last_factors: factor_count,
        level_factors: factor_count,
        season_loadings: series_count,
        season: SEASON_LEN,
    }
}

#[inline(always)]
pub fn get_header(dims: &[usize]) -> Header<'_> {
    Header { kind: Kind::Filter, dims, ranks: &[] }
}
