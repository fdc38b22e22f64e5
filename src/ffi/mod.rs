//! The C ABI. It validates the arguments, converts them and calls one safe function; it has no numerics.
//!
//! Each family of routines is one table (see `table`), which expands to the exported functions and their
//! documentation. cbindgen turns those into `include/tenslet.h`, whose first comment is the safety contract
//! of every `unsafe` function in this module: "the C contract".

#![allow(non_camel_case_types, clippy::missing_safety_doc)]

#[macro_use]
mod table;

mod call;
mod parameters;
mod status;
mod types;
mod validator;
mod versioned;

mod cp;
mod fft;
mod filter;
mod int16;
mod library;
mod matrices;
mod models;
mod robust;
mod series;
mod sparse;
mod streams;
mod trains;
mod tucker;

#[cfg(all(feature = "c-library", not(test)))]
mod panic;
