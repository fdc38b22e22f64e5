//! The panic handler of the C library. No entry point can reach it.

#[panic_handler]
fn panic(_: &core::panic::PanicInfo<'_>) -> ! {
    unsafe extern "C" {
        /// Defined nowhere: a program that could panic fails to link.
        safe fn tenslet_must_not_panic() -> !;
    }
    tenslet_must_not_panic()
}
