//! Every kernel polls at least once in a bounded amount of work.

use std::cell::Cell;
use std::vec::Vec;

use super::support::generate_entry;
use crate::kernel::{self, PaddedMatrix, Update, padded_matrix_len, plan_eigenpairs};
use crate::tensor::{MatMut, MatRef};

std::thread_local!(static POLL_COUNT: Cell<usize> = const { Cell::new(0) });

/// Below a millisecond for any kernel.
const MAX_OPERATIONS_PER_POLL: usize = 1 << 21;

#[track_caller]
fn assert_polls(operation_count: usize, call: impl FnOnce()) {
    crate::set_interrupt_hook(|_| POLL_COUNT.set(POLL_COUNT.get() + 1));
    POLL_COUNT.set(0);
    call();
    assert!(operation_count >= 4 * MAX_OPERATIONS_PER_POLL);
    assert!(
        POLL_COUNT.get() >= operation_count / MAX_OPERATIONS_PER_POLL,
        "{} polls",
        POLL_COUNT.get()
    );
}

#[test]
fn large_passes_and_products_poll() {
    let len = 4 * MAX_OPERATIONS_PER_POLL;
    let (input, mut out) = (std::vec![1.0f32; len], std::vec![1.0f32; len]);
    for [rows, cols] in [[len, 1], [1, len], [len / 16, 16]] {
        let a = MatRef::dense(&input, rows, cols);
        assert_polls(len, || _ = kernel::norm(a));
        assert_polls(len, || kernel::fill_zero(MatMut::dense(&mut out, rows, cols)));
        assert_polls(len, || kernel::copy(MatMut::dense(&mut out, rows, cols), a, 2.0));
        assert_polls(len, || kernel::normalize_columns(MatMut::dense(&mut out, rows, cols)));
        assert_polls(len, || _ = kernel::sum_column_squares(&a, &mut out[..cols]));
        assert_polls(len, || kernel::contract_columnwise(&mut out, &input, [1, 1], a));
    }
    assert_polls(len, || _ = kernel::select_nth(&mut out, 7));
    assert_polls(len, || {
        kernel::multiply_dense_fibers(
            &mut out,
            &MatRef::dense(&input, 2, 2),
            &input,
            [len / 8, 2, 4],
        )
    });
    for [m, n, k] in [[1, 1, len], [len, 1, 1], [1, len / 8, 8], [256, 256, 256]] {
        for b in [MatRef::dense(&input, k, n), MatRef::dense(&input, n, k).transpose()] {
            let (c, a) = (MatMut::dense(&mut out, m, n), MatRef::dense(&input, m, k));
            assert_polls(m * n * k, || kernel::gemm(c, Update::Assign, a, b));
        }
    }
}

#[test]
fn large_factorizations_poll() {
    let n = 256;
    let mut buffer: Vec<f32> = std::vec![0.0; padded_matrix_len(n, n)];
    let mut work = std::vec![0.0; plan_eigenpairs(n, 1).total_len()];
    let fill = |padded: &mut PaddedMatrix<'_, f32>| {
        for (i, j) in super::support::iterate_indices([n, n]) {
            let noise = generate_entry::<f32>(0, i.min(j), i.max(j)).re as f32 * 1e-5;
            padded.as_matrix_mut().set(i, j, noise + if i == j { 0.01 } else { 0.0 });
        }
    };
    let mut padded = PaddedMatrix::try_new(&mut buffer, n, n).ok().unwrap();
    fill(&mut padded);
    assert_polls(n * n * n / 2, || _ = padded.compute_leading_eigenpairs(1, &mut work));
    fill(&mut padded);
    assert_polls(n * n * n / 2, || padded.factor_qr_pivoted(n, 0.0));
    assert_polls(n * n * n, || _ = padded.orthogonalize_rows());
}
