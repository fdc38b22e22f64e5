/* Start-up code for QEMU's MPS2 and MPS3 boards. Input and output go through semihosting. */

#include <stdint.h>
#include <stdlib.h>
#include <string.h>

extern char data_image[], data_start[], data_end[], bss_start[], bss_end[], stack_top[];
void initialise_monitor_handles(void);
int main(void);

#define REGISTER(address) (*(volatile uint32_t *)(address))

void handle_reset(void) {
#ifdef __ARM_FP
    REGISTER(0xe000ed88) |= 0xfu << 20; /* CPACR: enable the FPU */
    __asm__ volatile("dsb; isb");
#endif
#if __ARM_ARCH < 8
    REGISTER(0x40000008) = UINT32_MAX; /* timer 0: reload value, then enable */
    REGISTER(0x40000000) = 1;
#endif
    memcpy(data_start, data_image, (size_t)(data_end - data_start));
    memset(bss_start, 0, (size_t)(bss_end - bss_start));
    initialise_monitor_handles();
    exit(main());
}

static void handle_fault(void) {
    _Exit(70);
}

__attribute__((section(".vectors"), used)) static const struct {
    void *stack;
    void (*handlers[6])(void);
} vectors = {stack_top, {handle_reset, handle_fault, handle_fault, handle_fault, handle_fault, handle_fault}};
