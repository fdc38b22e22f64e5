//! Parameters that are single values.

use super::parameter::Parameter;
use crate::ffi::validator::{Validation, Validator};
use crate::{Argument, CpAls, Error, ErrorKind, Jirafe, Result, TriAlsStart};

/// A flag of tlet_d_jirafe: treat `rank` as a maximum, and keep only the terms that a detector accepts at
/// a false-alarm rate of 1e-3, which may be none. Unused terms have the weight 0 and the support TLET_NO_ATOM.
pub const TLET_CHOOSE_RANK: u32 = 1;
/// Refine harmonic frequencies off the grid. The support then holds the nearest atoms.
pub const TLET_OFF_GRID: u32 = 2;
/// Finish with up to 10 sweeps on the full tensor, which improves the fit in strong noise.
pub const TLET_POLISH: u32 = 4;
/// Compress with the algorithm of tlet_tt_svd_small.
pub const TLET_SMALL_WORKSPACE: u32 = 8;
/// A flag of tlet_cp_als_masked: constrain all weights and factor entries to be at least 0.
pub const TLET_NONNEGATIVE: u32 = 16;

/// A value that is passed on unchanged.
pub struct Size;
pub use Size as RealValue;

impl<Raw> Parameter<'_, Raw> for Size {
    type Value = Raw;

    unsafe fn validate(self, _: Raw, _: &mut Validator) -> Validation {
        Ok(())
    }

    unsafe fn convert(self, value: Raw, _: &mut usize) -> Result<Raw> {
        Ok(value)
    }
}

/// The number of modes, which is the length of the lists after it.
pub struct Order;

impl Parameter<'_, usize> for Order {
    type Value = ();

    unsafe fn validate(self, order: usize, validator: &mut Validator) -> Validation {
        validator.check_order(Argument::Dims, order)
    }

    unsafe fn convert(self, value: usize, order: &mut usize) -> Result<()> {
        *order = value;
        Ok(())
    }
}

/// The bit flags of D-JIRAFE.
pub struct JirafeFlags;

impl Parameter<'_, u32> for JirafeFlags {
    type Value = Jirafe;

    unsafe fn validate(self, _: u32, _: &mut Validator) -> Validation {
        Ok(())
    }

    #[inline(always)]
    unsafe fn convert(self, flags: u32, _: &mut usize) -> Result<Jirafe> {
        if flags & !(TLET_CHOOSE_RANK | TLET_OFF_GRID | TLET_POLISH | TLET_SMALL_WORKSPACE) != 0 {
            return Err(Error::new(ErrorKind::Setting, Argument::Flags));
        }
        Ok(Jirafe {
            choose_rank: flags & TLET_CHOOSE_RANK != 0,
            off_grid: flags & TLET_OFF_GRID != 0,
            polish: flags & TLET_POLISH != 0,
            small_workspace: flags & TLET_SMALL_WORKSPACE != 0,
        })
    }
}

/// The bit flags of CP-ALS.
pub struct CpAlsFlags;

impl Parameter<'_, u32> for CpAlsFlags {
    type Value = CpAls;

    unsafe fn validate(self, _: u32, _: &mut Validator) -> Validation {
        Ok(())
    }

    #[inline(always)]
    unsafe fn convert(self, flags: u32, _: &mut usize) -> Result<CpAls> {
        if flags & !TLET_NONNEGATIVE != 0 {
            return Err(Error::new(ErrorKind::Setting, Argument::Flags));
        }
        Ok(CpAls { nonnegative: flags != 0 })
    }
}

/// The seed of a random initialization of Tri-ALS, or null for the deterministic one.
pub struct Seed;

impl Parameter<'_, *const u32> for Seed {
    type Value = TriAlsStart;

    unsafe fn validate(self, seed: *const u32, validator: &mut Validator) -> Validation {
        if seed.is_null() { Ok(()) } else { validator.check_input(Argument::Seed, seed, 1) }
    }

    #[inline(always)]
    unsafe fn convert(self, seed: *const u32, _: &mut usize) -> Result<TriAlsStart> {
        // SAFETY: `seed` is null or validated.
        let seed = unsafe { seed.as_ref() };
        Ok(seed.map_or(TriAlsStart::Dependable, |&seed| TriAlsStart::Printed(seed)))
    }
}
