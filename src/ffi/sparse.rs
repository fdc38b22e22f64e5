//! Matching pursuits.

use crate::Ending;

/// The maximum number of atoms in a dictionary.
pub const TLET_MAX_ATOMS: usize = 16777216;
const _: () = assert!(TLET_MAX_ATOMS == crate::sparse::dictionary::MAX_ATOMS);

/// The pursuit selected the maximum number of atoms.
pub const TLET_ENDING_ATOMS: i32 = 0;
/// The residual norm reached the tolerance.
pub const TLET_ENDING_TOLERANCE: i32 = 1;
/// No remaining atom reduces the residual by more than rounding error.
pub const TLET_ENDING_EXHAUSTED: i32 = 2;
const _: () = assert!(
    TLET_ENDING_ATOMS == Ending::ATOMS.0
        && TLET_ENDING_TOLERANCE == Ending::TOLERANCE.0
        && TLET_ENDING_EXHAUSTED == Ending::EXHAUSTED.0
);

routines! {
    /// Orthogonal matching pursuit, with a separate support for each column of `signals`.
    ///
    /// Each step selects the atom whose normalized correlation with the residual is largest, and
    /// refits all selected atoms by least squares. If `tol` is not 0 and a signal does not reach it,
    /// the status is TLET_NOT_CONVERGED.
    fn omp {
        [in] dictionary: DictionaryInput "Atoms of length len."
        [in] signals: Matrix(Signals) "len x signals."
        [in] n_atoms: Size "The maximum number of atoms in a support."
        [in] tol: RealValue "The relative residual norm at which to stop, or 0."
        [out] code: CodeOutput "n_atoms x signals atoms and coefficients, and one outcome for each signal."
        workspace work: tlet_omp_work(len: Size, stored: Size, signals: Size, n_atoms: Size)
            = omp_workspace(len, stored, signals, n_atoms)
            "`stored` is the number of stored atoms, or 0 for harmonic ones.";
        bounds TLET_OMP_WORK;
        returns OK NOT_CONVERGED;
        errors SIZE_MISMATCH NOT_FINITE OVERFLOW SETTING ZERO ZERO_ATOM NOT_COMPLEX TOO_MANY_ATOMS;
    } => { crate::omp(dictionary, signals, n_atoms, tol, code, work) }

    /// Simultaneous orthogonal matching pursuit: tlet_omp with one support for all signals.
    ///
    /// Each step selects the atom whose correlations with the residuals have the largest l2 norm.
    /// `tol` applies to the Frobenius norm of the residuals.
    fn somp {
        [in] dictionary: DictionaryInput "Atoms of length len."
        [in] signals: Matrix(Signals) "len x signals."
        [in] n_atoms: Size "The maximum number of atoms in a support."
        [in] tol: RealValue "The relative residual norm at which to stop, or 0."
        [out] code: CodeOutput "n_atoms atoms, n_atoms x signals coefficients, and one outcome."
        workspace work: tlet_somp_work(len: Size, stored: Size, signals: Size, n_atoms: Size)
            = somp_workspace(len, stored, signals, n_atoms)
            "`stored` is the number of stored atoms, or 0 for harmonic ones.";
        bounds TLET_SOMP_WORK;
        returns OK NOT_CONVERGED;
        errors SIZE_MISMATCH NOT_FINITE OVERFLOW SETTING ZERO ZERO_ATOM NOT_COMPLEX TOO_MANY_ATOMS;
    } => { crate::somp(dictionary, signals, n_atoms, tol, code, work) }
}
