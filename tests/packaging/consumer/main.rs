use tenslet::{Options, Tensor, const_size, factors_len, l1_hooi, l1_hooi_workspace};

const DIMS: [usize; 3] = [16, 8, 6];
const RANKS: [usize; 3] = [3, 2, 2];

fn main() -> tenslet::Result<()> {
    let x = Tensor::<f32, 768>::from_fn(&DIMS, |i| (48 * i[0] + 6 * i[1] + i[2]) as f32)?;
    let mut core = Tensor::<f32, 12>::zeros(&RANKS)?;
    let mut factors = [0.0; const_size(factors_len(&DIMS, &RANKS))];
    let mut work = [0.0; const_size(l1_hooi_workspace(&DIMS, &RANKS))];
    let report = l1_hooi(&x, &RANKS, &mut core, &mut factors, Options::default(), &mut work)?;
    println!("Rust: {report:?}");
    assert!(report.converged() && report.error < 1e-5);
    Ok(())
}
