//! Loads, stores and permutations of registers, at every length and misalignment.

use super::support::*;
use crate::arch::dispatch::{SimdLevel, simd_level};
use crate::arch::lanes::Lanes;
use crate::arch::packet::Packet;
use crate::base::scalar::{Real, Scalar};

/// Runs a generic check with the widest register of the level, and with the AVX2 one that AVX-512 also uses.
macro_rules! for_each_register {
    ($check:ident) => {{
        fn run<T: Scalar>() {
            for _lane_count in [1, usize::MAX] {
                dispatch!($check::<T>(), lanes: _lane_count);
            }
        }
        for_each_type!(run)
    }};
}

#[test]
fn level_honors_environment() {
    match std::env::var("TENSLET_SIMD").as_deref() {
        Ok("scalar") => assert_eq!(simd_level(), SimdLevel::Scalar),
        Ok("avx2") => assert!(simd_level() <= SimdLevel::Avx2),
        _ => assert_eq!(simd_level(), crate::limit_simd(SimdLevel::Avx512)),
    }
}

#[test]
fn partial_load_and_store_access_exact_length() {
    fn check<T: Scalar, V: Lanes<Real = T::Real>>(isa: V::Isa) {
        for (misalignment, len) in iterate_indices([16, V::WIDTH]).map(|(i, j)| (i, j + 1)) {
            let source = Operand::<T>::generate([1, len], Layout::RowMajor, misalignment);
            let mut partial = Operand::<T>::allocate([1, len], Layout::RowMajor, 15 - misalignment);
            let mut whole = Operand::<T>::allocate([1, V::WIDTH], Layout::RowMajor, misalignment);
            // SAFETY: `source` and `partial` have `len` entries, and `whole` has a packet.
            unsafe {
                Packet::<T, V>::load_partial(isa, source.view().ptr_at(0, 0), len)
                    .store(whole.view_mut().ptr_at(0, 0));
                Packet::<T, V>::load(isa, whole.view().ptr_at(0, 0))
                    .store_partial(partial.view_mut().ptr_at(0, 0), len);
            }
            partial.assert_entries(0.0, |_, j| Some(source.get(0, j)));
            whole.assert_entries(0.0, |_, j| {
                Some(if j < len { source.get(0, j) } else { C64::ZERO })
            });
        }
    }
    for_each_register!(check);
}

#[test]
fn permutations_move_expected_lanes() {
    fn check<T: Scalar, V: Lanes<Real = T::Real>>(isa: V::Isa) {
        let assert_lanes = |actual: V, get_expected: &dyn Fn(usize) -> usize| {
            (0..V::WIDTH)
                .for_each(|lane| assert_eq!(actual.get_lane(lane).to_usize(), get_expected(lane)))
        };
        let (width, a) = (V::WIDTH, V::from_fn(isa, T::Real::from_usize));
        let b = V::from_fn(isa, |lane| T::Real::from_usize(width + lane));
        assert_lanes(a.shuffle::<false, 0>(b), &|lane| 2 * lane);
        assert_lanes(a.shuffle::<false, 1>(b), &|lane| 2 * lane + 1);
        for index in 0..=width {
            assert_lanes(V::blend_at(index, a, b), &|lane| {
                if lane < index { lane } else { width + lane }
            });
        }
        assert_eq!(a.reduce_sum().to_usize(), width * (width - 1) / 2);
        assert_eq!(a.reduce_max().to_usize(), width - 1);
        #[cfg(simd)]
        if width > 1 {
            assert_lanes(a.shuffle::<true, 0>(b), &|lane| lane / 2 + lane % 2 * width);
            assert_lanes(a.shuffle::<true, 1>(b), &|lane| width / 2 + lane / 2 + lane % 2 * width);
            assert_lanes(a.swap_pairs(), &|lane| lane ^ 1);
            assert_lanes(a.rotate_lanes(), &|lane| (lane + 1) % width);
        }
    }
    for_each_register!(check);
}
