//! Answers each request on standard input with the microseconds of one call. `server.py` defines the format.

use std::fmt::Debug;
use std::str::FromStr;
use std::time::{Duration, Instant};

use tenslet::*;

const SAMPLE_DURATION: Duration = Duration::from_millis(10);

struct Request {
    routine: String,
    scalar_type: String,
    simd_limit: SimdLevel,
    dims: Vec<usize>,
    strides: Vec<isize>,
    ranks: Vec<usize>,
    sweep_count: usize,
    data_path: String,
    operand_path: String,
}

fn parse_list<T: FromStr<Err: Debug>>(text: &str) -> Vec<T> {
    text.split(',').map(|item| item.parse().expect("an integer")).collect()
}

fn parse_request(line: &str) -> Request {
    let mut fields = line.split(' ');
    let mut take_field = || fields.next().expect("a request has nine fields");
    Request {
        routine: take_field().into(),
        scalar_type: take_field().into(),
        simd_limit: if take_field() == "avx2" { SimdLevel::Avx2 } else { SimdLevel::Avx512 },
        dims: parse_list(take_field()),
        strides: parse_list(take_field()),
        ranks: parse_list(take_field()),
        sweep_count: take_field().parse().expect("a sweep count"),
        data_path: take_field().into(),
        operand_path: take_field().into(),
    }
}

fn measure_microseconds<R>(mut call: impl FnMut() -> Result<R>) -> Result<f64> {
    let (start, mut call_count) = (Instant::now(), 0.0);
    while start.elapsed() < SAMPLE_DURATION {
        std::hint::black_box(call()?);
        call_count += 1.0;
    }
    Ok(start.elapsed().as_secs_f64() * 1e6 / call_count)
}

/// The elements are nonzero, so that page faults occur here and not in a timed call.
fn allocate<T: Scalar>(len: usize) -> Vec<T> {
    vec![T::ONE; len]
}

fn read_array<T: Scalar>(path: &str) -> Vec<T> {
    bytemuck::pod_collect_to_vec(&std::fs::read(path).expect("a readable array file"))
}

/// Defines the variables that the Rust expressions of `routines.toml` use.
fn time_routine<T: Scalar>(request: &Request) -> Result<f64> {
    let Request { dims, strides, ranks, .. } = request;
    let (data, operand) = (read_array(&request.data_path), read_array(&request.operand_path));
    let (rows, cols, rank) = (dims[0], dims[1], ranks[0]);
    let (min_dim, len) = (rows.min(cols), dims.iter().product());
    let max_rank = ranks.iter().max().expect("a rank for each mode");

    let x = View::with_strides(&data, dims, strides)?;
    let a = MatRef::with_strides(&data, [rows, cols], [strides[0], strides[1]])?;
    let view_operand = |rows: usize| MatRef::<T>::new(&operand, rows, operand.len() / rows);
    let fix_sweeps =
        || Options { max_iter: request.sweep_count, tol: T::Real::ZERO, ..Options::default() };

    let out = &mut allocate::<T>(len)[..];
    let reals = &mut allocate::<T::Real>(len)[..];
    let support = &mut vec![0; len][..];
    let core = &mut allocate::<T>(len.max(operand.len()))[..];
    let factors = &mut allocate::<T>(dims.iter().sum::<usize>() * max_rank)[..];
    let weights = &mut allocate(rank)[..];
    let tt_ranks = &mut [0; MAX_ORDER + 1];
    include!(concat!(env!("OUT_DIR"), "/dispatch.rs"))
}

pub fn serve_requests() {
    for line in std::io::stdin().lines() {
        let request = parse_request(&line.expect("a line of text"));
        limit_simd(request.simd_limit);
        let microseconds = match request.scalar_type.as_str() {
            "f32" => time_routine::<f32>(&request),
            "f64" => time_routine::<f64>(&request),
            "c32" => time_routine::<Complex<f32>>(&request),
            "c64" => time_routine::<Complex<f64>>(&request),
            name => panic!("unknown scalar type {name}"),
        };
        println!("{}", microseconds.expect("the call succeeds"));
    }
}
