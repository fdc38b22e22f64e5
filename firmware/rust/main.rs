//! Rust firmware that depends on the crate, with its own panic handler and a `const` workspace.

#![no_std]
#![no_main]

use core::fmt::{Arguments, Write};

use cortex_m_semihosting::{debug, hio};
use tenslet::{Options, Report, Tensor, const_size, factors_len, l1_hooi, l1_hooi_workspace};

const DIMS: [usize; 3] = [16, 8, 6];
const RANKS: [usize; 3] = [3, 2, 2];
const WORK_LEN: usize = const_size(l1_hooi_workspace(&DIMS, &RANKS));

fn run_fit() -> tenslet::Result<Report<f32>> {
    let x = Tensor::<f32, 768>::from_fn(&DIMS, |i| (i[0] * i[0] + i[1] * i[2]) as f32)?;
    let mut core = Tensor::<f32, 12>::zeros(&RANKS)?;
    let mut factors = [0.0; const_size(factors_len(&DIMS, &RANKS))];
    l1_hooi(&x, &RANKS, &mut core, &mut factors, Options::default(), &mut [0.0; WORK_LEN])
}

#[cortex_m_rt::entry]
fn main() -> ! {
    let report = run_fit().unwrap();
    print_line(format_args!("Rust firmware: {report:?}"));
    assert!(report.converged() && report.error < 1e-5);
    exit(debug::EXIT_SUCCESS)
}

#[panic_handler]
fn panic(info: &core::panic::PanicInfo<'_>) -> ! {
    print_line(format_args!("{info}"));
    exit(debug::EXIT_FAILURE)
}

fn print_line(text: Arguments<'_>) {
    if let Ok(mut stdout) = hio::hstdout() {
        _ = writeln!(stdout, "{text}");
    }
}

fn exit(status: debug::ExitStatus) -> ! {
    loop {
        debug::exit(status);
    }
}
