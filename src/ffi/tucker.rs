//! Tucker fits.

queries! {
    /// The length of the core of a Tucker model: the product of `ranks`.
    fn tlet_core_len(order: Order, dims: ModeList(Dims), ranks: ModeList(Ranks))
        = core_len(dims, ranks);
    /// The length of all factors of a Tucker model: the sum of dims[n] * ranks[n].
    fn tlet_factors_len(order: Order, dims: ModeList(Dims), ranks: ModeList(Ranks))
        = factors_len(dims, ranks);
}

routines! {
    /// Fits a Tucker model by the sequentially truncated higher-order SVD. The objective is the
    /// Frobenius norm of the core.
    ///
    /// In every Tucker fit the factors have orthonormal columns, the largest entry of each column
    /// is real and positive, and the core is the projection of `x` onto the factors.
    fn hosvd {
        [in] x: Tensor(X) "The tensor."
        [in] ranks: ModeList(Ranks) "One rank for each mode, from 1 to its size."
        [out] fit: TuckerOutput "`core` and `factors`."
        workspace work: tlet_hosvd_work(order: Order, dims: ModeList(Dims), ranks: ModeList(Ranks))
            = hosvd_workspace(dims, ranks);
        bounds TLET_HOSVD2_WORK TLET_HOSVD3_WORK TLET_HOSVD4_WORK;
        returns OK NOT_CONVERGED;
        errors RANK NOT_FINITE OVERFLOW;
    } => { crate::hosvd(x, ranks, fit.core, fit.factors, work) }

    /// Runs tlet_hosvd with the smallest ranks that keep the relative error within `tol`, or ranks
    /// close to them. If the maximum ranks do not suffice, it returns TLET_NOT_CONVERGED.
    fn hosvd_to_tolerance {
        [in] x: Tensor(X) "The tensor."
        [in] tol: RealValue "The maximum relative error, in the Frobenius norm."
        [in,out] ranks: ModeListOutput(Ranks) "For each mode, the maximum rank on entry and the selected rank on exit."
        [out] fit: TuckerOutput "`core` and `factors`: sized for the maximum ranks, laid out for the selected ones."
        workspace work: tlet_hosvd_to_tolerance_work(order: Order, dims: ModeList(Dims), ranks: ModeList(Ranks))
            = hosvd_to_tolerance_workspace(dims, ranks) "`ranks` are the maximum ranks.";
        bounds TLET_HOSVD2_WORK TLET_HOSVD3_WORK TLET_HOSVD4_WORK;
        returns OK NOT_CONVERGED;
        errors RANK NOT_FINITE OVERFLOW SETTING;
    } => { crate::hosvd_to_tolerance(x, tol, ranks, fit.core, fit.factors, work) }

    /// Fits a Tucker model by least squares, with higher-order orthogonal iteration initialized by
    /// tlet_hosvd. The objective is the Frobenius norm of the core.
    ///
    /// It converges when the squared changes of the projectors onto the factors in one sweep sum to
    /// at most `options->tol`, or when a sweep does not increase the objective.
    fn hooi {
        [in] x: Tensor(X) "The tensor."
        [in] ranks: ModeList(Ranks) "One rank for each mode, from 1 to its size."
        [in,out] fit: TuckerOutput "`core` and `factors`. The factors are read only for a warm start."
        [in] options: FitOptions "The options, or NULL."
        workspace work: tlet_hooi_work(order: Order, dims: ModeList(Dims), ranks: ModeList(Ranks))
            = hooi_workspace(dims, ranks);
        bounds TLET_HOOI2_WORK TLET_HOOI3_WORK TLET_HOOI4_WORK;
        returns OK NOT_CONVERGED CANCELLED;
        errors RANK NOT_FINITE OVERFLOW SETTING;
    } => { options.run(|options| crate::hooi(x, ranks, fit.core, fit.factors, options, work)) }

    /// Runs tlet_hooi with the factors of some modes held fixed.
    fn hooi_with_fixed_factors {
        [in] x: Tensor(X) "The tensor."
        [in] ranks: ModeList(Ranks) "One rank for each mode, from 1 to its size."
        [in] fixed_modes: ModeSet(FixedModes) "The modes whose factors are fixed. It may be empty."
        [in,out] fit: TuckerOutput "`core` and `factors`. The fixed factors are read, must have orthonormal"
            "columns, and are not modified. The others are read only for a warm start."
        [in] options: FitOptions "The options, or NULL."
        workspace work: tlet_hooi_work;
        returns OK NOT_CONVERGED CANCELLED;
        errors RANK INDEX NOT_FINITE OVERFLOW SETTING NOT_ORTHONORMAL;
    } => {
        let TuckerBuffers { core, factors } = fit;
        options.run(|options| crate::hooi_with_fixed_factors(x, ranks, fixed_modes, core, factors, options, work))
    }

    /// Fits a Tucker model whose factors are the tlet_l1_pca of each unfolding. The objective is
    /// the L1 norm of the core.
    fn l1_hosvd {
        [in] x: Tensor(X) "The tensor."
        [in] ranks: ModeList(Ranks) "One rank for each mode, from 1 to its size."
        [in,out] fit: TuckerOutput "`core` and `factors`. The factors are read only for a warm start."
        [in] options: FitOptions "The options, or NULL. `max_iter` and `tol` apply to each mode, and the"
            "report counts the iterations of all modes."
        workspace work: tlet_l1_hosvd_work(order: Order, dims: ModeList(Dims), ranks: ModeList(Ranks))
            = l1_hosvd_workspace(dims, ranks);
        bounds TLET_L1_HOOI2_WORK TLET_L1_HOOI3_WORK TLET_L1_HOOI4_WORK;
        returns OK NOT_CONVERGED CANCELLED;
        errors RANK NOT_FINITE OVERFLOW SETTING;
    } => { options.run(|options| crate::l1_hosvd(x, ranks, fit.core, fit.factors, options, work)) }

    /// Fits a Tucker model at a local maximum of the objective, the L1 norm of the core. It is
    /// initialized by tlet_l1_hosvd, and has the convergence test of tlet_hooi.
    fn l1_hooi {
        [in] x: Tensor(X) "The tensor."
        [in] ranks: ModeList(Ranks) "One rank for each mode, from 1 to its size."
        [in,out] fit: TuckerOutput "`core` and `factors`. The factors are read only for a warm start."
        [in] options: FitOptions "The options, or NULL."
        workspace work: tlet_l1_hooi_work(order: Order, dims: ModeList(Dims), ranks: ModeList(Ranks))
            = l1_hooi_workspace(dims, ranks);
        bounds TLET_L1_HOOI2_WORK TLET_L1_HOOI3_WORK TLET_L1_HOOI4_WORK;
        returns OK NOT_CONVERGED CANCELLED;
        errors RANK NOT_FINITE OVERFLOW SETTING;
    } => { options.run(|options| crate::l1_hooi(x, ranks, fit.core, fit.factors, options, work)) }
}
