/* Start-up of a bare Cortex-M4F or M0+ whose only peripheral is the bench. */
#include "virtual.h"

#define BENCH ((bench_memory *)0x40000000)
#define CPACR (*(volatile uint32_t *)0xE000ED88)

extern uint8_t __data_load[], __data_start[], __data_end[], __bss_start[], __bss_end[], __stack_top[];
extern void (*__init_array_start[])(void), (*__init_array_end[])(void);

/* The emulator stops the core here, and lets it go on for each step. */
__attribute__((noinline)) void rl_wait_for_bench(void)
{
    __asm__ volatile("nop" ::: "memory");
}

__attribute__((noinline, noreturn)) static void run(void)
{
    for (void (**constructor)(void) = __init_array_start; constructor != __init_array_end; constructor++)
        (*constructor)();
    for (;;) {
        rl_virtual_step(BENCH);
        rl_wait_for_bench();
    }
}

void rl_on_reset(void)
{
#ifdef __ARM_FP
    CPACR |= 0xFu << 20; /* the FPU is off after a reset */
    __asm__ volatile("dsb\n isb" ::: "memory");
#endif
    memcpy(__data_start, __data_load, (size_t)(__data_end - __data_start));
    memset(__bss_start, 0, (size_t)(__bss_end - __bss_start));
    run();
}

__attribute__((used, section(".vectors"))) static const struct {
    void *stack;
    void (*reset)(void);
} vectors = {__stack_top, rl_on_reset};
