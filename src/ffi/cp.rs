//! CP models: sums of rank-one terms.

queries! {
    /// The length of all factors of a CP model: `rank` times the sum of `dims`.
    fn tlet_cp_factors_len(order: Order, dims: ModeList(Dims), rank: Size) = cp_factors_len(dims, rank);
}

routines! {
    /// Fits a CP model by alternating least squares. Without a warm start, it is initialized by
    /// adding one term at a time to a fit of the tensor's train.
    ///
    /// The objective is the fraction of the tensor's squared norm that the model explains. It
    /// converges when the squared changes of the unit factor vectors sum to at most
    /// `options->tol`, or to less near an exact fit.
    fn cp_als {
        [in] x: Tensor(X) "The tensor."
        [in] rank: Size "The number of terms."
        [in,out] fit: CpOutput "`weights` and `factors`. They are read only for a warm start."
        [in] options: FitOptions "The options, or NULL. `max_iter` applies separately to the sweeps on the train"
            "and to those on the tensor, and the report counts both."
        workspace work: tlet_cp_als_work(order: Order, dims: ModeList(Dims), rank: Size)
            = cp_als_workspace(dims, rank);
        bounds TLET_CP_ALS4_WORK;
        returns OK NOT_CONVERGED CANCELLED;
        errors NOT_FINITE OVERFLOW SETTING ZERO TOO_FEW_MODES;
    } => { options.run(|options| crate::cp_als(x, rank, fit, options, work)) }

    /// tlet_cp_als with missing entries, and optionally with nonnegative weights and factors. An entry is
    /// missing if it is not finite or is marked in `options->missing`. The objective and the error are
    /// those of the observed entries, and tlet_cp_reconstruct estimates the others.
    fn cp_als_masked {
        [in] x: Tensor(X) "The tensor."
        [in] rank: Size "The number of terms."
        [in] flags: CpAlsFlags "0, or TLET_NONNEGATIVE for real data."
        [in,out] fit: CpOutput "`weights` and `factors`. They are read only for a warm start."
        [in] options: MaskedFitOptions "The options, which may have a mask, or NULL."
        workspace work: tlet_cp_als_masked_work(order: Order, dims: ModeList(Dims), rank: Size)
            = cp_als_masked_workspace(dims, rank);
        bounds TLET_CP_ALS_MASKED4_WORK;
        returns OK NOT_CONVERGED CANCELLED;
        errors SIZE_MISMATCH NOT_FINITE OVERFLOW SETTING ALL_MISSING ZERO TOO_FEW_MODES NOT_REAL;
    } => {
        let x = crate::Masked { x, missing: options.missing };
        options.params.run(|options| crate::cp_als_masked(x, rank, flags, fit, options, work))
    }

    /// Fits a CP model whose factor vectors in `mode` are atoms of a dictionary. Two terms may have
    /// the same atom. With a warm start, it only runs sweeps on the full tensor, which is DCPD.
    fn d_jirafe {
        [in] x: Tensor(X) "A tensor of order 3 or more."
        [in] dictionary: DictionaryInput "Atoms of length `x->dims[mode]`."
        [in] rank: Size "The number of terms."
        [in] mode: Size "Below `x->order`."
        [in] flags: JirafeFlags "0, or a bitwise or of TLET_CHOOSE_RANK, TLET_OFF_GRID, TLET_POLISH and"
            "TLET_SMALL_WORKSPACE."
        [in,out] fit: CpOutput "The model. It is read only for a warm start."
        [in] options: FitOptions "The options, or NULL."
        workspace work: tlet_d_jirafe_work(order: Order, dims: ModeList(Dims), stored: Size, rank: Size, mode: Size, flags: JirafeFlags)
            = d_jirafe_workspace(dims, stored, rank, mode, flags)
            "`stored` is the number of stored atoms, or 0 for harmonic ones.";
        bounds TLET_D_JIRAFE4_WORK TLET_D_JIRAFE_SMALL4_WORK;
        returns OK NOT_CONVERGED CANCELLED;
        errors SIZE_MISMATCH INDEX NOT_FINITE OVERFLOW SETTING ZERO ZERO_ATOM NOT_COMPLEX TOO_FEW_MODES
            NOT_HARMONIC TOO_MANY_ATOMS;
    } => {
        let problem = crate::Sparse { x, dictionary, mode };
        options.run(|options| crate::d_jirafe(&problem, rank, flags, fit, options, work))
    }

    /// tlet_d_jirafe with a given false-alarm rate, which also writes the signal-to-noise ratio of each term.
    /// With TLET_CHOOSE_RANK, an empty scene gives no term: every weight is 0, and every atom TLET_NO_ATOM.
    fn d_jirafe_detect {
        [in] x: Tensor(X) "A tensor of order 3 or more."
        [in] dictionary: DictionaryInput "Atoms of length `x->dims[mode]`."
        [in] rank: Size "The number of terms, or with TLET_CHOOSE_RANK their maximum."
        [in] mode: Size "Below `x->order`."
        [in] flags: JirafeFlags "As in tlet_d_jirafe."
        [in] false_alarm_rate: RealValue "With TLET_CHOOSE_RANK, the probability that noise adds a term to the"
            "result. It is above 0 and below 1; tlet_d_jirafe uses 1e-3."
        [in,out] fit: CpOutput "The model. It is read only for a warm start."
        [out] snr: RealOutput(Snr) "For each term, its squared norm over the noise variance of one entry, and 0"
            "for an unused term; or empty. It is a power ratio, not in decibels."
        [in] options: FitOptions "The options, or NULL."
        workspace work: tlet_d_jirafe_work;
        returns OK NOT_CONVERGED CANCELLED;
        errors SIZE_MISMATCH INDEX NOT_FINITE OVERFLOW SETTING ZERO ZERO_ATOM NOT_COMPLEX TOO_FEW_MODES
            NOT_HARMONIC TOO_MANY_ATOMS;
    } => {
        let (problem, detection) = (crate::Sparse { x, dictionary, mode }, crate::Detection { false_alarm_rate, snr });
        options.run(|options| crate::d_jirafe_detect(&problem, rank, flags, detection, fit, options, work))
    }

    /// Fits the model of tlet_d_jirafe by the algorithm of Boudehane et al.: Tri-ALS on one core of
    /// the train, then Bi-ALS on the others.
    fn d_jirafe_tri_als {
        [in] x: Tensor(X) "A tensor of order 3 or more."
        [in] dictionary: DictionaryInput "Atoms of length `x->dims[mode]`."
        [in] rank: Size "The number of terms."
        [in] mode: Size "Below `x->order`."
        [in] seed: Seed "NULL for a reliable, deterministic initialization. Otherwise one value, which seeds"
            "the published random initialization; that finds the true atoms in about half of the runs."
        [out] fit: CpOutput "The model."
        [in] options: FitOptions "The options without a warm start, or NULL."
        workspace work: tlet_d_jirafe_tri_als_work(order: Order, dims: ModeList(Dims), stored: Size, rank: Size, mode: Size)
            = d_jirafe_tri_als_workspace(dims, stored, rank, mode)
            "`stored` is the number of stored atoms, or 0 for harmonic ones.";
        returns OK NOT_CONVERGED CANCELLED;
        errors SIZE_MISMATCH INDEX NOT_FINITE OVERFLOW SETTING ZERO ZERO_ATOM NOT_COMPLEX TOO_FEW_MODES
            TOO_MANY_ATOMS;
    } => {
        let problem = crate::Sparse { x, dictionary, mode };
        options.run(|options| crate::d_jirafe_tri_als(&problem, rank, seed, fit, options, work))
    }

    /// Computes the full tensor of a CP model.
    fn cp_reconstruct {
        [in] order: Order "The number of modes."
        [in] dims: ModeList(Dims) "The size of each mode."
        [in] weights: Input(Weights) "One weight for each term. Its length is the rank."
        [in] factors: Input(Factors) "tlet_cp_factors_len elements, laid out as in a tlet_cp."
        [out] out: Output(Out) "A tensor of shape `dims`."
        workspace work: tlet_cp_reconstruct_work(order: Order, dims: ModeList(Dims), rank: Size)
            = cp_reconstruct_workspace(dims, rank);
        bounds TLET_CP_RECONSTRUCT4_WORK TLET_CP_ALS4_WORK;
        returns OK;
        errors NOT_FINITE OVERFLOW ZERO;
    } => { crate::cp_reconstruct(dims, weights, factors, out, work) }
}
