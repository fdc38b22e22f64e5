//! Derives the `cfg` names that select the kernels, the tuning table and the scalar types of the C ABI.

use std::env::var;

const SCALAR_TYPES: [&str; 4] = ["f32", "f64", "c32", "c64"];

fn main() {
    let arch = var("CARGO_CFG_TARGET_ARCH").unwrap_or_default();
    let features = var("CARGO_CFG_TARGET_FEATURE").unwrap_or_default();
    let has_feature = |feature| features.split(',').any(|name| name == feature);

    let has_vector_unit =
        (arch == "x86_64" && has_feature("sse2")) || (arch == "aarch64" && has_feature("neon"));
    let is_simd_disabled = read_flag("TENSLET_NO_SIMD") || var("CARGO_FEATURE_NO_SIMD").is_ok();
    let uses_simd = has_vector_unit && !is_simd_disabled;
    let is_bare_metal = var("CARGO_CFG_TARGET_OS").is_ok_and(|os| os == "none");

    println!("cargo::rerun-if-changed=build.rs");
    declare_cfg("simd", uses_simd);
    declare_cfg("device_tuning", is_bare_metal || !uses_simd);
    // Lets the tests execute the 512-bit kernels on a CPU that has only AVX2.
    declare_cfg("tenslet_emulate_avx512", read_flag("TENSLET_EMULATE_AVX512"));
    declare_fpu_cfgs();
    declare_export_cfgs();
}

/// Stable Rust has no `cfg(target_feature)` for these FPUs, so they follow from the target and its CPU.
fn declare_fpu_cfgs() {
    let target = var("TARGET").unwrap_or_default();
    let flags = var("CARGO_ENCODED_RUSTFLAGS").unwrap_or_default();
    // A CPU's name implies its largest FPU, but an explicit feature may disable it.
    let cpu = flags.split('\x1f').filter_map(|flag| flag.split_once("target-cpu=")).next_back();
    let cpu = cpu.filter(|_| !flags.contains("target-feature")).map_or("", |(_, name)| name);
    let has_f64 = matches!(cpu, "cortex-m7" | "cortex-m55" | "cortex-m85");
    let has_f32 = has_f64 || matches!(cpu, "cortex-m4" | "cortex-m33");
    let is_cortex_m = target.starts_with("thumb") && target.contains("-none-eabi");

    declare_cfg("cortex_m_fpu", is_cortex_m && (has_f32 || target.ends_with("hf")));
    declare_cfg("cortex_m_fpu_f64", is_cortex_m && has_f64);
    declare_cfg("helium", is_cortex_m && matches!(cpu, "cortex-m55" | "cortex-m85"));
    declare_cfg("riscv_fpu", target.starts_with("riscv32imafc-"));
}

/// TENSLET_TYPES may limit the C ABI to some scalar types, such as `f32,c32`.
fn declare_export_cfgs() {
    println!("cargo::rerun-if-env-changed=TENSLET_TYPES");
    let list = var("TENSLET_TYPES").unwrap_or_default();
    let selected: Vec<_> = list.split([',', ' ']).filter(|name| !name.is_empty()).collect();
    if let Some(name) = selected.iter().find(|name| !SCALAR_TYPES.contains(name)) {
        println!("cargo::error=TENSLET_TYPES: {name:?} is not one of {SCALAR_TYPES:?}");
    }
    for name in SCALAR_TYPES {
        declare_cfg(&format!("export_{name}"), selected.is_empty() || selected.contains(&name));
    }
}

/// Returns whether the environment variable `name` has a value other than `0` or the empty string.
fn read_flag(name: &str) -> bool {
    println!("cargo::rerun-if-env-changed={name}");
    var(name).is_ok_and(|value| !matches!(value.as_str(), "" | "0"))
}

fn declare_cfg(name: &str, is_set: bool) {
    println!("cargo::rustc-check-cfg=cfg({name})");
    if is_set {
        println!("cargo::rustc-cfg={name}");
    }
}
