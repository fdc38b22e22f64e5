//! nalgebra's SVD at fixed sizes, for svd.cpp to measure.

#![no_std]

use core::hint::black_box;

use nalgebra::SMatrix;

macro_rules! export_svds {
    ($($name:ident $rows:literal $cols:literal,)*) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $name(a: &SMatrix<f32, $rows, $cols>) -> f32 {
            black_box(a.svd(true, true)).singular_values[0]
        }
    )*};
}

export_svds!(nalgebra_3x3 3 3, nalgebra_4x4 4 4, nalgebra_6x6 6 6, nalgebra_8x8 8 8, nalgebra_12x12 12 12, nalgebra_16x16 16 16, nalgebra_32x8 32 8,);

#[panic_handler]
fn panic(_: &core::panic::PanicInfo<'_>) -> ! {
    loop {}
}
