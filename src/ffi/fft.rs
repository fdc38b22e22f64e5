//! The fast Fourier transform.

complex_routines! {
    /// Computes the discrete Fourier transform of each column of a matrix, without normalization:
    /// out(k, j) is the sum over n of a(n, j) exp(-2 pi i k n / rows).
    fn fft {
        [in] a: Matrix(A) "rows x cols, where rows is a power of two."
        [out] out: Output(Out) "rows x cols."
        returns OK;
        errors NOT_FINITE OVERFLOW NOT_POWER_OF_TWO;
    } => { crate::fft(a, out) }
}
