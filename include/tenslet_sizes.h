/* Buffer lengths at compile time, in elements, for static allocation. MIT OR Apache-2.0.
 *
 * Each macro is an upper bound on the queries that list it in tenslet.h, for every scalar type and
 * target, and is an integer constant expression if its arguments are. Tucker macros exist for orders
 * 2, 3 and 4, and take the sizes a to d, then the ranks p to s. A macro that exists only for one order
 * serves a lower order if its last sizes are given as 1. */

#ifndef TENSLET_SIZES_H
#define TENSLET_SIZES_H

#define TLET_SVD_WORK(rows, cols) \
    (+(rows)<(cols) ? TLET_THIN_SVD_(cols, rows) : TLET_THIN_SVD_(rows, cols))
#define TLET_POLAR_WORK(rows, cols) (TLET_SVD_WORK(rows, cols) + (rows)*(cols))
#define TLET_PINV_WORK(rows, cols) TLET_POLAR_WORK(rows, cols)
#define TLET_LSTSQ_WORK(rows, cols, signals) (TLET_POLAR_WORK(rows, cols) + (cols) + (signals)*TLET_MIN_(rows, cols))
#define TLET_L1_PCA_WORK(rows, cols, rank) \
    ((rows)*(rank) + TLET_MAX_(TLET_TRUNCATED_SVD_(rows, cols, rank), \
                                 TLET_MAX_(TLET_L1_UPDATE_((rows)*(rank), cols, rank, rows), \
                                           ((rank) + TLET_MIN_(rows, 32))*TLET_MIN_(cols, 32))))

/* For tlet_hosvd_to_tolerance, the ranks are the maximum ranks. */
#define TLET_HOSVD2_WORK(a, b, p, q) \
    ((p)*((b) + (q)) + TLET_MAX_(TLET_L2_UPDATE2_(a, b, p), TLET_L2_UPDATE2_(b, p, q)))
#define TLET_HOSVD3_WORK(a, b, c, p, q, r) TLET_HOSVD_(3, a, b, c, 1, p, q, r, 1)
#define TLET_HOSVD4_WORK(a, b, c, d, p, q, r, s) TLET_HOSVD_(4, a, b, c, d, p, q, r, s)

#define TLET_HOOI2_WORK(a, b, p, q) TLET_FIT2_(TLET_L2_UPDATE2_(a, q, p), TLET_L2_UPDATE2_(b, p, q), a, b, p, q)
#define TLET_HOOI3_WORK(a, b, c, p, q, r) TLET_HOOI4_WORK(a, b, c, 1, p, q, r, 1)
#define TLET_HOOI4_WORK(a, b, c, d, p, q, r, s) TLET_FIT_(TLET_L2_SWEEP_, 0, a, b, c, d, p, q, r, s)

#define TLET_L1_HOOI2_WORK(a, b, p, q) \
    TLET_FIT2_(TLET_L1_UPDATE_((a)*(p), b, p, a), TLET_L1_UPDATE_((b)*(q), a, q, b), a, b, p, q)
#define TLET_L1_HOOI3_WORK(a, b, c, p, q, r) TLET_L1_HOOI4_WORK(a, b, c, 1, p, q, r, 1)
#define TLET_L1_HOOI4_WORK(a, b, c, d, p, q, r, s) TLET_FIT_(TLET_L1_SWEEP_, 0, a, b, c, d, p, q, r, s)

#define TLET_REWEIGHTED_L1_HOOI2_WORK(a, b, p, q) \
    (TLET_L1_HOOI2_WORK(a, b, p, q) + TLET_CONFORMITY_((a) + (b), (a)*(b), (p) + (q)))
#define TLET_REWEIGHTED_L1_HOOI3_WORK(a, b, c, p, q, r) \
    TLET_FIT_(TLET_L1_SWEEP_, TLET_CONFORMITY_((a)*(b) + ((a) + (b))*(c), (a)*(b)*(c), (p) + (q) + (r)), \
              a, b, c, 1, p, q, r, 1)
#define TLET_REWEIGHTED_L1_HOOI4_WORK(a, b, c, d, p, q, r, s) \
    TLET_FIT_(TLET_L1_SWEEP_, \
              TLET_CONFORMITY_((a)*(b)*((c) + (d)) + ((a) + (b))*(c)*(d), (a)*(b)*(c)*(d), (p) + (q) + (r) + (s)), \
              a, b, c, d, p, q, r, s)

#define TLET_ROBUST_TUCKER2_WORK(a, b, p, q) \
    ((a) >= (b) ? TLET_ROBUST_(a, b, p, TLET_MAX_(p, q), (a) + (b), (p)*(q), 0) \
                : TLET_ROBUST_(b, a, q, TLET_MAX_(p, q), (a) + (b), (p)*(q), 0))
#define TLET_ROBUST_TUCKER3_WORK(a, b, c, p, q, r) TLET_ROBUST_TUCKER4_WORK(a, b, c, 1, p, q, r, 1)
#define TLET_ROBUST_TUCKER4_WORK(a, b, c, d, p, q, r, s) \
    ((a) >= (b) && (a) >= (c) && (a) >= (d) ? TLET_ROBUST4_(a, b, c, d, p, q, r, s) \
     : (b) >= (c) && (b) >= (d)             ? TLET_ROBUST4_(b, a, c, d, q, p, r, s) \
     : (c) >= (d)                           ? TLET_ROBUST4_(c, a, b, d, r, p, q, s) \
                                            : TLET_ROBUST4_(d, a, b, c, s, p, q, r))

/* `frame` and `core` are the numbers of entries of a frame and of the model's core. The first macro is
 * tighter, because it is given the model's rank in `mode`. */
#define TLET_CLEAN_WITH_RANK_WORK(frame, core, mode_rank) \
    TLET_CLEAN_(frame, core, TLET_MIN_(mode_rank, (core)/(mode_rank)))
#define TLET_CLEAN_WORK(frame, core) TLET_CLEAN_(frame, core, TLET_MIN_(frame, TLET_SQRT_BOUND_(core)))

#define TLET_MODEL2_WORK(a, b, p, q) TLET_MODEL4_WORK(a, b, 1, 1, p, q, 1, 1)
#define TLET_MODEL3_WORK(a, b, c, p, q, r) TLET_MODEL4_WORK(a, b, c, 1, p, q, r, 1)
#define TLET_MODEL4_WORK(a, b, c, d, p, q, r, s) \
    (TLET_SMALLEST_TTM_(a, b, c, d, p, q, r, s) + \
     TLET_MIN_(TLET_MIN_((p)*(q)*(c)*(d), (a)*(b)*(r)*(s)), TLET_MIN_((p)*(b), (a)*(q))*TLET_MIN_((r)*(d), (c)*(s))))

/* The sizes and ranks are those of a frame. */
#define TLET_TRACKER3_LEN(a, b, c, p, q, r) \
    (21 + 2*((a)*(p) + (b)*(q) + (c)*(r)) + (p)*(q)*(r) + 5*((a) + (b) + (c)))
#define TLET_TRACKER3_WORK(a, b, c, p, q, r) \
    (4*((a)*(b)*(c) + (p)*(q)*(r)) + (a) + (b) + (c) + 2*TLET_MAX4_((p)*(b)*(c), (a)*(q)*(c), (a)*(b)*(r), 0) + \
     TLET_MAX4_((a)*(q)*(r), (p)*(b)*(r), (p)*(q)*(c), 0) + TLET_MAX4_((a)*(p), (b)*(q), (c)*(r), 0) + \
     TLET_MAX4_((p)*(p), (q)*(q), (r)*(r), 0))
#define TLET_TRACKER2_LEN(a, b, p, q) TLET_TRACKER3_LEN(a, b, 1, p, q, 1)
#define TLET_TRACKER2_WORK(a, b, p, q) \
    (4*((a)*(b) + (p)*(q)) + (a) + (b) + 3*TLET_MAX_((p)*(b), (a)*(q)) + TLET_MAX_((a)*(p), (b)*(q)) + \
     TLET_MAX_((p)*(p), (q)*(q)))

/* A log of any order, whose frames have `frame_len` entries. */
#define TLET_SERIES_MODEL_LEN(frame_len) (38 + 144*(frame_len))
#define TLET_CLEAN_SERIES_WORK(frame_count, frame_len) \
    (((frame_count) + 2)*(49*(frame_len) + 32)/4 + 160*(frame_len) + 1131 + \
     TLET_POOL_LEN_(frame_len)*(9*TLET_POOL_LEN_(frame_len) + 460))

/* `series` is the number of entries of a frame, of any order. */
#define TLET_FILTER_LEN(series) (135 + 32*(series) + ((series) + 2)*TLET_FILTER_FACTORS_(series))
#define TLET_FILTER_WORK(series) (6*(series) + ((series) + TLET_FILTER_FACTORS_(series))*(4 + TLET_FILTER_FACTORS_(series)))
#define TLET_FILTER_START_WORK(series) (TLET_FILTER_WORK(series) + 6*(series))

/* `rank` is the maximum rank of the train. */
#define TLET_TRAIN4_LEN(a, b, c, d, rank) \
    (TLET_MIN_(rank, a)*((a) + (b)*(rank)) + TLET_MIN_(rank, d)*((c)*(rank) + (d)))
#define TLET_TT_SVD4_WORK(a, b, c, d, rank) \
    (3*(rank) + TLET_LEFT_REMAINDERS_(a, b, c, d, rank) + \
     TLET_ANY_SVD_(TLET_MAX_(TLET_MIN_(a, (b)*(c)*(d)), \
                             TLET_MAX_(TLET_MIN_((rank)*(b), (c)*(d)), TLET_MIN_((rank)*(c), d))), \
                   (a)*(b)*(c)*(d), rank, (a)|(rank)*(b)|(rank)*(c)))
#define TLET_TT_SVD_SMALL4_WORK(a, b, c, d, rank) \
    (3*(rank) + TLET_MIN_(TLET_SMALL_TT_(TLET_OR_, TLET_LONGEST_CENTER_, 0, a, b, c, d, rank), \
                          TLET_MIN_(TLET_SMALL_TT_(TLET_OR_, TLET_CENTER1_, 1, a, b, c, d, rank), \
                                    TLET_SMALL_TT_(TLET_OR_, TLET_CENTER2_, 2, a, b, c, d, rank))))
#define TLET_TT_HSVD4_WORK(a, b, c, d, rank) \
    ((a)*(b)*(c)*(d) + (rank)*(3 + (a)*(1 + (+(a)<(c)*(d))*(b)*(1 + ((a)*(b)<+(d))*(c)))) + \
     2*TLET_MIN_((rank)*(rank)*TLET_CHILD_SIDE_(a, b, c, d), (a)*(b)*(c)*(d)) + \
     (rank)*TLET_MAX_(TLET_LONG_SIDE_(a, b, c, d), (rank)*TLET_CHILD_SIDE_(a, b, c, d)) + \
     TLET_ANY_SVD_(TLET_SHORT_SIDE_(a, b, c, d), (a)*(b)*(c)*(d), rank, 96))
#define TLET_TRAIN4_WORK(a, b, c, d, rank) \
    (4*(rank) + TLET_TRAIN4_LEN(a, b, c, d, rank) + \
     TLET_MAX_((rank)*(2*TLET_LONG_SIDE_(a, b, c, d) + (a)*(b)*(c)*(d)/TLET_LONG_SIDE_(a, b, c, d)), \
               TLET_LARGEST_CORE_(a, b, c, d, rank) + (rank)*(rank) + \
                   TLET_MAX_(TLET_LARGEST_CORE_(a, b, c, d, rank), \
                             TLET_ANY_SVD_(rank, (rank)*((a)|(rank)*((b)|(c))), rank, (a)|(rank)*((b)|(c))))))

/* `stored` is the number of stored atoms, or 0 for harmonic ones. */
#define TLET_OMP_WORK(len, stored, signals, n_atoms) \
    (TLET_BATCH_SIZE_(signals)*TLET_PURSUIT_(len, 1, n_atoms) + \
     TLET_SEARCH_(len, stored, TLET_BATCH_SIZE_(signals)))
#define TLET_SOMP_WORK(len, stored, signals, n_atoms) \
    (TLET_PURSUIT_(len, signals, n_atoms) + TLET_SEARCH_(len, stored, signals) + \
     ((signals)>=((stored)==0 ? 4 : 8))*((stored) + 2*(len)))

/* The first is for the flag TLET_SMALL_WORKSPACE, and the second is for calls without it. */
#define TLET_D_JIRAFE_SMALL4_WORK(a, b, c, d, stored, rank, mode) \
    TLET_CP_(TLET_MAX_, TLET_GIVEN_CENTER_, mode, a, b, c, d, rank, \
             TLET_SMALL_SOLVER_(a, b, c, d, rank, TLET_SELECT_(mode, a, b, c, d), stored))
#define TLET_D_JIRAFE4_WORK(a, b, c, d, stored, rank, mode) \
    TLET_CP_(TLET_OR_, TLET_GIVEN_CENTER_, mode, a, b, c, d, rank, \
             TLET_MAX_(TLET_FAST_TT_(TLET_GIVEN_CENTER_, mode, a, b, c, d, (rank)+2), \
                       TLET_SOLVER_(a, b, c, d, rank, TLET_SCAN_(TLET_SELECT_(mode, a, b, c, d), stored, rank))+ \
                           TLET_WHITENING_(a, b, c, d, rank)+ \
                           TLET_SEARCH_(TLET_SELECT_(mode, a, b, c, d), stored, ((rank)+2)*((rank)+2))))
#define TLET_CP_ALS4_WORK(a, b, c, d, rank) \
    TLET_CP_(TLET_OR_, TLET_LONGEST_CENTER_, 0, a, b, c, d, rank, \
             TLET_MAX_(TLET_FAST_TT_(TLET_LONGEST_CENTER_, 0, a, b, c, d, (rank)+2), TLET_SOLVER_(a, b, c, d, rank, 0)))
#define TLET_CP_ALS_MASKED4_WORK(a, b, c, d, rank) \
    (TLET_CP_ALS4_WORK(a, b, c, d, rank) + 2*(a)*(b)*(c)*(d) + 1024 + (rank)*((a) + (b) + (c) + (d) + 5 + 2*(rank)) + \
     ((a)|(b)|(c)|(d))*(rank)*((rank) + 1)/2 + \
     ((rank)>10 ? 64 : (rank)*((rank) + 1)/2)*((a) + (b) + (c) + (d) + 3*TLET_LONG_SIDE_(a, b, c, d)))
#define TLET_CP_RECONSTRUCT4_WORK(a, b, c, d, rank) (2*(rank)*TLET_LONG_SIDE_(a, b, c, d))

/* The sizes are those of a block. */
#define TLET_JIRAFE_STREAM3_LEN(a, b, c, rank) (15 + TLET_SKETCH_ROWS_(rank)*(a)*(b)*(c))
#define TLET_JIRAFE_PUSH3_WORK(a, b, c, rank) \
    (TLET_SKETCH_ROWS_(rank)*((rank)+2) + \
     TLET_MAX_(TLET_TRUNCATED_SVD_(TLET_SKETCH_ROWS_(rank), (a)*(b)*(c), (rank)+2), 128*((rank)+2)))
#define TLET_JIRAFE_RESULT3_WORK(a, b, c, stored, rank, mode) \
    (9 + TLET_CP_(TLET_MAX_, TLET_BLOCK_CENTER_, mode, TLET_SKETCH_ROWS_(rank), a, b, c, rank, \
                  TLET_SKETCH_SOLVER_(TLET_SKETCH_ROWS_(rank), a, b, c, rank, TLET_SELECT_(mode, a, b, c, 0), stored, \
                                      TLET_MAX4_(TLET_SKETCH_ROWS_(rank), a, b, c))))

/* The rest is private. Each macro bounds a `plan_*` function of the Rust source, and tests/c/sizes.c
 * compares the results with the queries.
 *
 * TLET_MAX_ expands each argument twice, so nesting it is exponential. Where that would exceed 20 KB,
 * `x | y` replaces it: the bitwise or is at least the maximum, and less than twice it. A parameter
 * `max` is either of the two. Spaces count toward that limit too. */

/* The unary plus avoids a warning when constants of different enums are compared. */
#define TLET_MIN_(x, y) (+(x)<(y)?+(x):(y))
#define TLET_MAX_(x, y) (+(x)>(y)?+(x):(y))
#define TLET_OR_(x, y) ((x)|(y))
#define TLET_MAX4_(w, x, y, z) TLET_MAX_(TLET_MAX_(w, x), TLET_MAX_(y, z))
#define TLET_SELECT_(mode, a, b, c, d) ((mode)==0?+(a):(mode)==1?+(b):(mode)==2?+(c):+(d))
#define TLET_SELECT_LONGEST_(a, b, c, d, w, x, y, z) \
    (+(a)>=(b)&&+(a)>=(c)&&+(a)>=(d)?+(w):+(b)>=(c)&&+(b)>=(d)?+(x):+(c)>=(d)?+(y):+(z))

/* One m x n matrix with m >= n, and k singular vectors. */
#define TLET_LANES_(n) ((n)<=16 ? 16 : ((n) + 31) / 32*32)
#define TLET_PADDED_(m, n) ((n)<=16 ? ((m)<=16 ? 16 : (m)<=32 ? 32 : (m) + 31)*(n) + 64 : ((m)<=32 ? 32 : (m) + 50)*(n) + 112)
#define TLET_REORTHONORMALIZE_(m, k) ((k)*((k) + TLET_MIN_(m, 96)))
#define TLET_EIGH_(n, k) (((n) + 1)*TLET_LANES_(k) + 67*(n) + TLET_REORTHONORMALIZE_(n, k))
#define TLET_TSQR_(m, n) \
    (((m)<(n) + 160 ? TLET_PADDED_(m, n) : (n)<160 ? ((n) + 210)*(n) + 109 \
                                                       : (TLET_MIN_(m, 2*(n)) + 50)*(n) + 109) + \
     ((m)>10240)*(n)*(n))
#define TLET_THIN_SVD_(m, n) \
    (TLET_TSQR_(m, n) + ((n)<17 ? TLET_REORTHONORMALIZE_(m, n) : TLET_PADDED_(n, n) + TLET_EIGH_(n, n)))
#define TLET_PARTIAL_SVD_(m, n, k) \
    TLET_MAX_(TLET_TSQR_(m, n), TLET_PADDED_(n, n) + ((n)<12 ? TLET_MIN_(m, 64)*(n) : TLET_EIGH_(n, k)))
#define TLET_TRUNCATED_SVD_(rows, cols, k) \
    ((+(rows)<(cols) ? TLET_PARTIAL_SVD_(cols, rows, k) : TLET_PARTIAL_SVD_(rows, cols, TLET_MIN_(k, cols))) + \
     TLET_MIN_(k, cols)*(TLET_MIN_(k, cols) + TLET_MIN_(rows, 96 + (cols))))

/* The truncated SVD of any matrix with at most this short side n, number of entries, rank k and number
 * of rows, so that one expansion covers all steps of a decomposition. Each of the n columns needs a full
 * row block of the TSQR, or else its own entries and, from 12 columns on, a part of the Gram eigensolver. */
#define TLET_ANY_SVD_(n, entries, k, rows) \
    ((n)*((k) + ((entries)/(n)>(n) + 160 || (entries)>1L << 25 \
                     ? (1 + ((n)>160) + ((entries)>1638400))*(n) + TLET_MIN_((entries)/10240, 160) + 212 + ((k)>16)*4*(k) \
                 : (n)>16 ? (entries)/(n) + 136 + ((k)>16 ? 4 : 2)*(k) \
                 : 2*(k) + ((n)<12 || (entries)/(n)>63 ? (entries)/(n) + 36 : 99))) + \
     (k)*TLET_MIN_(rows, 96) + 80)
/* Two looser bounds that expand n only twice: for matrices with few entries, and with many. */
#define TLET_SMALL_SVD_(n, entries, k, rows) \
    ((1 + ((entries)>1L << 25))*(entries) + (n)*(((n)<12 ? 36 : 136) + ((k)>16 ? 5 : 3)*(k)) + (k)*TLET_MIN_(rows, 96) + 80)
/* `is_thin` asserts that n is at most 16 and that there are at most 2048 entries. */
#define TLET_LARGE_SVD_(n, entries, k, is_thin) \
    ((n)*((is_thin)?36+3*(k):(1+((entries)>10240)+((entries)>1638400))*(n)+212+((k)>16?5:1)*(k))+ \
     ((entries)>2048?0:(entries)>1008?(entries):1008)+96*(k)+80)

/* The L1-PCA update of a factor with `len` entries and k columns, from `cols` samples. */
#define TLET_L1_UPDATE_(len, cols, k, rows) \
    ((2 + ((cols)>16384))*(len) + (k)*((k) + ((cols)>36)*92) + TLET_SMALL_SVD_(k, len, k, rows))

/* Tucker fits. A TTM product is the tensor with one size replaced by its rank. */
#define TLET_SMALLEST_TTM_(a, b, c, d, p, q, r, s) \
    TLET_MIN_(TLET_MIN_((p)*(b), (a)*(q))*(c)*(d), (a)*(b)*TLET_MIN_((r)*(d), (c)*(s)))
#define TLET_SECOND_SMALLEST_TTM_(a, b, c, d, p, q, r, s) \
    TLET_MIN_(TLET_MAX_(TLET_MIN_((p)*(b), (a)*(q))*(c)*(d), (a)*(b)*TLET_MIN_((r)*(d), (c)*(s))), \
              TLET_MIN_(TLET_MAX_((p)*(b), (a)*(q))*(c)*(d), (a)*(b)*TLET_MAX_((r)*(d), (c)*(s))))

/* HOSVD truncates the short modes first. It skips a mode at full rank, unless that mode is below `order`. */
#define TLET_IS_SHORT_(size, cols) ((size)<=128 || (cols)<=128)
#define TLET_IS_FIRST_(size, cols, rank, is_forced) (TLET_IS_SHORT_(size, cols) && (+(rank)<(size) || (is_forced)))
#define TLET_TWO_TTMS_(order, a, b, c, d, p, q) ((p)*(c)*(d)*((+(p)<(a) || (order)>0 ? +(b) : +(q)) + (q)))
#define TLET_HOSVD_BUFFERS_(order, a, b, c, d, p, q, r, s) \
    (TLET_IS_SHORT_(a, (b)*(c)*(d)) && TLET_IS_SHORT_(b, (a)*(c)*(d)) ? TLET_TWO_TTMS_(order, a, b, c, d, p, q) \
     : TLET_IS_FIRST_(a, (b)*(c)*(d), p, (order)>0) ? 2*(p)*(b)*(c)*(d) \
     : TLET_IS_FIRST_(b, (a)*(c)*(d), q, (order)>1) ? 2*(a)*(q)*(c)*(d) \
     : TLET_IS_FIRST_(c, (a)*(b)*(d), r, (order)>2) ? 2*(a)*(b)*(r)*(d) \
     : TLET_IS_FIRST_(d, (a)*(b)*(c), s, (order)>3) ? 2*(a)*(b)*(c)*(s) \
                                                          : TLET_TWO_TTMS_(order, a, b, c, d, p, q))
/* Only the longest mode can have fewer columns than rows. The modes before it are truncated by then, and
 * the short ones after it too if it is long. */
#define TLET_HOSVD_SHORT_SIDE_(a, b, c, d, p, q, r, s) \
    TLET_SELECT_LONGEST_(a, b, c, d, \
        TLET_IS_SHORT_(a, (b)*(c)*(d)) || ((b)|(c)|(d))>128 ? TLET_MIN_(a, (b)*(c)*(d)) : (q)*(r)*(s)|(b)|(c)|(d), \
        TLET_MIN_(b, (p)*(c)*(d)|(a)), TLET_MIN_(c, (p)*(q)*(d)|(a)|(b)), TLET_MIN_(d, (p)*(q)*(r)|(a)|(b)|(c)))
#define TLET_HOSVD_(order, a, b, c, d, p, q, r, s) \
    (TLET_HOSVD_BUFFERS_(order, a, b, c, d, p, q, r, s) + (p)*(p) + (q)*(q) + (r)*(r) + (s)*(s) + \
     TLET_ANY_SVD_(TLET_HOSVD_SHORT_SIDE_(a, b, c, d, p, q, r, s), (a)*(b)*(c)*(d), (p)|(q)|(r)|(s), \
                   (a)|(b)|(c)|(d)))

/* A sweep has the products with one, two and all but one of the factors, and a copy of one factor. */
#define TLET_TWO_FACTORS_(a, b, c, d, q, r, s) \
    ((a)*TLET_MIN_((b)*(r)*(s), (q)*TLET_MIN_((c)*(s), (r)*(d))))
#define TLET_ALL_BUT_ONE_(a, b, c, d, p, q, r, s) \
    ((a)*(q)*(r)*(s)|(p)*(b)*(r)*(s)|(p)*(q)*(c)*(s)|(p)*(q)*(r)*(d))
#define TLET_FACTOR_(a, b, c, d, p, q, r, s) ((a)*(p)|(b)*(q)|(c)*(r)|(d)*(s))
#define TLET_SWEEP_BUFFERS_(a, b, c, d, p, q, r, s) \
    ((TLET_SECOND_SMALLEST_TTM_(a, b, c, d, p, q, r, s) + TLET_ALL_BUT_ONE_(a, b, c, d, p, q, r, s) + 3 + \
      (TLET_TWO_FACTORS_(a, b, c, d, q, r, s) | TLET_TWO_FACTORS_(b, a, c, d, p, r, s) | \
       TLET_TWO_FACTORS_(c, a, b, d, p, q, s) | TLET_TWO_FACTORS_(d, a, b, c, p, q, r)))* \
         ((a)*(b)*(c)*(d)>65536 ? 5 : 4)/4 + \
     TLET_FACTOR_(a, b, c, d, p, q, r, s))
#define TLET_SWEEP_SHORT_SIDE_(a, b, c, d, p, q, r, s) \
    (TLET_MIN_(a, (q)*(r)*(s)) | TLET_MIN_(b, (p)*(r)*(s)) | TLET_MIN_(c, (p)*(q)*(s)) | \
     TLET_MIN_(d, (p)*(q)*(r))|(p)|(q)|(r)|(s))
#define TLET_L2_SWEEP_(a, b, c, d, p, q, r, s) \
    TLET_SMALL_SVD_(TLET_SWEEP_SHORT_SIDE_(a, b, c, d, p, q, r, s), TLET_ALL_BUT_ONE_(a, b, c, d, p, q, r, s), \
                    (p)|(q)|(r)|(s), (a)|(b)|(c)|(d))
#define TLET_L1_SWEEP_(a, b, c, d, p, q, r, s) \
    TLET_L1_UPDATE_(TLET_FACTOR_(a, b, c, d, p, q, r, s), (p)*(q)*(r)*(s), (p)|(q)|(r)|(s), \
                    (a)|(b)|(c)|(d))
#define TLET_FIT_(update, extra, a, b, c, d, p, q, r, s) \
    TLET_MAX_(TLET_HOSVD_(0, a, b, c, d, p, q, r, s), \
              TLET_SWEEP_BUFFERS_(a, b, c, d, p, q, r, s) + update(a, b, c, d, p, q, r, s) + (extra))

/* With two modes, each can have its own bound. */
#define TLET_L2_UPDATE2_(rows, cols, k) ((k)*(k) + TLET_ANY_SVD_(TLET_MIN_(rows, cols), (rows)*(cols), k, rows))
#define TLET_FIT2_(first_update, second_update, a, b, p, q) \
    TLET_MAX_(TLET_HOSVD2_WORK(a, b, p, q), \
              TLET_MAX_((a)*(q), (p)*(b)) + TLET_MAX_((a)*(p), (b)*(q)) + TLET_MAX_(first_update, second_update))

#define TLET_CONFORMITY_(fibers, entries, ranks) (2*((fibers) + TLET_MIN_((entries) / 4, 1024) + (ranks)))
/* A robust fit of `count` frames of `frame` entries along the longest mode, whose rank is p. The largest rank is m. */
#define TLET_ROBUST_(count, frame, p, m, slabs, core, transform) \
    (((count) + (p)*((p) + 5)/2 + 6)*(frame) + ((m) + 2)*((m) + 3)/2*TLET_MIN_(count, 32) + 5*(m) + 8*(slabs) + 2*(core) + \
     (p)*((p) + 1)/2*TLET_MAX_(TLET_MIN_(count, 32), TLET_TILE_(frame)) + \
     TLET_MAX4_(3*TLET_MIN_(count, 32)*TLET_TILE_(frame), transform, ((count) + (m))*(m), 4*(frame)))
#define TLET_ROBUST4_(a, b, c, d, p, q, r, s) \
    TLET_ROBUST_(a, (b)*(c)*(d), p, TLET_MAX4_(p, q, r, s), (a) + (b) + (c) + (d), (p)*(q)*(r)*(s), 2*(p)*(b)*(c)*(d))
#define TLET_TILE_(frame) ((frame) < 16 ? (frame) : (frame) < 64 ? 16 : (frame) < 256 ? (frame)/4 : 64)
#define TLET_CLEAN_(frame, core, basis_len) (6*(frame) + (core) + ((frame) + 4)*(basis_len))
/* The integer square root up to 35, and then its tangents. */
#define TLET_SQRT_BOUND_(n) \
    ((n)<4 ? 1 : (n)<9 ? 2 : (n)<16 ? 3 : (n)<25 ? 4 : (n)<36 ? 5 : (n)<128 ? (n)/16 + 4 \
     : (n)<512 ? (n)/32 + 8 : (n)<2048 ? (n)/64 + 16 : (n)<8192 ? (n)/128 + 32 : (n)/256 + 64)

#define TLET_POOL_LEN_(frame_len) TLET_MAX_(TLET_MIN_(frame_len, 128), 8)
#define TLET_FILTER_FACTORS_(series) TLET_MIN_(((series) + 1)/2, TLET_MIN_(3 + (series)/10, 16))

/* Trains with ranks up to t. The long and short sides are those of the most nearly square matricization. */
#define TLET_LONG_SIDE_(a, b, c, d) \
    (+(a)>=(c)*(d)?TLET_MAX_(a, (b)*(c)*(d)):(a)*(b)>=+(d)?TLET_MAX_((a)*(b), (c)*(d)):TLET_MAX_((a)*(b)*(c), d))
#define TLET_SHORT_SIDE_(a, b, c, d) \
    (+(a)>=(c)*(d)?TLET_MIN_(a, (b)*(c)*(d)):(a)*(b)>=+(d)?TLET_MIN_((a)*(b), (c)*(d)):TLET_MIN_((a)*(b)*(c), d))
/* A bound on the product of the inner sizes that a child of the root of TT-HSVD has on one side of its split. */
#define TLET_CHILD_SIDE_(a, b, c, d) \
    ((+(a)>=(c)*(d) && +(b)<(d)) || ((a)*(b)<+(d) && +(a)>=(c)) ? (b)*(c) : TLET_MAX_(b, c))
#define TLET_LARGEST_CORE_(a, b, c, d, t) \
    ((t)*TLET_MAX_(TLET_MAX_((b)*(t), (c)*TLET_MIN_(t, d)), (a)|(d)))
#define TLET_LEFT_REMAINDERS_(a, b, c, d, t) ((TLET_MIN_(t, a)*(b) + TLET_MIN_(t, (a)*(b)))*(c)*(d))

/* A TT-SVD sweeps from both ends to a center mode. These select one of four values by that mode. */
#define TLET_GIVEN_CENTER_(mode, a, b, c, d, w, x, y, z) TLET_SELECT_(mode, w, x, y, z)
#define TLET_LONGEST_CENTER_(mode, a, b, c, d, w, x, y, z) TLET_SELECT_LONGEST_(a, b, c, d, w, x, y, z)
#define TLET_BLOCK_CENTER_(mode, a, b, c, d, w, x, y, z) ((mode)==0 ? +(x) : (mode)==1 ? +(y) : +(z))
#define TLET_CENTER1_(mode, a, b, c, d, w, x, y, z) (x)
#define TLET_CENTER2_(mode, a, b, c, d, w, x, y, z) (y)

/* The columns of the widest step, when the center is c, or else d with `last` columns in the step of c. */
#define TLET_INNER_COLS_(a, b, d, t) TLET_MAX_((b)*TLET_MIN_(t, a), (a)|(d))
#define TLET_OUTER_COLS_(a, b, t, last) TLET_MAX_(last, (b)*TLET_MIN_(t, a)|(a))
#define TLET_STEP_COLS_(center, mode, a, b, c, d, t, first, last) \
    center(mode, a, b, c, d, TLET_OUTER_COLS_(d, c, t, first), TLET_INNER_COLS_(d, c, a, t), \
           TLET_INNER_COLS_(a, b, d, t), TLET_OUTER_COLS_(a, b, t, last))

/* The fast TT-SVD has two remainders, the singular vectors of the steps from the right, and an SVD. */
#define TLET_FAST_TT_(center, mode, a, b, c, d, t) \
    (center(mode, a, b, c, d, TLET_LEFT_REMAINDERS_(d, c, b, a, t) + (t)*((t)*((b)|(c))|(d)), \
            TLET_MIN_(t, a)*(b)*(c)*((d) + TLET_MIN_(t, d)) + (t)*((t)*(c)|(d)), \
            TLET_LEFT_REMAINDERS_(a, b, c, d, t) + (t)*(d), TLET_LEFT_REMAINDERS_(a, b, c, d, t)) + \
     TLET_LARGE_SVD_(TLET_STEP_COLS_(center, mode, a, b, c, d, t, TLET_MIN_((t)*(b), a), TLET_MIN_((t)*(c), d)), \
                     (a)*(b)*(c)*(d), t, (a)*(b)*(c)*(d)<=2048&&TLET_SHORT_SIDE_(a, b, c, d)<=16))

/* The small TT-SVD has a tile and two partial products, and then a larger product or the TSQR of a step.
 * A TSQR of more than 3072 rows keeps a second R factor. */
#define TLET_SMALL_TT_(max, center, mode, a, b, c, d, t) \
    (((a)*(b)*(c)*(d)>65536 ? 128 : 32)*((t) + 12) + \
     (t)*center(mode, a, b, c, d, 1 + (c)*(d), (a) + (d), (a)*(b) + 1, (a)*(b)*(c) + 1) + \
     max(center(mode, a, b, c, d, TLET_STEP_(a, (b)*(t))|TLET_MIN_(t, a)*(b)*(c)*(d)|TLET_LAST_STEP_(a, b, c, d), \
                TLET_END_STEPS_(a, b, c, d)|(t)*((a)|(c)*(d)), TLET_END_STEPS_(a, b, c, d)|(t)*((a)*(b)|(d)), \
                TLET_STEP_(d, (c)*(t))|TLET_MIN_(t, d)*(a)*(b)*(c)|TLET_LAST_STEP_(d, c, b, a)), \
         center(mode, a, b, c, d, 1, 1, 0, 0)?TLET_MIDDLE_STEP_(a, b, c, d, t):TLET_MIDDLE_STEP_(d, c, b, a, t)))
#define TLET_STEP_(rows, n) \
    (112+(n)*(((rows)|(n))<32?32:(n)*(1+(((rows)|(n))>3072))+(+(rows)<=(n)?50:(n)<48?82:(n)+34)))
#define TLET_MIDDLE_STEP_(a, b, c, d, t) TLET_STEP_((a)*(b), (c)*TLET_MIN_(t, d))
#define TLET_LAST_STEP_(a, b, c, d) TLET_STEP_((a)*(b)*(c), d)
#define TLET_END_STEPS_(a, b, c, d) (TLET_LAST_STEP_(a, b, c, d)|TLET_LAST_STEP_(d, c, b, a))

/* Pursuits of n atoms, and the search for the best atom. */
#define TLET_BATCH_SIZE_(signals) ((signals)>=96 ? 48 : TLET_MIN_(signals, 12))
#define TLET_PURSUIT_(len, signals, n) ((len)*(signals) + TLET_MIN_(n, len)*((len) + TLET_MIN_(n, len) + (signals)))
#define TLET_SEARCH_(len, stored, signals) \
    ((stored)==0 ? TLET_PERIODOGRAM_(len) \
     : (stored) + ((signals)>170 ? TLET_MIN_(stored, 48)*((signals) + 1) \
                                   : TLET_MIN_(TLET_MIN_(stored, 480)*((signals) + 1), 8704)))
/* Harmonic atoms of 16 to 42 entries take an FFT of at most 128. */
#define TLET_SMALL_SEARCH_(len, stored, t) \
    ((stored)!=0 ? (stored) + 8*((t)*(t) + 1) \
     : (len)>15 && (len)<43 ? 266 : TLET_PERIODOGRAM_(len))
#define TLET_PERIODOGRAM_(len) (10*(len) + 112)

/* A CP fit of rank r has a train of rank r + 2, and then the small TT-SVD or `other`. */
#define TLET_CP_(max, center, mode, a, b, c, d, r, other) \
    (11 + TLET_TRAIN4_LEN(a, b, c, d, (r)+2) + TLET_MAX_(TLET_SMALL_TT_(max, center, mode, a, b, c, d, (r)+2), other))

/* A solver has two models, the normal equations, and scratch for a step on the train, for a scan of the residual
 * with `scan` elements, or for the matricized tensor. The later forms are tighter, and expand to more text. */
#define TLET_SOLVER_(a, b, c, d, r, scan) \
    (TLET_MODELS_(a, b, c, d, r, (a)|(b)|(c)|(d)|(r))+3*(r)*TLET_LONG_SIDE_(a, b, c, d)+ \
     TLET_MAX_(TLET_TRAIN_STEP_(TLET_OR_, a, d, r, (b)|(c), (a)|(b)|(c)|(d))|(scan), 2048))
#define TLET_SMALL_SOLVER_(a, b, c, d, r, len, stored) \
    (TLET_MODELS_(a, b, c, d, r, (a)|(b)|(c)|(d)|(r))+TLET_WHITENING_(a, b, c, d, r)+TLET_SMALL_SEARCH_(len, stored, (r)+2)+ \
     TLET_MAX_(TLET_TRAIN_STEP_(TLET_OR_, a, d, r, (b)|(c), (a)|(b)|(c)|(d))|TLET_SCAN_(len, stored, r), \
               +(a)>=(c)*(d)?TLET_MATRICIZED_(a, (b)*(c)*(d), r) \
               :(a)*(b)>=+(d)?TLET_MATRICIZED_((a)*(b), (c)*(d), r):TLET_MATRICIZED_((a)*(b)*(c), d, r)))
#define TLET_SKETCH_SOLVER_(a, b, c, d, r, len, stored, longest) \
    (TLET_MODELS_(a, b, c, d, r, longest)+TLET_WHITENING_(a, b, c, d, r)+TLET_SMALL_SEARCH_(len, stored, (r)+2)+ \
     TLET_MAX_(TLET_TRAIN_STEP_(TLET_MAX_, a, d, r, TLET_MAX_(b, c), longest), TLET_SCAN_(len, stored, r)))
#define TLET_MODELS_(a, b, c, d, r, longest) ((r)*(2*((a)+(b)+(c)+(d))+4+7*(r))+(2*(r)+1)*(longest))
#define TLET_TRAIN_STEP_(max, a, d, r, inner, longest) (((r)+2)*(max(((r)+2)*(inner), (a)|(d))+(r)*(6+(longest))+4))
#define TLET_MATRICIZED_(rows, cols, r) (3*(r)*TLET_MAX_(rows, cols)+2*TLET_MIN_(rows, 16)*TLET_MIN_(cols, 64))
#define TLET_WHITENING_(a, b, c, d, r) (((r)+2)*((a)+(b)+(c)+(d)+2))
#define TLET_SCAN_(len, stored, r) ((stored)+20*(len)+16*(r)+16)
#define TLET_SKETCH_ROWS_(rank) (((rank)+2)*3 / 2)

#endif /* TENSLET_SIZES_H */
