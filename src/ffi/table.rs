//! The macros that expand a table of routines to exported functions, size queries and header entries.

/// Exports each routine of a table for the four scalar types. One entry is:
///
/// ```text
/// /// What it computes.
/// fn polar {
///     [in] a: Matrix(A) "Its size and meaning."
///     [out] q: Output(Q) "..."
///     workspace work: tlet_polar_work(rows: Size, cols: Size) = polar_workspace(rows, cols);
///     bounds TLET_POLAR_WORK;
///     returns OK NOT_CONVERGED;
///     errors NOT_FINITE OVERFLOW;
/// } => { crate::polar(a, q, work) }
/// ```
///
/// - A parameter has a direction, a name and a kind from `parameters`, with the `Argument` that its errors
///   name. In the body it has the kind's Rust type. `report` is appended.
/// - `workspace` appends that parameter, and exports its query; with a name alone, it refers to another
///   routine's. `bounds` lists the macros of `tenslet_sizes.h` that tests/c/sizes.c compares with the query.
/// - `errors` are those beyond the common ones of the header. The fuzzer rejects any other status.
macro_rules! routines {
    ($($table:tt)*) => {
        real_routines!($($table)*);
        export_routines!(complex32, c32, f32, "c32", export_c32, any(); $($table)*);
        export_routines!(complex64, c64, f64, "c64", export_c64, any(); $($table)*);
    };
}

/// `routines!` for routines that are defined for the real types only.
macro_rules! real_routines {
    ($($table:tt)*) => {
        export_routines!(real32, f32, f32, "f32", export_f32, all(); $($table)*);
        export_routines!(real64, f64, f64, "f64", export_f64, any(); $($table)*);
    };
}

/// `routines!` for routines that are defined for the complex types only.
macro_rules! complex_routines {
    ($($table:tt)*) => {
        export_routines!(complex32, c32, f32, "c32", export_c32, all(); $($table)*);
        export_routines!(complex64, c64, f64, "c64", export_c64, any(); $($table)*);
    };
}

/// Exports a table for the scalar type `$T`, whose real type is `$R`, if TENSLET_TYPES selects it. The
/// predicate `$is_first` holds for one scalar type, which gets the documentation and the queries.
macro_rules! export_routines {
    ($module:ident, $T:ty, $R:ty, $suffix:literal, $is_exported:meta, $is_first:meta; $(
        $(#[doc = $doc:literal])*
        fn $name:ident {
            $([$($direction:tt)*] $parameter:ident: $kind:ident $(($argument:ident))? $($text:literal)+)*
            $(
                workspace $work:ident: $query:ident $(($($query_parameters:tt)*) = $plan:ident $plan_arguments:tt
                $($query_text:literal)* $(; bounds $($bound:ident)+)?)?;
            )?
            returns $($status:ident)+;
            errors $($error:ident)*;
        } => $body:block
    )*) => {
        mod $module {
            #[allow(unused_imports)]
            use {super::*, $crate::ffi::{parameters::*, types::*}};
            $(
                $(#[cfg_attr($is_first, doc = $doc)])*
                #[cfg_attr($is_first, doc = "")]
                $(#[cfg_attr($is_first, doc = concat!(
                    " @param[", $(stringify!($direction),)* "] ", stringify!($parameter), describe_parameter!($($text)+)
                ))])*
                $(#[cfg_attr($is_first, doc = concat!(" @param[out] work ", stringify!($query), " elements."))])?
                #[cfg_attr($is_first, doc = " @param[out] report The outcome, or NULL.")]
                #[cfg_attr($is_first, doc = concat!(" @return", $(" TLET_", stringify!($status), ",",)+ " or an error."))]
                $(#[cfg_attr($is_first, doc = concat!(" @retval TLET_ERR_", stringify!($error)))])*
                #[cfg($is_exported)]
                #[unsafe(export_name = concat!("tlet_", stringify!($name), "_", $suffix))]
                pub unsafe extern "C" fn $name(
                    $($parameter: c_type!($kind, $T, $R),)*
                    $($work: tlet_buf<$T>,)?
                    report: *mut tlet_report<$R>,
                ) -> i32 {
                    call_with!(call_routine(report), $body,
                        $($parameter: $kind $(($argument))?,)* $($work: Output(Work),)?)
                }

                $($(
                    #[cfg($is_first)]
                    queries! {
                        #[doc = concat!(" The length of the workspace of tlet_", stringify!($name), ".")]
                        $(#[doc = concat!(" ", $query_text)])*
                        fn $query($($query_parameters)*) = $plan $plan_arguments;
                        $(bounds $($bound)+;)?
                    }
                )?)?
            )*
        }
    };
}

/// Joins the lines of a parameter's description.
#[allow(unused_macros, reason = "TENSLET_TYPES may omit the documented type")]
macro_rules! describe_parameter {
    ($first:literal $($rest:literal)*) => { concat!(" ", $first, $("\n     ", $rest),*) };
}

/// Exports size queries, which return 0 for invalid arguments.
macro_rules! queries {
    ($(
        $(#[doc = $doc:expr])*
        fn $name:ident($($parameter:ident: $kind:ident $(($argument:ident))?),*) = $plan:ident $plan_arguments:tt;
        $(bounds $($bound:ident)+;)?
    )*) => {$(
        $(#[doc = $doc])*
        $($(#[doc = concat!(" @see ", stringify!($bound))])+)?
        #[unsafe(no_mangle)]
        pub unsafe extern "C" fn $name($($parameter: c_type!($kind, (), ())),*) -> usize {
            call_with!(call_query(), { $crate::$plan $plan_arguments }, $($parameter: $kind $(($argument))?,)*)
        }
    )*};
}

/// Passes the two phases of a call to `$driver`: the validation of every parameter, and their conversion
/// followed by `$body`.
macro_rules! call_with {
    ($driver:ident($($report:ident)?), $body:block, $($parameter:ident: $kind:ident $(($argument:ident))?,)*) => {{
        use $crate::ffi::parameters::{self, Parameter};
        let validate = move |validator: &mut $crate::ffi::validator::Validator| {
            // SAFETY: the C contract.
            $(unsafe { parameters::$kind $(($crate::Argument::$argument))?.validate($parameter, validator) }?;)*
            Ok(())
        };
        let run = move || {
            let order = &mut 0;
            $(
                #[allow(unused_variables, unused_mut)]
                // SAFETY: the driver calls `run` only after `validate` has accepted every parameter.
                let mut $parameter = unsafe { parameters::$kind $(($crate::Argument::$argument))?.convert($parameter, order) }?;
            )*
            $body
        };
        #[allow(unused_unsafe)]
        // SAFETY: the C contract.
        unsafe { $crate::ffi::call::$driver($($report,)? validate, run) }
    }};
}

/// The C type of each kind of parameter. cbindgen cannot resolve an associated type.
#[rustfmt::skip]
macro_rules! c_type {
    (Size, $T:ty, $R:ty) => { usize };
    (Order, $T:ty, $R:ty) => { usize };
    (RealValue, $T:ty, $R:ty) => { $R };
    (JirafeFlags, $T:ty, $R:ty) => { u32 };
    (CpAlsFlags, $T:ty, $R:ty) => { u32 };
    (Seed, $T:ty, $R:ty) => { *const u32 };
    (ModeList, $T:ty, $R:ty) => { *const usize };
    (BondList, $T:ty, $R:ty) => { *const usize };
    (ModeListOutput, $T:ty, $R:ty) => { *mut usize };
    (BondListOutput, $T:ty, $R:ty) => { *mut usize };
    (ModeWeights, $T:ty, $R:ty) => { *const $R };
    (Input, $T:ty, $R:ty) => { tlet_array<$T> };
    (RealInput, $T:ty, $R:ty) => { tlet_array<$R> };
    (OptionalRealInput, $T:ty, $R:ty) => { tlet_array<$R> };
    (ModeSet, $T:ty, $R:ty) => { tlet_array<usize> };
    (Output, $T:ty, $R:ty) => { tlet_buf<$T> };
    (RealOutput, $T:ty, $R:ty) => { tlet_buf<$R> };
    (OptionalOutput, $T:ty, $R:ty) => { tlet_buf<$T> };
    (ValueOutput, $T:ty, $R:ty) => { *mut $T };
    (RealValueOutput, $T:ty, $R:ty) => { *mut $R };
    (VerdictOutput, $T:ty, $R:ty) => { *mut i32 };
    (CountsOutput, $T:ty, $R:ty) => { *mut tlet_series_counts };
    (Tensor, $T:ty, $R:ty) => { *const tlet_view<$T> };
    (Int16Tensor, $T:ty, $R:ty) => { *const tlet_int16_view<$R> };
    (Matrix, $T:ty, $R:ty) => { *const tlet_view<$T> };
    (FitOptions, $T:ty, $R:ty) => { *const tlet_options<$R> };
    (MaskedFitOptions, $T:ty, $R:ty) => { *const tlet_options<$R> };
    (TuckerOutput, $T:ty, $R:ty) => { *const tlet_tucker<$T, $R> };
    (WeightedTuckerOutput, $T:ty, $R:ty) => { *const tlet_tucker<$T, $R> };
    (RobustTuckerOutput, $T:ty, $R:ty) => { *const tlet_tucker<$T, $R> };
    (CodeOutput, $T:ty, $R:ty) => { *const tlet_code<$T, $R> };
    (CpOutput, $T:ty, $R:ty) => { *const tlet_cp<$T, $R> };
    (SeriesOutput, $T:ty, $R:ty) => { *const tlet_series<$T> };
    (SeriesFitOptions, $T:ty, $R:ty) => { *const tlet_series_options<$T> };
    (TuckerInput, $T:ty, $R:ty) => { *const tlet_model<$T> };
    (NoiseInput, $T:ty, $R:ty) => { *const tlet_noise<$R> };
    (TrainInput, $T:ty, $R:ty) => { *const tlet_train<$T> };
    (DictionaryInput, $T:ty, $R:ty) => { *const tlet_dictionary<$T> };
    (TrackerHandle, $T:ty, $R:ty) => { *const tlet_tracker<$T> };
    (FilterHandle, $T:ty, $R:ty) => { *const tlet_filter<$T> };
    (StreamHandle, $T:ty, $R:ty) => { *const tlet_jirafe_stream<$T> };
}
