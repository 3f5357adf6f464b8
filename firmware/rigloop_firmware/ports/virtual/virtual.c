#include "virtual.h"

#include "messages.h"

bench_memory *bench;
uint32_t rl_clock_us;

static uint32_t fed_us, rx_taken;
static uint8_t reset_cause;
static bool watchdog_is_on;

uint32_t rl_micros(void)
{
    return rl_clock_us;
}

int16_t rl_serial_read(void)
{
    return rx_taken < bench->rx_length ? bench->rx[rx_taken++] : -1;
}

uint8_t rl_serial_write(const uint8_t *bytes, uint8_t length)
{
    if (sizeof bench->tx - bench->tx_length < length)
        return 0;
    memcpy(bench->tx + bench->tx_length, bytes, length);
    bench->tx_length += length;
    return length;
}

uint8_t rl_reset_cause(void)
{
    return reset_cause;
}

void rl_watchdog_start(void)
{
    watchdog_is_on = true;
}

void rl_watchdog_feed(void)
{
    fed_us = rl_clock_us;
}

uint16_t rl_eeprom_size(void)
{
    return sizeof bench->eeprom;
}

uint8_t rl_eeprom_read(uint16_t address)
{
    return bench->eeprom[address];
}

void rl_eeprom_write(uint16_t address, uint8_t byte)
{
    bench->eeprom[address] = byte;
}

void rl_eeprom_commit(void) {}

void rl_virtual_step(bench_memory *memory)
{
    static uint32_t last_step_us;
    bench = memory;
    if (bench->new_clock_us) { /* by whole periods, which keeps ticks and steps together */
        rl_clock_us += (bench->new_clock_us - rl_clock_us) / RL_PERIOD_US * RL_PERIOD_US;
        fed_us = rl_clock_us;
        bench->new_clock_us = 0;
    }
    if (bench->step_us || bench->reset_cause)
        rl_virtual_sense(last_step_us);
    if (bench->reset_cause) {
        reset_cause = (uint8_t)bench->reset_cause;
        bench->reset_cause = 0;
        rl_setup();
    }
    while (!bench->stalled && rl_poll() == 0) {
    }
    bench->rx_length -= rx_taken;
    memmove(bench->rx, bench->rx + rx_taken, bench->rx_length);
    rx_taken = 0;
    if (watchdog_is_on && rl_clock_us - fed_us > UINT32_C(1000) * RL_WATCHDOG_MS)
        bench->reset_cause = RL_REASON_WATCHDOG;
    if (bench->step_us)
        rl_virtual_actuate(last_step_us = bench->step_us);
    bench->elapsed_us = bench->step_us;
}

#ifndef RL_PINS /* an application without pins */
void rl_virtual_sense(uint32_t elapsed_us)
{
    rl_clock_us += elapsed_us;
}

void rl_virtual_actuate(uint32_t step_us) {}

void *rl_virtual_kept(uint32_t *size)
{
    *size = 0;
    return &rl_clock_us;
}
#endif
