/* Compiled with the flags of the user's project. The object contains the name of the row of
 * firmware/targets.mk that suits them, which build_object.cmake reads. */

#if defined(__ARM_ARCH_PROFILE) && __ARM_ARCH_PROFILE == 'M' && !defined(__ARM_BIG_ENDIAN)
#  if __ARM_ARCH_ISA_THUMB == 1
#    define TARGET "cortex-m0plus"
#  elif !defined(__ARM_PCS_VFP) && defined(__ARM_FP) && defined(__ARM_FEATURE_DSP)
#    define TARGET "cortex-m4f-softfp"
#  elif !defined(__ARM_PCS_VFP)
#    define TARGET "cortex-m3"
#  elif defined(__ARM_FP) && defined(__ARM_FEATURE_DSP)
#    define HAS_F64 (__ARM_FP & 8)
#    if __ARM_ARCH == 7 && HAS_F64
#      define TARGET "cortex-m7-dp"
#    elif __ARM_ARCH == 7
#      define TARGET "cortex-m4f"
#    elif HAS_F64 && defined(__ARM_FEATURE_MVE) && __ARM_FEATURE_MVE == 3
#      define TARGET "cortex-m55"
#    else
#      define TARGET "cortex-m33"
#    endif
#  endif
#elif defined(__riscv_float_abi_single) && __riscv_xlen == 32 && defined(__riscv_mul) && defined(__riscv_atomic) && \
    defined(__riscv_compressed)
#  define TARGET "rv32imafc"
#endif

#ifdef TARGET
const char tenslet_target[] = "\ntenslet_target=" TARGET;
#else
#  error "The global C flags match no row of firmware/targets.mk: set TENSLET_TARGET or TENSLET_RUST_TARGET in CMake"
#endif
