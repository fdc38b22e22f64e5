//! Times several implementations of one computation in the same run.

use std::time::{Duration, Instant};

const SAMPLE_COUNT: usize = 9;
const SAMPLE_DURATION: Duration = Duration::from_millis(8);

pub struct Implementation<'a> {
    name: &'static str,
    /// Processes the input with the given index.
    call: Box<dyn FnMut(usize) + 'a>,
}

impl<'a> Implementation<'a> {
    pub fn new(name: &'static str, call: impl FnMut(usize) + 'a) -> Self {
        Self { name, call: Box::new(call) }
    }
}

/// Returns each implementation's minimum over samples of its mean microseconds per call. The samples
/// are interleaved, so that a change in the machine's load affects every implementation.
fn measure_interleaved(implementations: &mut [Implementation<'_>], input_count: usize) -> Vec<f64> {
    let mut min_times = vec![f64::MAX; implementations.len()];
    for _ in 0..SAMPLE_COUNT {
        for (implementation, min_time) in implementations.iter_mut().zip(&mut min_times) {
            let (start, mut call_count) = (Instant::now(), 0);
            while start.elapsed() < SAMPLE_DURATION {
                (0..input_count).for_each(&mut *implementation.call);
                call_count += input_count;
            }
            *min_time = min_time.min(start.elapsed().as_secs_f64() * 1e6 / call_count as f64);
        }
    }
    min_times
}

/// Prints a Markdown row that compares the first implementation with the fastest of the others.
pub fn print_row(label: &str, implementations: &mut [Implementation<'_>], input_count: usize) {
    let times = measure_interleaved(implementations, input_count);
    let peers = implementations.iter().zip(&times).skip(1);
    let (peer, time) = peers.min_by(|a, b| a.1.total_cmp(b.1)).expect("at least one peer");
    println!("| {label} | {:.1} | {} | {time:.1} | {:.2} |", times[0], peer.name, time / times[0]);
}
