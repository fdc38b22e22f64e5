//! The choice of algorithms for each kind of target. No other module selects an algorithm by target.
//!
//! `make test` runs the whole suite under both tables.

/// Algorithm choices. Most `use_` fields trade code size for speed on large inputs.
pub struct Tuning {
    /// Compute a truncated SVD or polar factor from the Gram matrix, when that is accurate enough.
    pub use_gram_svd: bool,
    /// Write the factors of `svd` with scalar loops, and skip the QR of a square of order at most 4.
    pub use_compact_svd: bool,
    /// Use block iteration for a few singular vectors of a large matrix.
    pub use_block_iteration: bool,
    /// Use the tridiagonal eigensolver for Gram matrices and to precondition Jacobi.
    pub use_tridiagonal_eigh: bool,
    /// Orthonormalize with matrix products, and not one pair of columns at a time.
    pub use_gemm_orthonormalization: bool,
    /// Solve triangular systems of many right-hand sides with matrix products.
    pub use_gemm_substitution: bool,
    /// Solve full-rank least squares by QR, without an SVD.
    pub use_qr_lstsq: bool,
    /// Accumulate the R factor and the long matrix products of a very tall matrix in two levels.
    pub use_two_level_sums: bool,
    /// Lay out temporary matrices like the operands that they are copied from or multiplied by.
    pub match_operand_layout: bool,
    /// Update the atoms' scores in SOMP, instead of recomputing them in each step.
    pub use_somp_energy_updates: bool,
    /// Compute a CP model's error from one MTTKRP, when cancellation allows.
    pub use_cp_error_from_mttkrp: bool,
    /// Compress with `tt_svd_small` in every CP fit, so that only one TT-SVD is linked.
    pub always_use_small_tt_svd: bool,
    /// In `tt_svd`, write an identity core for a split that keeps all rows.
    pub skip_full_rank_tt_splits: bool,
    /// Compute an entry of a train without exponents, when that cannot overflow or underflow.
    pub try_unscaled_tt_entry: bool,
    /// Check the cores of a train with the norm kernel, and not with a scalar loop.
    pub use_norm_kernel_for_trains: bool,
    /// Compute a CRC 16 bytes at a time, with a table of 16 KB and not 1 KB.
    pub use_sliced_crc: bool,
    /// Unroll the products of the robust fit for each frame rank up to 4.
    pub use_unrolled_ranks: bool,
    /// The maximum number of OMP pursuits that share one matrix product. Their statuses are on the stack.
    pub max_omp_batch_size: usize,
}

impl Tuning {
    /// For processors with SIMD and caches: the fastest algorithms.
    const HOST: Self = Self {
        use_gram_svd: true,
        use_compact_svd: false,
        use_block_iteration: true,
        use_tridiagonal_eigh: true,
        use_gemm_orthonormalization: true,
        use_gemm_substitution: true,
        use_qr_lstsq: true,
        use_two_level_sums: true,
        match_operand_layout: true,
        use_somp_energy_updates: true,
        use_cp_error_from_mttkrp: true,
        always_use_small_tt_svd: false,
        use_sliced_crc: true,
        skip_full_rank_tt_splits: true,
        try_unscaled_tt_entry: true,
        use_norm_kernel_for_trains: true,
        use_unrolled_ranks: true,
        max_omp_batch_size: 48,
    };

    /// For microcontrollers: the least flash and stack.
    const DEVICE: Self = Self {
        use_gram_svd: false,
        use_compact_svd: true,
        use_block_iteration: false,
        use_tridiagonal_eigh: false,
        use_gemm_orthonormalization: false,
        use_gemm_substitution: false,
        use_qr_lstsq: false,
        use_two_level_sums: false,
        match_operand_layout: false,
        use_somp_energy_updates: false,
        use_cp_error_from_mttkrp: false,
        always_use_small_tt_svd: true,
        use_sliced_crc: false,
        skip_full_rank_tt_splits: false,
        try_unscaled_tt_entry: false,
        use_norm_kernel_for_trains: false,
        use_unrolled_ranks: false,
        max_omp_batch_size: 12,
    };
}

/// The table of this build. `build.rs` selects it.
pub const TUNING: Tuning = if cfg!(device_tuning) { Tuning::DEVICE } else { Tuning::HOST };
