/* usage: emulator CHIP DESCRIPTOR. That open file holds the bench and then the flash. Each byte on stdin
 * asks for one step, and a byte on stdout says that it is done.
 */
#define _GNU_SOURCE /* for memmem */
#include "avr.h"

#include <simavr/avr_uart.h>

#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define CYCLES_PER_US 16
#define SAMPLES_PER_STEP 4
#define BATCH_CYCLES 1000
#define UNUSED_RAM 0xA5
#define SIGNPOST "Rl\xC5\x9E" /* see wiring.c.j2 */

enum { MCUSR = 0x54, PORF = 1, EXTRF = 2, BORF = 4 };
enum { REASON_POWER_ON = 4, REASON_BROWN_OUT = 13 };

avr_t *avr;
bench_memory *bench;
unsigned probe_address;

static unsigned run_address;
static avr_uart_t *uart;
static avr_cycle_count_t rx_cycle;
static bool frame_sent;

static void ignore_log(avr_t *chip, const int level, const char *format, va_list arguments) {}
static void skip_sleep(avr_t *chip, avr_cycle_count_t cycles) {}

/* It stays due, or a sleeping chip would at once skip on to its next timer. */
static avr_cycle_count_t wake(avr_t *chip, avr_cycle_count_t when, void *unused)
{
    return chip->cycle + 1;
}

static void on_tx(avr_irq_t *irq, uint32_t byte, void *unused)
{
    static uint32_t previous;
    if (bench->tx_length < sizeof bench->tx)
        bench->tx[bench->tx_length++] = (uint8_t)byte;
    frame_sent |= byte == 0 && previous != 0;
    previous = byte;
}

/* At the line's rate whether the chip reads or not, so that its buffer can overflow. */
static void feed_rx(void)
{
    unsigned divisor = 1u + (avr_regbit_get(avr, uart->ubrrl) | avr_regbit_get(avr, uart->ubrrh) << 8);
    /* simavr counts 11 bits */
    uart->cycles_per_byte = 10 * divisor * (avr_regbit_get(avr, uart->u2x) ? 8 : 16);
    if (bench->rx_length && avr->cycle >= rx_cycle) {
        avr_raise_irq(uart->io.irq + UART_IRQ_INPUT, bench->rx[0]);
        memmove(bench->rx, bench->rx + 1, --bench->rx_length);
        rx_cycle = avr->cycle + uart->cycles_per_byte;
    }
}

static unsigned stack_pointer(void)
{
    return (unsigned)(avr->data[R_SPL] | avr->data[R_SPH] << 8);
}

/* One instruction. The model's step is counted from its first through its return, without interrupts. */
static void run_counted(void)
{
    static unsigned entry_sp, cycles;
    static bool sp_is_torn;
    bool counts = avr->interrupts.running_ptr == 0;
    if (counts && !entry_sp && avr->pc == bench->step_address) {
        entry_sp = stack_pointer();
        cycles = 0;
    }
    avr_cycle_count_t before = avr->cycle;
    unsigned opcode = (unsigned)(avr->flash[avr->pc] | avr->flash[avr->pc + 1] << 8), sp = stack_pointer();
    avr->run(avr);
    if (!entry_sp || !counts)
        return;
    cycles += (unsigned)(avr->cycle - before);
    if (!sp_is_torn && entry_sp - sp + avr->address_size > bench->step_stack_bytes)
        bench->step_stack_bytes = entry_sp - sp + avr->address_size;
    if ((opcode & 0xFE0F) == 0xBE0E || (opcode & 0xFE0F) == 0xBE0D) /* out SPH, and then out SPL */
        sp_is_torn = (opcode & 0xF) == 0xE;
    if (opcode == 0x9508 && sp == entry_sp) { /* ret */
        bench->step_cycles = cycles > bench->step_cycles ? cycles : bench->step_cycles;
        entry_sp = 0;
    }
}

static void run_stalled(void)
{
    bool in_main_loop = avr->interrupts.running_ptr == 0 && avr->sreg[S_I];
    if (in_main_loop && avr->interrupt_state) { /* or one instruction would run after each interrupt */
        avr->cycle++;
        avr_service_interrupts(avr);
        return;
    }
    avr->state = in_main_loop ? cpu_Sleeping : cpu_Running;
    avr->run(avr);
    if (avr->state == cpu_Sleeping)
        avr->state = cpu_Running;
}

static bool is_alive(void)
{
    return avr->state == cpu_Running || avr->state == cpu_Sleeping;
}

static void run_until(avr_cycle_count_t cycle)
{
    if (cycle > avr->cycle)
        avr_cycle_timer_register(avr, cycle - avr->cycle, wake, NULL);
    avr->run_cycle_count = 1;
    avr->run_cycle_limit = bench->step_address || bench->stalled ? 1 : BATCH_CYCLES;
    while (avr->cycle < cycle && is_alive() && !(bench->until_frame && frame_sent)) {
        if (bench->step_address)
            run_counted();
        else if (bench->stalled)
            run_stalled();
        else
            avr->run(avr);
    }
}

/* The firmware touches a probe with interrupts off, so the bench waits until they are on. */
static void leave_critical_section(void)
{
    for (unsigned i = 0; i < 500 && probe_address && !avr->sreg[S_I] && is_alive(); i++)
        run_until(avr->cycle + 1);
}

static void reset(void)
{
    avr_cycle_count_t cycle = avr->cycle;
    bool power_on = bench->reset_cause == REASON_POWER_ON;
    avr->reset_pc = bench->boot_address;
    avr_reset(avr);
    avr->cycle = cycle;
    if (power_on)
        memset(avr->data + avr->ioend + 1, UNUSED_RAM, (size_t)(avr->ramend - avr->ioend));
    avr->data[MCUSR] = power_on ? PORF : bench->reset_cause == REASON_BROWN_OUT ? BORF : EXTRF;
    bench->reset_cause = bench->crashed = 0;
}

/* The bootloader may have put another image in flash, and while it runs the RAM is its own. */
static void find_variables(void)
{
    static bool are_known;
    if (bench->boot_address && avr->pc >= bench->boot_address) {
        run_address = probe_address = 0;
        are_known = false;
    } else if (!are_known) {
        const uint8_t *post = memmem(avr->flash, avr->flashend - 8, SIGNPOST, 4);
        run_address = post ? (unsigned)(post[4] | post[5] << 8) : 0;
        probe_address = post ? (unsigned)(post[6] | post[7] << 8) : 0;
        are_known = true;
    }
}

static void measure_stack(void)
{
    unsigned address = bench->heap_address;
    while (address <= avr->ramend && avr->data[address] == UNUSED_RAM)
        address++;
    bench->stack_bytes = avr->ramend + 1u - address;
}

static avr_cycle_count_t earlier(avr_cycle_count_t a, avr_cycle_count_t b)
{
    return a < b ? a : b;
}

static void step(void)
{
    static avr_cycle_count_t start;
    avr_cycle_count_t length = (avr_cycle_count_t)bench->step_us * CYCLES_PER_US, end = start + length;
    avr_cycle_count_t sample = start + length / (2 * SAMPLES_PER_STEP);
    frame_sent = false;
    restore_levels();
    bench_begin_step(true);
    while (is_alive() && !(bench->until_frame && frame_sent)) {
        double share = bench_next_edge();
        avr_cycle_count_t edge = share > 1 ? end + 1 : start + (avr_cycle_count_t)(share * (double)length);
        run_until(earlier(earlier(edge, sample), bench->rx_length ? earlier(rx_cycle, end) : end));
        feed_rx();
        if (avr->cycle >= edge && share <= 1) {
            bench_make_edge();
        } else if (avr->cycle >= end) {
            break;
        } else if (avr->cycle >= sample) {
            correct_timer_periods();
            leave_critical_section();
            bench_sample();
            sample += length / SAMPLES_PER_STEP;
        }
    }
    leave_critical_section();
    bench_end_step();
    if (bench->until_frame)
        end = avr->cycle;
    bench->elapsed_us = (uint32_t)((end - start) / CYCLES_PER_US);
    start = is_alive() ? end : avr->cycle;
}

int main(int count, char **arguments)
{
    signal(SIGINT, SIG_IGN); /* Ctrl-C is the host's to handle, and it still needs its board to stop */
    int answers = dup(STDOUT_FILENO);
    dup2(open("/dev/null", O_WRONLY), STDOUT_FILENO); /* simavr prints there */
    avr_global_logger_set(ignore_log);
    if (count != 3 || !(avr = avr_make_mcu_by_name(arguments[1])) || avr_init(avr))
        return 1;
    size_t size = sizeof *bench + avr->flashend + 1;
    bench = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, atoi(arguments[2]), 0);
    if (bench == MAP_FAILED)
        return 1;
    memcpy(avr->flash, bench + 1, avr->flashend + 1);
    avr->codeend = avr->flashend;
    avr->frequency = 1000000 * CYCLES_PER_US;
    avr->vcc = avr->avcc = avr->aref = 5000;
    avr->sleep = skip_sleep;
    while ((uart = find_module("uart", uart))->name != '0') {
    }
    uart->flags = 0;
    avr_irq_register_notify(uart->io.irq + UART_IRQ_OUTPUT, on_tx, NULL);
    connect_peripherals();

    for (char request; read(STDIN_FILENO, &request, 1) == 1;) {
        if (bench->reset_cause)
            reset();
        if (bench->new_clock_us) { /* Arduino counts overflows of 1024 us */
            uint32_t overflows = bench->new_clock_us / 1024;
            memcpy(avr->data + bench->clock_address, &overflows, sizeof overflows);
            bench->new_clock_us = 0;
        }
        find_variables();
        step();
        measure_stack();
        bench->state = run_address ? avr->data[run_address] : 0;
        bench->crashed = !is_alive();
        if (write(answers, &request, 1) != 1)
            break;
    }
    return 0;
}
