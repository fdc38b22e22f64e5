//! 16-bit input gives the same bits as the converted floating-point values.

use rand::RngExt;
use tenslet::*;

use crate::support::{TestScalar, create_rng, get_bytes, get_error_message};

const DIMS: [usize; 2] = [6, 25];
const FRAME_LEN: usize = DIMS[0] * DIMS[1];
const FRAME_COUNT: usize = 40;
const SENTINEL: i16 = -9999;
const SCALE: f64 = -0.013;
const OFFSET: f64 = 7.3;
/// Column-major with reversed rows, and a gap after each column.
const STRIDES: [isize; 2] = [-1, 7];

/// One frame as counts, and as the values that the documented formula gives.
struct Frame<T> {
    counts: Vec<i16>,
    values: Vec<T>,
    is_strided: bool,
}

impl<T: TestScalar> Frame<T> {
    fn view_counts(&self) -> Int16View<'_, T> {
        let view = match self.is_strided {
            true => Int16View::with_strides(&self.counts, &DIMS, &STRIDES),
            false => Int16View::new(&self.counts, &DIMS),
        };
        let view = view.unwrap().with_calibration(T::narrow_real(SCALE), T::narrow_real(OFFSET));
        view.unwrap().with_sentinel(SENTINEL)
    }

    fn view_values(&self) -> View<'_, T> {
        View::new(&self.values, &DIMS).unwrap()
    }
}

/// Noisy frames of rank 1 with spikes to both ends of the range. Every second one is strided.
fn generate_frames<T: TestScalar>(missing_rate: f64) -> Vec<Frame<T>> {
    let (mut rng, part_count) = (create_rng(19), 1 + usize::from(T::COMPLEX));
    let generate_frame = |time: usize| {
        let is_strided = time % 2 == 1;
        let mut counts = vec![SENTINEL; part_count * 7 * DIMS[1]];
        let values = (0..FRAME_LEN).map(|entry| {
            let (row, col) = (entry / DIMS[1], entry % DIMS[1]);
            let index = if is_strided { DIMS[0] - 1 - row + 7 * col } else { entry };
            let mut parts = [T::Real::ZERO; 2];
            for (part, value) in parts.iter_mut().enumerate().take(part_count) {
                let count = match rng.random::<f64>() {
                    draw if draw < missing_rate => SENTINEL,
                    draw if draw > 0.99 => [i16::MIN, i16::MAX][entry % 2],
                    _ => {
                        ((row + 1) * (col + part) * (20 + time % 7)) as i16
                            + rng.random_range(-9..9)
                    }
                };
                counts[index * part_count + part] = count;
                *value = T::narrow_real(if count == SENTINEL { f64::NAN } else { count.into() })
                    * T::narrow_real(SCALE)
                    + T::narrow_real(OFFSET);
            }
            T::from_parts(parts[0], parts[1])
        });
        Frame { values: values.collect(), counts, is_strided }
    };
    (0..FRAME_COUNT).map(generate_frame).collect()
}

fn allocate_zeros<T: Scalar>(len: Result<usize>) -> Vec<T> {
    vec![T::ZERO; len.unwrap()]
}

fn check_tracker<T: TestScalar>() {
    let ranks = [2, 2];
    let [mut state, mut expected_state] =
        [(); 2].map(|()| allocate_zeros::<T>(tracker_len(&DIMS, &ranks)));
    let mut tracker = TuckerTracker::new(&DIMS, &ranks, 30, &mut state).unwrap();
    let mut reference = TuckerTracker::new(&DIMS, &ranks, 30, &mut expected_state).unwrap();
    let work = &mut allocate_zeros(tracker_workspace(&DIMS, &ranks));
    let [mut fit, mut expected] = [[T::ZERO; FRAME_LEN]; 2];
    let [mut scores, mut expected_scores] = [[T::Real::ZERO; FRAME_LEN]; 2];
    for frame in generate_frames::<T>(0.05) {
        let verdict =
            tracker.update_int16(&frame.view_counts(), &mut fit, &mut scores, work).unwrap();
        assert_eq!(
            Ok(verdict),
            reference.update(frame.view_values(), &mut expected, &mut expected_scores, work)
        );
        assert!(get_bytes(&fit) == get_bytes(&expected) && scores == expected_scores);
        repair_int16(&frame.view_counts(), &scores, &mut fit).unwrap();
        repair(frame.view_values(), &scores, &mut expected).unwrap();
        assert!(get_bytes(&fit) == get_bytes(&expected));
    }
    assert!(get_bytes(&state) == get_bytes(&expected_state));
}

#[test]
fn tracker_and_repair_match_converted_values() {
    check_tracker::<f32>();
    check_tracker::<Complex<f64>>();
}

#[test]
fn filter_matches_converted_values() {
    let [mut state, mut expected_state] =
        [(); 2].map(|()| allocate_zeros::<f32>(filter_len(&DIMS)));
    let mut filter = SeriesFilter::new(&DIMS, 100, &mut state).unwrap();
    let mut reference = SeriesFilter::new(&DIMS, 100, &mut expected_state).unwrap();
    let work = &mut allocate_zeros(filter_workspace(&DIMS));
    let [mut repaired, mut expected] = [[0.0; FRAME_LEN]; 2];
    for frame in generate_frames::<f32>(0.05) {
        let output = FilterOutput { repaired: &mut repaired, ..FilterOutput::default() };
        let report = filter.update_int16(&frame.view_counts(), output, work).unwrap();
        let output = FilterOutput { repaired: &mut expected, ..FilterOutput::default() };
        assert_eq!(Ok(report), reference.update(frame.view_values(), output, work));
        assert_eq!(
            report.missing_count,
            frame.values.iter().filter(|value| value.is_nan()).count()
        );
        assert!(get_bytes(&repaired) == get_bytes(&expected));
    }
    assert!(get_bytes(&state) == get_bytes(&expected_state));
}

#[test]
fn clean_matches_converted_values() {
    let (dims, ranks) = ([2, DIMS[0], DIMS[1]], [1, 1, 1]);
    let factors: Vec<f32> =
        [1, 1].into_iter().chain(1..=6).chain(0..25).map(|value| value as f32).collect();
    let model = Tucker::new(&dims, &ranks, &[-0.3], &factors).unwrap();
    let noise = Noise { centre: [0.0; 2], floor: 2.0, slope: 0.0, limit: 6.0, gross: 60.0 };
    let scales: Vec<_> = (0..factors.len()).map(|slab| 1.0 + 0.01 * slab as f32).collect();
    let work = &mut allocate_zeros(clean_workspace(&dims, &ranks, 0));
    let [mut fit, mut expected, mut scores, mut expected_scores] = [[0.0; FRAME_LEN]; 4];
    for frame in generate_frames::<f32>(0.05) {
        let findings = Findings { scores: &mut scores, ..Findings::default() };
        model
            .clean_int16(&noise, &scales, &frame.view_counts(), 0, &mut fit, findings, work)
            .unwrap();
        let findings = Findings { scores: &mut expected_scores, ..Findings::default() };
        model
            .clean_with_scales(
                &noise,
                &scales,
                frame.view_values(),
                0,
                &mut expected,
                findings,
                work,
            )
            .unwrap();
        assert!(get_bytes(&fit) == get_bytes(&expected) && scores == expected_scores);
    }
}

#[test]
fn jirafe_stream_matches_converted_values_and_rejects_sentinel() {
    type T = Complex<f32>;
    let [mut state, mut expected_state] =
        [(); 2].map(|()| allocate_zeros::<T>(jirafe_stream_len(&DIMS, 2)));
    let mut stream = JirafeStream::new(&DIMS, 2, Some(10), &mut state).unwrap();
    let mut reference = JirafeStream::new(&DIMS, 2, Some(10), &mut expected_state).unwrap();
    let work = &mut allocate_zeros(jirafe_push_workspace(&DIMS, 2));
    let frames = generate_frames::<T>(0.0);
    for frame in &frames {
        stream.push_int16(&frame.view_counts(), work).unwrap();
        reference.push(frame.view_values(), work).unwrap();
    }

    let (counts, dims) = (frames[0].counts[..2 * FRAME_LEN].repeat(3), [3, DIMS[0], DIMS[1]]);
    let values: Vec<_> =
        counts.chunks(2).map(|pair| T::new(pair[0].into(), pair[1].into())).collect();
    let blocks = Int16View::new(&counts, &dims).unwrap();
    stream.push_int16(&blocks, work).unwrap();
    reference.push(View::new(&values, &dims).unwrap(), work).unwrap();

    let error =
        stream.push_int16(&blocks.with_sentinel(counts[2 * FRAME_LEN - 1]), work).unwrap_err();
    assert_eq!((error.kind, error.argument), (ErrorKind::NotFinite, Argument::Block));
    assert!(get_bytes(&state) == get_bytes(&expected_state));
}

#[test]
fn invalid_view_is_rejected() {
    let counts = [0; 11];
    let message = get_error_message(Int16View::<Complex<f32>>::new(&counts, &[2, 3]));
    assert_eq!(message, "data: holds 11 elements but needs 12");
    let view = Int16View::<f32>::new(&counts, &[2, 3]).unwrap();
    for scale in [0.0, f32::NAN, f32::INFINITY, -1e35] {
        assert_eq!(view.with_calibration(scale, 0.0).unwrap_err().argument, Argument::Scale);
    }
    for offset in [f32::NAN, f32::MIN] {
        assert_eq!(view.with_calibration(1.0, offset).unwrap_err().argument, Argument::Offset);
    }
}
