//! Tensor trains.

queries! {
    /// The maximum length of the cores of a train with ranks up to `max_rank`.
    fn tlet_train_len(order: Order, dims: ModeList(Dims), max_rank: Size) = train_len(dims, max_rank);
    bounds TLET_TRAIN4_LEN;
    /// The maximum length of the cores of a train with ranks up to the order + 1 values of `max_rank`.
    fn tlet_train_len_with_ranks(order: Order, dims: ModeList(Dims), max_rank: BondList(MaxRank))
        = train_len_with_ranks(dims, max_rank);
    bounds TLET_TRAIN4_LEN;
}

routines! {
    /// Computes a tensor train by TT-SVD, sweeping from the first mode to the last.
    ///
    /// It selects the smallest ranks that keep the relative error within `tol`, or ranks close to them.
    /// If `max_rank` prevents that, it returns TLET_NOT_CONVERGED. The objective is the train's norm.
    fn tt_svd {
        [in] x: Tensor(X) "The tensor."
        [in] max_rank: Size "The maximum rank, or TLET_NO_CAP."
        [in] tol: RealValue "The maximum relative error in the Frobenius norm, or 0 for no tolerance."
        [out] ranks: BondListOutput(Ranks) "The order + 1 selected ranks."
        [out] cores: Output(Cores) "tlet_train_len elements, laid out for the selected ranks."
        workspace work: tlet_tt_svd_work(order: Order, dims: ModeList(Dims), max_rank: Size)
            = tt_svd_workspace(dims, max_rank);
        bounds TLET_TT_SVD4_WORK;
        returns OK NOT_CONVERGED;
        errors NOT_FINITE OVERFLOW SETTING ZERO;
    } => { crate::tt_svd(x, max_rank, tol, ranks, cores, work) }

    /// Runs tlet_tt_svd with a separate maximum rank for each bond. With the largest of them as its
    /// rank, a size macro is an upper bound for this routine too.
    fn tt_svd_with_ranks {
        [in] x: Tensor(X) "The tensor."
        [in] max_rank: BondList(MaxRank) "order + 1 maximum ranks. The first and the last are 1."
        [in] tol: RealValue "The maximum relative error in the Frobenius norm, or 0 for no tolerance."
        [out] ranks: BondListOutput(Ranks) "The order + 1 selected ranks."
        [out] cores: Output(Cores) "tlet_train_len_with_ranks elements, laid out for the selected ranks."
        workspace work: tlet_tt_svd_with_ranks_work(order: Order, dims: ModeList(Dims), max_rank: BondList(MaxRank))
            = tt_svd_with_ranks_workspace(dims, max_rank) "`max_rank` has order + 1 values.";
        bounds TLET_TT_SVD4_WORK;
        returns OK NOT_CONVERGED;
        errors SIZE_MISMATCH RANK NOT_FINITE OVERFLOW SETTING;
    } => { crate::tt_svd_with_ranks(x, max_rank, tol, ranks, cores, work) }

    /// Computes a tensor train in a workspace that grows about as the square root of the tensor.
    ///
    /// It reads `x` once for each mode. The error bound is that of tlet_tt_svd, but the train differs,
    /// because it sweeps from both ends toward one mode.
    fn tt_svd_small {
        [in] x: Tensor(X) "The tensor."
        [in] max_rank: Size "The maximum rank, on which the workspace depends."
        [in] tol: RealValue "The maximum relative error in the Frobenius norm, or 0 for no tolerance."
        [out] ranks: BondListOutput(Ranks) "The order + 1 selected ranks."
        [out] cores: Output(Cores) "tlet_train_len elements, laid out for the selected ranks."
        workspace work: tlet_tt_svd_small_work(order: Order, dims: ModeList(Dims), max_rank: Size)
            = tt_svd_small_workspace(dims, max_rank);
        bounds TLET_TT_SVD_SMALL4_WORK;
        returns OK NOT_CONVERGED;
        errors NOT_FINITE OVERFLOW SETTING ZERO;
    } => { crate::tt_svd_small(x, max_rank, tol, ranks, cores, work) }

    /// Computes a tensor train by TT-HSVD: it splits the tensor at its most balanced unfolding, and both
    /// factors in the same way. The parameters, the outputs and the error bound are those of tlet_tt_svd.
    fn tt_hsvd {
        [in] x: Tensor(X) "The tensor."
        [in] max_rank: Size "The maximum rank, or TLET_NO_CAP."
        [in] tol: RealValue "The maximum relative error in the Frobenius norm, or 0 for no tolerance."
        [out] ranks: BondListOutput(Ranks) "The order + 1 selected ranks."
        [out] cores: Output(Cores) "tlet_train_len elements, laid out for the selected ranks."
        workspace work: tlet_tt_hsvd_work(order: Order, dims: ModeList(Dims), max_rank: Size)
            = tt_hsvd_workspace(dims, max_rank);
        bounds TLET_TT_HSVD4_WORK;
        returns OK NOT_CONVERGED;
        errors NOT_FINITE OVERFLOW SETTING ZERO;
    } => { crate::tt_hsvd(x, max_rank, tol, ranks, cores, work) }

    /// Runs tlet_tt_hsvd with a separate maximum rank for each bond, as tlet_tt_svd_with_ranks does.
    fn tt_hsvd_with_ranks {
        [in] x: Tensor(X) "The tensor."
        [in] max_rank: BondList(MaxRank) "order + 1 maximum ranks. The first and the last are 1."
        [in] tol: RealValue "The maximum relative error in the Frobenius norm, or 0 for no tolerance."
        [out] ranks: BondListOutput(Ranks) "The order + 1 selected ranks."
        [out] cores: Output(Cores) "tlet_train_len_with_ranks elements, laid out for the selected ranks."
        workspace work: tlet_tt_hsvd_with_ranks_work(order: Order, dims: ModeList(Dims), max_rank: BondList(MaxRank))
            = tt_hsvd_with_ranks_workspace(dims, max_rank) "`max_rank` has order + 1 values.";
        bounds TLET_TT_HSVD4_WORK;
        returns OK NOT_CONVERGED;
        errors SIZE_MISMATCH RANK NOT_FINITE OVERFLOW SETTING;
    } => { crate::tt_hsvd_with_ranks(x, max_rank, tol, ranks, cores, work) }

    /// Computes the full tensor of a train.
    fn tt_reconstruct {
        [in] train: TrainInput "The train."
        [out] out: Output(Out) "A tensor of shape `train->dims`."
        workspace work: tlet_tt_reconstruct_work(order: Order, dims: ModeList(Dims), ranks: BondList(Ranks))
            = tt_reconstruct_workspace(dims, ranks) "`ranks` has order + 1 values.";
        bounds TLET_TRAIN4_WORK;
        returns OK;
        errors SIZE_MISMATCH RANK NOT_FINITE OVERFLOW;
    } => { train.reconstruct(out, work) }

    /// Computes one entry of the tensor of a train.
    fn tt_entry {
        [in] train: TrainInput "The train."
        [in] index: ModeList(Index) "One index for each mode."
        [out] out: ValueOutput(Out) "One value."
        workspace work: tlet_tt_entry_work(order: Order, dims: ModeList(Dims), ranks: BondList(Ranks))
            = tt_entry_workspace(dims, ranks) "`ranks` has order + 1 values.";
        bounds TLET_TRAIN4_WORK;
        returns OK;
        errors SIZE_MISMATCH RANK INDEX NOT_FINITE OVERFLOW;
    } => { train.entry(index, work).map(|entry| out.fill(entry)) }

    /// Computes the Frobenius norm of the tensor of a train.
    fn tt_norm {
        [in] train: TrainInput "The train."
        [out] out: RealValueOutput(Out) "One value."
        workspace work: tlet_tt_norm_work(order: Order, dims: ModeList(Dims), ranks: BondList(Ranks))
            = tt_norm_workspace(dims, ranks) "`ranks` has order + 1 values.";
        bounds TLET_TRAIN4_WORK;
        returns OK;
        errors SIZE_MISMATCH RANK NOT_FINITE OVERFLOW;
    } => { train.norm(work).map(|norm| out.fill(norm)) }

    /// Rounds a train: computes the train that tlet_tt_svd would compute from its tensor, but with
    /// no rank above the current one.
    fn tt_round {
        [in] train: TrainInput "The train."
        [in] max_rank: Size "The maximum rank, or TLET_NO_CAP."
        [in] tol: RealValue "The maximum relative error in the Frobenius norm, or 0 for no tolerance."
        [out] ranks: BondListOutput(Ranks) "The order + 1 selected ranks."
        [out] cores: Output(Cores) "The length of the current cores or tlet_train_len, whichever is less."
        workspace work: tlet_tt_round_work(order: Order, dims: ModeList(Dims), ranks: BondList(Ranks))
            = tt_round_workspace(dims, ranks) "`ranks` has the order + 1 current ranks.";
        bounds TLET_TRAIN4_WORK;
        returns OK NOT_CONVERGED;
        errors SIZE_MISMATCH RANK NOT_FINITE OVERFLOW SETTING ZERO;
    } => { train.round(max_rank, tol, ranks, cores, work) }
}
