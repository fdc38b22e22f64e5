//! Decompositions of streams, in a state of fixed size.

pub(crate) mod filter;
pub(crate) mod jirafe;
pub(crate) mod tracker;

pub use self::filter::{
    DEFAULT_FILTER_MEMORY, FilterOutput, FilterReport, SeriesFilter, filter_len,
    filter_start_workspace, filter_workspace,
};
pub use self::jirafe::{
    JirafeStream, jirafe_push_workspace, jirafe_result_workspace, jirafe_stream_len,
};
pub use self::tracker::{DEFAULT_MEMORY, TuckerTracker, Verdict, tracker_len, tracker_workspace};
