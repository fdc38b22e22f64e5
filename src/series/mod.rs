//! Cleaning of sensor logs with a sparse vector autoregression. docs/series.md describes the model.

mod clean;
mod events;
mod fill;
mod findings;
mod fit;
mod holds;
mod input;
mod log;
pub(crate) mod model;
mod monitor;
mod operator;
mod output;
mod params;
mod parents;
mod periods;
mod pools;
mod pyramid;
mod record;
mod regression;
mod runs;
mod screen;
mod segments;
mod solver;
mod spikes;
mod statistics;
mod stuck;
mod volatility;

pub use self::clean::{clean_series, clean_series_workspace};
pub use self::findings::{
    SeriesEvent, SeriesEventKind, SeriesFindings, SeriesOptions, SeriesReport,
};
pub use self::model::{SeriesModel, series_model_len};
