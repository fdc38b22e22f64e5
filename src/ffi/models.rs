//! Operations on a fitted Tucker model, and the mode product.

routines! {
    /// Computes the full tensor of a Tucker model.
    fn reconstruct {
        [in] model: TuckerInput "The model."
        [out] out: Output(Out) "A tensor of shape `model->dims`."
        workspace work: tlet_reconstruct_work(order: Order, dims: ModeList(Dims), ranks: ModeList(Ranks))
            = reconstruct_workspace(dims, ranks);
        bounds TLET_MODEL2_WORK TLET_MODEL3_WORK TLET_MODEL4_WORK;
        returns OK;
        errors RANK NOT_FINITE OVERFLOW;
    } => { model.reconstruct(out, work) }

    /// Computes one slab of that tensor: the entries at which `mode` has the given `index`.
    fn reconstruct_slab {
        [in] model: TuckerInput "The model."
        [in] mode: Size "Below `model->order`."
        [in] index: Size "Below `model->dims[mode]`."
        [out] out: Output(Out) "A tensor of shape `model->dims` without `mode`."
        workspace work: tlet_reconstruct_slab_work(order: Order, dims: ModeList(Dims), ranks: ModeList(Ranks), mode: Size)
            = reconstruct_slab_workspace(dims, ranks, mode);
        bounds TLET_MODEL2_WORK TLET_MODEL3_WORK TLET_MODEL4_WORK;
        returns OK;
        errors RANK INDEX NOT_FINITE OVERFLOW;
    } => { model.reconstruct_slab(mode, index, out, work) }

    /// Projects a tensor onto the factors of a model, which gives its core.
    fn project {
        [in] model: TuckerInput "The model."
        [in] x: Tensor(X) "A tensor of shape `model->dims`."
        [out] out: Output(Out) "A tensor of shape `model->ranks`."
        workspace work: tlet_project_work(order: Order, dims: ModeList(Dims), ranks: ModeList(Ranks))
            = project_workspace(dims, ranks);
        bounds TLET_MODEL2_WORK TLET_MODEL3_WORK TLET_MODEL4_WORK;
        returns OK;
        errors SIZE_MISMATCH RANK NOT_FINITE OVERFLOW;
    } => { model.project(x, out, work) }

    /// Projects slabs, such as later frames, onto the factors of all modes except `mode`.
    fn project_slabs {
        [in] model: TuckerInput "The model."
        [in] x: Tensor(X) "A tensor of shape `model->dims`, but with any size `count` along `mode`."
        [in] mode: Size "Below `model->order`."
        [out] out: Output(Out) "A tensor of shape `model->ranks`, but with the size `count` along `mode`."
        workspace work: tlet_project_slabs_work(order: Order, dims: ModeList(Dims), ranks: ModeList(Ranks), mode: Size, count: Size)
            = project_slabs_workspace(dims, ranks, mode, count);
        returns OK;
        errors SIZE_MISMATCH RANK INDEX NOT_FINITE OVERFLOW;
    } => { model.project_slabs(x, mode, out, work) }

    /// Computes the mode product: it multiplies every fiber of `x` along `mode` by `a`.
    fn mode_product {
        [in] x: Tensor(X) "The tensor."
        [in] mode: Size "Below `x->order`."
        [in] a: Matrix(A) "rows x `x->dims[mode]`."
        [out] out: Output(Out) "A tensor of shape `x->dims`, but with the size rows along `mode`."
        returns OK;
        errors SIZE_MISMATCH INDEX NOT_FINITE OVERFLOW;
    } => { crate::mode_product(x, mode, a, out) }
}
