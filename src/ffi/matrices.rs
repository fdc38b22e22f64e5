//! The SVD and the matrix routines that are built on it.

use crate::tensor::shape::check_rank;
use crate::{Argument, Real};

/// A negative `rcond` selects the default.
fn convert_rcond<R: Real>(rcond: R) -> Option<R> {
    if rcond < R::ZERO { None } else { Some(rcond) }
}

routines! {
    /// Computes the thin SVD, a = u diag(s) vh, with k = min(rows, cols) singular values.
    ///
    /// All singular vectors are orthonormal, including those of zero singular values. In each row
    /// of `vh` (each column of `u`, if rows < cols) the largest entry is real and positive.
    fn svd {
        [in] a: Matrix(A) "rows x cols."
        [out] u: OptionalOutput(U) "rows x k, or {NULL, 0} to omit it."
        [out] s: RealOutput(S) "k singular values, in decreasing order."
        [out] vh: OptionalOutput(Vh) "k x cols, or {NULL, 0} to omit it."
        workspace work: tlet_svd_work(rows: Size, cols: Size) = svd_workspace(rows, cols);
        bounds TLET_SVD_WORK;
        returns OK NOT_CONVERGED;
        errors NOT_FINITE OVERFLOW;
    } => {
        let k = a.rows().min(a.cols());
        let u = u.map(|u| view_as_matrix(Argument::U, u, [a.rows(), k])).transpose()?;
        let vh = vh.map(|vh| view_as_matrix(Argument::Vh, vh, [k, a.cols()])).transpose()?;
        crate::svd_parts(a, u, s, vh, work)
    }

    /// Computes the polar factor q = u vh: the matrix nearest to `a` that has orthonormal columns
    /// (orthonormal rows, if rows < cols).
    fn polar {
        [in] a: Matrix(A) "rows x cols."
        [out] q: Output(Q) "rows x cols."
        workspace work: tlet_polar_work(rows: Size, cols: Size) = polar_workspace(rows, cols);
        bounds TLET_POLAR_WORK;
        returns OK NOT_CONVERGED;
        errors NOT_FINITE OVERFLOW;
    } => { crate::polar(a, view_as_matrix(Argument::Q, q, [a.rows(), a.cols()])?, work) }

    /// Computes the rotation (q^T q = I and det q = +1) nearest to a real square matrix. Unlike
    /// tlet_polar it never returns a reflection, as the alignment of coplanar points requires.
    fn polar_proper {
        [in] a: Matrix(A) "n x n."
        [out] q: Output(Q) "n x n."
        workspace work: tlet_polar_work;
        returns OK NOT_CONVERGED;
        errors SIZE_MISMATCH NOT_FINITE OVERFLOW NOT_REAL;
    } => { crate::polar_proper(a, view_as_matrix(Argument::Q, q, [a.rows(), a.cols()])?, work) }

    /// Computes the minimum-norm solution of the least-squares problem min |a x - b|.
    /// `report->rank` receives the numerical rank; if it is below cols, the data do not determine x.
    fn lstsq {
        [in] a: Matrix(A) "rows x cols."
        [in] b: Matrix(B) "rows x signals."
        [in] rcond: RealValue "Singular values of `a` up to `rcond` times the largest are treated as zero."
            "A negative value selects the default: the columns of `a` are scaled to norm 1, so that"
            "their units do not matter, and the threshold is 4 eps sqrt(max(rows, cols))."
        [out] x: Output(X) "cols x signals."
        workspace work: tlet_lstsq_work(rows: Size, cols: Size, signals: Size)
            = lstsq_workspace(rows, cols, signals);
        bounds TLET_LSTSQ_WORK;
        returns OK NOT_CONVERGED;
        errors SIZE_MISMATCH NOT_FINITE OVERFLOW SETTING;
    } => {
        let x = view_as_matrix(Argument::X, x, [a.cols(), b.cols()])?;
        crate::lstsq(a, b, x, convert_rcond(rcond), work)
    }

    /// Computes the Moore-Penrose pseudo-inverse.
    fn pinv {
        [in] a: Matrix(A) "rows x cols."
        [in] rcond: RealValue "Singular values up to `rcond` times the largest are treated as zero."
            "A negative value selects the default, 4 eps sqrt(max(rows, cols))."
        [out] x: Output(X) "cols x rows."
        workspace work: tlet_pinv_work(rows: Size, cols: Size) = pinv_workspace(rows, cols);
        bounds TLET_PINV_WORK;
        returns OK NOT_CONVERGED;
        errors NOT_FINITE OVERFLOW SETTING;
    } => {
        let x = view_as_matrix(Argument::X, x, [a.cols(), a.rows()])?;
        crate::pinv(a, x, convert_rcond(rcond), work)
    }

    /// Computes L1-norm principal components: orthonormal columns q at a local maximum of the
    /// objective |q^H a|_1.
    ///
    /// It converges when the signs of q^H a repeat, or when an iteration increases the objective by
    /// at most the fraction `options->tol`.
    fn l1_pca {
        [in] a: Matrix(A) "rows x cols. Its columns are the samples, and are not centered."
        [in] rank: Size "The number of components, from 1 to rows."
        [in,out] q: Output(Q) "rows x rank. It is read only for a warm start."
        [in] options: FitOptions "The options, or NULL."
        workspace work: tlet_l1_pca_work(rows: Size, cols: Size, rank: Size)
            = l1_pca_workspace(rows, cols, rank);
        bounds TLET_L1_PCA_WORK;
        returns OK NOT_CONVERGED CANCELLED;
        errors RANK NOT_FINITE OVERFLOW SETTING;
    } => {
        check_rank(Argument::Rank, 0, rank, a.rows())?;
        let q = view_as_matrix(Argument::Q, q, [a.rows(), rank])?;
        options.run(|options| crate::l1_pca(a, q, options, work))
    }
}
