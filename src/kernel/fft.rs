//! The power spectrum of a zero-padded signal, by a fast Fourier transform (FFT) of P bins.
//!
//! The P values are L rows of C columns. With ω = exp(2πi / P), bin q + C k is entry k of the L-point transform
//! of column q, where row j starts as ωʲᵠ Σₜ conj(y[j + t L]) ωᴸᵗᵠ. So all lanes of a register share their twiddle
//! factors, and no stage needs a shuffle. The columns are transformed in place, to digit-reversed order: first by
//! the odd factors of L, which leaves segments of 2ᵖ rows, and then each segment by radix 4.

use super::polling::InterruptPoller;
use crate::arch::lanes::{Lanes, SingleLane};
use crate::arch::packet::Packet;
use crate::base::interrupt::poll_interrupt;
use crate::base::scalar::{Real, Scalar};
use crate::base::slices::SliceAccess;
use crate::tensor::MatRef;
use crate::tensor::shape::div_rem;

/// The recurrence for ωʲᵠ restarts from a table after this many rows, which bounds its rounding error.
pub const RECURRENCE_LEN: usize = 16;
/// The last stages run on this many rows at a time, which fit in the L1 cache. It is a power of 4.
const CACHED_ROWS: usize = 256;

/// The scalar schedule has no flash for the stages of odd radix.
pub const HAS_ODD_RADICES: bool = cfg!(simd);
const ODD_RADICES: [usize; 3] = [3, 5, 7];

/// The exponent of each of `ODD_RADICES` in `row_count`, if that is an L which the FFT supports.
#[inline(always)]
pub fn factor_row_count(row_count: usize) -> Option<[u32; 3]> {
    let (mut rest, mut exponents) = (row_count, [0; 3]);
    for (exponent, radix) in exponents.iter_mut().zip(ODD_RADICES).filter(|_| HAS_ODD_RADICES) {
        while rest > 0 && div_rem(rest, radix).1 == 0 {
            (rest, *exponent) = (div_rem(rest, radix).0, *exponent + 1);
        }
    }
    rest.is_power_of_two().then_some(exponents)
}

/// C: the real parts of a row fill one 256-bit register.
pub const fn get_column_count<T: Scalar>() -> usize {
    32 / size_of::<T::Real>()
}

/// The tables and buffers of a transform. `T` is complex.
pub struct FftBuffers<'a, T: Scalar> {
    /// P values.
    pub rows: &'a mut [T],
    /// P values: the result.
    pub power: &'a mut [T::Real],
    /// 2ᵖ / 4 values. Entry b is the product of exp(2πi / 2ᵏ⁺³) over the set bits k of b.
    pub twiddles: &'a [T],
    /// exp(2πi k / L) for each k below L, unless L is 2ᵖ.
    pub roots: &'a [T],
    /// Rows of C values ωʲᵠ: for j = 1, for j = L, and then for each multiple j of `RECURRENCE_LEN` below L.
    pub phasors: &'a [T],
}

/// The smallest and the largest value of a power spectrum.
#[derive(Clone, Copy)]
pub struct PowerRange<R> {
    pub min: R,
    pub max: R,
}

/// How `compute_power_spectrum` combines the spectra of the signals.
#[derive(Clone, Copy, PartialEq)]
pub enum PowerUpdate {
    /// The result is their sum.
    Assign,
    /// The previous result loses the spectrum of the first signal, and gains those of the others.
    ReplaceFirst,
}

/// Updates `power[k]` with |Σₙ y[n] exp(−2πi k (n mod `period`) / P)|² for each column y of `signals`. `period`
/// or the length of y must be at most P.
#[inline(always)]
pub fn compute_power_spectrum<T: Scalar>(
    buffers: &mut FftBuffers<'_, T>,
    signals: &MatRef<'_, T>,
    period: usize,
    update: PowerUpdate,
) -> PowerRange<T::Real> {
    let (bin_count, column_count) = (buffers.rows.len(), get_column_count::<T>());
    let row_count = bin_count / column_count;
    let is_consistent = factor_row_count(row_count).is_some()
        && buffers.power.len() >= bin_count
        && buffers.phasors.len() >= (2 + row_count.div_ceil(RECURRENCE_LEN)) * column_count
        && period > 0;
    debug_assert!(is_consistent);
    let mut range = PowerRange { min: T::Real::ZERO, max: T::Real::ZERO };
    if T::COMPLEX && is_consistent {
        if update == PowerUpdate::Assign {
            buffers.power.fill(T::Real::ZERO);
        }
        for column in 0..signals.cols() {
            let signal = &signals.col(column);
            let is_subtracted = update == PowerUpdate::ReplaceFirst && column == 0;
            let sign = if is_subtracted { -T::Real::ONE } else { T::Real::ONE };
            poll_interrupt(bin_count);
            // SAFETY: `is_consistent` is the kernel's contract.
            range = unsafe {
                dispatch!(add_power_spectrum::<T>(buffers, signal, period, sign), lanes: column_count)
            };
        }
    }
    range
}

/// # Safety
/// `buffers` must have the documented lengths, for a supported L. `V::WIDTH` must divide C.
#[inline(always)]
unsafe fn add_power_spectrum<T: Scalar, V: Lanes<Real = T::Real>>(
    isa: V::Isa,
    buffers: &mut FftBuffers<'_, T>,
    signal: &MatRef<'_, T>,
    period: usize,
    sign: T::Real,
) -> PowerRange<T::Real> {
    // `dispatch!` never selects a wider register, and this keeps it from being compiled.
    if const { !T::COMPLEX || V::WIDTH > get_column_count::<T>() } {
        return PowerRange { min: T::Real::ZERO, max: T::Real::ZERO };
    }
    // SAFETY: the contract is the same.
    unsafe {
        load_rows::<T, V>(isa, buffers, signal, period);
        let mut exponents = [0; 3];
        if HAS_ODD_RADICES {
            let mut block_len = buffers.rows.len() / get_column_count::<T>();
            exponents = factor_row_count(block_len).unwrap_or_default();
            apply_odd_radix::<T, V, { ODD_RADICES[0] }>(isa, buffers, &mut block_len, exponents[0]);
            apply_odd_radix::<T, V, { ODD_RADICES[1] }>(isa, buffers, &mut block_len, exponents[1]);
            apply_odd_radix::<T, V, { ODD_RADICES[2] }>(isa, buffers, &mut block_len, exponents[2]);
        }
        transform_segments::<T, V>(isa, buffers, &exponents, V::splat(isa, sign))
    }
}

/// Writes the initial rows, as planar packets.
///
/// # Safety
/// As for `add_power_spectrum`.
#[cfg_attr(simd, inline(always))]
#[cfg_attr(not(simd), inline(never))]
unsafe fn load_rows<T: Scalar, V: Lanes<Real = T::Real>>(
    isa: V::Isa,
    buffers: &mut FftBuffers<'_, T>,
    signal: &MatRef<'_, T>,
    period: usize,
) {
    let column_count = get_column_count::<T>();
    let (row_count, len) = (buffers.rows.len() / column_count, signal.rows().min(period));
    let (full_term_count, longer_row_count) = div_rem(len, row_count);
    let (first_entry, stride) = (signal.ptr_at(0, 0), signal.strides()[0]);
    let (rows, is_folded) = (buffers.rows.as_mut_ptr(), len < signal.rows());
    let im_sign = if signal.is_conjugated() { T::Real::ONE } else { -T::Real::ONE };
    for column in (0..column_count / V::WIDTH).map(|packet| packet * V::WIDTH) {
        // SAFETY: `phasors` and `rows` have the rows that are accessed, and a packet lies within a row. Each
        // `index` that is read is below `signal.rows()`.
        unsafe {
            let phasors = buffers.phasors.as_ptr().add(column);
            let row_step = Packet::<T, V>::load(isa, phasors);
            let term_step = Packet::<T, V>::load(isa, phasors.add(column_count));
            let mut phasor = row_step;
            for row in 0..row_count {
                phasor = match row % RECURRENCE_LEN {
                    0 => Packet::load(isa, phasors.add((2 + row / RECURRENCE_LEN) * column_count)),
                    _ => phasor.mul(row_step),
                };
                // Horner's rule.
                let mut sum = Packet::zero(isa);
                for term in (0..full_term_count + usize::from(row < longer_row_count)).rev() {
                    let mut index = row + term * row_count;
                    let mut entry = first_entry.offset(index as isize * stride).read();
                    while is_folded && index + period < signal.rows() {
                        core::hint::cold_path();
                        index += period;
                        entry += first_entry.offset(index as isize * stride).read();
                    }
                    let entry = T::from_parts(entry.parts().0, entry.parts().1 * im_sign);
                    sum = sum.mul_add(term_step, Packet::splat(isa, entry));
                }
                sum.mul(phasor).store_planar(rows.add(row * column_count + column));
            }
        }
    }
}

/// Runs `stage_count` stages of decimation in frequency, each of which divides `block_len` by `RADIX`.
///
/// # Safety
/// As for `add_power_spectrum`. `block_len` must divide L, and `RADIX` to the power `stage_count` must divide it.
#[inline(always)]
unsafe fn apply_odd_radix<T: Scalar, V: Lanes<Real = T::Real>, const RADIX: usize>(
    isa: V::Isa,
    buffers: &mut FftBuffers<'_, T>,
    block_len: &mut usize,
    stage_count: u32,
) {
    let (column_count, roots) = (get_column_count::<T>(), buffers.roots);
    let (row_count, rows) = (buffers.rows.len() / column_count, buffers.rows.as_mut_ptr());
    let mut poller = InterruptPoller::default();
    for _ in 0..stage_count {
        let (part_len, block_count) = (*block_len / RADIX, div_rem(row_count, *block_len).0);
        let mut radix_roots = Packet::<T, V>::zeros::<RADIX>(isa);
        for (index, root) in radix_roots.iter_mut().enumerate() {
            *root = Packet::splat(isa, roots.get_element(index * (row_count / RADIX)));
        }
        for block in 0..block_count {
            for row in 0..part_len {
                for column in (0..column_count / V::WIDTH).map(|packet| packet * V::WIDTH) {
                    // SAFETY: the `RADIX` rows lie within the block, and a packet lies within a row.
                    unsafe {
                        let first = rows.add((block * *block_len + row) * column_count + column);
                        let stride = part_len * column_count;
                        apply_odd_butterfly(
                            isa,
                            first,
                            stride,
                            &radix_roots,
                            roots,
                            row * block_count,
                        );
                    }
                }
                poller.add_operations(RADIX * RADIX * column_count);
            }
        }
        *block_len = part_len;
    }
}

/// Transforms `RADIX` packets that are `stride` apart, and multiplies result j by `roots[j * root_step]`. Terms t
/// and `RADIX` − t have conjugate roots, which halves the products.
///
/// # Safety
/// `first` must be valid for those packets.
#[inline(always)]
unsafe fn apply_odd_butterfly<T: Scalar, V: Lanes<Real = T::Real>, const RADIX: usize>(
    isa: V::Isa,
    first: *mut T,
    stride: usize,
    radix_roots: &[Packet<T, V>; RADIX],
    roots: &[T],
    root_step: usize,
) {
    // SAFETY: each offset is `stride` times an index below `RADIX`.
    unsafe {
        let constant_term = Packet::<T, V>::load_planar(isa, first);
        let (mut sums, mut differences) =
            (Packet::zeros::<RADIX>(isa), Packet::zeros::<RADIX>(isa));
        let mut total = constant_term;
        for t in 1..RADIX.div_ceil(2) {
            let a = Packet::<T, V>::load_planar(isa, first.add(t * stride));
            let b = Packet::<T, V>::load_planar(isa, first.add((RADIX - t) * stride));
            (sums[t % RADIX], differences[t % RADIX]) = (a.add(b), a.sub(b));
            total = total.add(a.add(b));
        }
        total.store_planar(first);
        for j in 1..RADIX.div_ceil(2) {
            let ([mut even_re, mut even_im], [mut odd_re, mut odd_im]) =
                (constant_term.parts(), [V::zero(isa); 2]);
            for t in 1..RADIX.div_ceil(2) {
                let [cos, sin] = radix_roots[j * t % RADIX].parts();
                let ([sum_re, sum_im], [difference_re, difference_im]) =
                    (sums[t % RADIX].parts(), differences[t % RADIX].parts());
                (even_re, even_im) = (sum_re.mul_add(cos, even_re), sum_im.mul_add(cos, even_im));
                (odd_re, odd_im) =
                    (difference_re.mul_add(sin, odd_re), difference_im.mul_add(sin, odd_im));
            }
            let (root, mirror_root) =
                (roots.get_element(j * root_step), roots.get_element((RADIX - j) * root_step));
            store_product(first.add(j * stride), even_re - odd_im, even_im + odd_re, root);
            store_product(
                first.add((RADIX - j) * stride),
                even_re + odd_im,
                even_im - odd_re,
                mirror_root,
            );
        }
    }
}

/// The first row of bins that `segment` holds: its index with the digits of the odd radices reversed.
#[inline(always)]
fn reverse_digits(mut segment: usize, exponents: &[u32; 3]) -> usize {
    let (mut reversed, [first, second, third]) = (0, *exponents);
    for (radix, exponent) in
        [(ODD_RADICES[2], third), (ODD_RADICES[1], second), (ODD_RADICES[0], first)]
    {
        for _ in 0..exponent {
            let (quotient, digit) = div_rem(segment, radix);
            (segment, reversed) = (quotient, reversed * radix + digit);
        }
    }
    reversed
}

/// Transforms each segment, and adds `sign` times the squared moduli of its rows to `buffers.power`.
///
/// # Safety
/// As for `add_power_spectrum`. `exponents` must be those of L.
#[cfg_attr(simd, inline(always))]
#[cfg_attr(not(simd), inline(never))]
unsafe fn transform_segments<T: Scalar, V: Lanes<Real = T::Real>>(
    isa: V::Isa,
    buffers: &mut FftBuffers<'_, T>,
    exponents: &[u32; 3],
    sign: V,
) -> PowerRange<T::Real> {
    let column_count = get_column_count::<T>();
    let row_count = buffers.rows.len() / column_count;
    let bit_count = row_count.trailing_zeros();
    let (segment_len, radix_4_len) = (1 << bit_count, 1 << (bit_count & !1));
    let segment_count = if HAS_ODD_RADICES { row_count >> bit_count } else { 1 };
    let chunk_len = CACHED_ROWS.min(radix_4_len);
    let (mut min, mut max) = (V::splat(isa, T::Real::MAX), V::zero(isa));
    let (power, mut poller) = (buffers.power.as_mut_ptr(), InterruptPoller::default());
    for segment in 0..segment_count {
        // SAFETY: every block lies within its segment, and a reversed row index is below L.
        unsafe {
            let rows = buffers.rows.as_mut_ptr().add(segment * segment_len * column_count);
            let first_target = if HAS_ODD_RADICES { reverse_digits(segment, exponents) } else { 0 };
            let mut chunk = 0;
            if radix_4_len < segment_len {
                apply_radix_2::<T, V>(isa, rows, radix_4_len * column_count);
            }
            while chunk < segment_len {
                // Depth first: each stage processes the blocks that start in this chunk.
                for stage in (1..bit_count / 2 + 1).rev() {
                    let block_len = 1 << (2 * stage);
                    let quarter_len = block_len / 4 * column_count;
                    let mut block = (chunk + block_len - 1) >> (2 * stage);
                    while block * block_len < chunk + chunk_len {
                        let twiddle = Packet::splat(isa, buffers.twiddles.get_element(block));
                        apply_radix_4::<T, V>(
                            isa,
                            rows.add(4 * block * quarter_len),
                            quarter_len,
                            twiddle,
                        );
                        block += 1;
                    }
                }
                for row in chunk..chunk + chunk_len {
                    let reversed = row.reverse_bits().unbounded_shr(usize::BITS - bit_count);
                    let target =
                        power.add((first_target + segment_count * reversed) * column_count);
                    for column in (0..column_count / V::WIDTH).map(|packet| packet * V::WIDTH) {
                        let bins =
                            Packet::<T, V>::load_planar(isa, rows.add(row * column_count + column));
                        let sum = bins.inner(bins).mul_add(sign, V::load(isa, target.add(column)));
                        sum.store(target.add(column));
                        (min, max) = (min.min(sum), max.max(sum));
                    }
                }
                poller.add_operations(chunk_len * column_count * (bit_count as usize + 1));
                chunk += chunk_len;
            }
        }
    }
    PowerRange { min: -(-min).reduce_max(), max: max.reduce_max() }
}

/// Reduces a polynomial modulo zⁿ − 1 and modulo zⁿ + 1.
///
/// # Safety
/// `block` must be valid for 2 · `half_len` values, and `V::WIDTH` must divide `half_len`.
#[inline(always)]
unsafe fn apply_radix_2<T: Scalar, V: Lanes<Real = T::Real>>(
    isa: V::Isa,
    block: *mut T,
    half_len: usize,
) {
    for offset in (0..half_len / V::WIDTH).map(|packet| packet * V::WIDTH) {
        // SAFETY: each packet lies within its half.
        unsafe {
            let (first, second) = (block.add(offset), block.add(half_len + offset));
            let a = Packet::<T, V>::load_planar(isa, first);
            let b = Packet::<T, V>::load_planar(isa, second);
            a.add(b).store_planar(first);
            a.sub(b).store_planar(second);
        }
    }
}

/// Reduces a polynomial modulo zⁿ − u, zⁿ + u, zⁿ − iu and zⁿ + iu, where u is `twiddle`.
///
/// # Safety
/// `block` must be valid for 4 · `quarter_len` values, and `V::WIDTH` must divide `quarter_len`.
#[inline(always)]
unsafe fn apply_radix_4<T: Scalar, V: Lanes<Real = T::Real>>(
    isa: V::Isa,
    block: *mut T,
    quarter_len: usize,
    twiddle: Packet<T, V>,
) {
    let square = twiddle.mul(twiddle);
    let cube = square.mul(twiddle);
    for offset in (0..quarter_len / V::WIDTH).map(|packet| packet * V::WIDTH) {
        // SAFETY: each packet lies within its quarter.
        unsafe {
            let first = block.add(offset);
            let (second, third) = (first.add(quarter_len), first.add(2 * quarter_len));
            let fourth = first.add(3 * quarter_len);
            let a = Packet::<T, V>::load_planar(isa, first);
            let b = Packet::<T, V>::load_planar(isa, second).mul(twiddle);
            let c = Packet::<T, V>::load_planar(isa, third).mul(square);
            let d = Packet::<T, V>::load_planar(isa, fourth).mul(cube);
            let (even, odd) = (a.add(c), b.add(d));
            even.add(odd).store_planar(first);
            even.sub(odd).store_planar(second);
            let (even, odd) = (a.sub(c), b.sub(d));
            let ([even_re, even_im], [odd_re, odd_im]) = (even.parts(), odd.parts());
            store_parts(third, even_re - odd_im, even_im + odd_re);
            store_parts(fourth, even_re + odd_im, even_im - odd_re);
        }
    }
}

/// `Packet::store_planar` for separate parts.
///
/// # Safety
/// `target` must be valid for `V::WIDTH` complex values.
#[inline(always)]
unsafe fn store_parts<T: Scalar, V: Lanes<Real = T::Real>>(target: *mut T, re: V, im: V) {
    // SAFETY: `V::WIDTH` complex values are twice as many real ones.
    unsafe {
        re.store(target.cast());
        im.store(target.cast::<T::Real>().add(V::WIDTH));
    }
}

/// `store_parts` of the product with `factor`.
///
/// # Safety
/// As for `store_parts`.
#[inline(always)]
unsafe fn store_product<T: Scalar, V: Lanes<Real = T::Real>>(
    target: *mut T,
    re: V,
    im: V,
    factor: T,
) {
    let [cos, sin] = Packet::<T, V>::splat(re.isa(), factor).parts();
    // SAFETY: the contract is the same.
    unsafe { store_parts(target, im.mul_sub_from(sin, re * cos), im.mul_add(cos, re * sin)) }
}

/// Replaces each column y of the row-major `rows` with Σₙ y[n] exp(2πi k n / L), for the L = 2ᵖ rows k in bit-reversed
/// order. `get_twiddle` gives the entries of `FftBuffers::twiddles`. `T` is complex.
#[inline(always)]
pub fn transform_columns<T: Scalar>(
    rows: &mut [T],
    bit_count: u32,
    get_twiddle: impl Fn(usize) -> T,
) {
    let (column_count, first) = (rows.len().unbounded_shr(bit_count), rows.as_mut_ptr());
    if !T::COMPLEX || column_count == 0 {
        return;
    }
    // SAFETY: the blocks of each stage partition the L rows. A planar packet of one lane is an ordinary complex value.
    unsafe {
        if bit_count % 2 == 1 {
            apply_radix_2::<T, SingleLane<T::Real>>((), first, column_count << (bit_count - 1));
        }
        for stage in (1..bit_count / 2 + 1).rev() {
            let quarter_len = column_count << (2 * stage - 2);
            for block in 0..1 << (bit_count - 2 * stage) {
                let twiddle = Packet::splat((), get_twiddle(block));
                apply_radix_4::<T, SingleLane<T::Real>>(
                    (),
                    first.add(4 * block * quarter_len),
                    quarter_len,
                    twiddle,
                );
            }
            poll_interrupt(rows.len());
        }
    }
}
