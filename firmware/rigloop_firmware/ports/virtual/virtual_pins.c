#include "drivers/custom.h"
#include "run.h"
#include "trial.h"
#include "virtual.h"

#define FULL 60000

static struct {
    uint16_t count; /* a level is 0 or FULL; an analog input has its counts */
    uint32_t hz;
    void (*handler)(void);
} pins[RL_PINS + 1];

void board_set_level(uint8_t pin, bool level)
{
    if (rl_pin_read(pin) != level) {
        pins[pin].count = level ? FULL : 0;
        if (pins[pin].handler)
            pins[pin].handler();
    }
}

void board_set_analog(uint8_t input, uint16_t counts)
{
    pins[input].count = counts;
}

double board_duty(bench_wire wire)
{
    return pins[wire.a].count / (double)FULL;
}

double board_period_us(bench_wire wire)
{
    return pins[wire.a].hz ? 1e6 / pins[wire.a].hz : 0;
}

uint8_t *board_probe(uint8_t slot)
{
    return (uint8_t *)&rl_probe[slot];
}

void rl_virtual_sense(uint32_t elapsed_us)
{
    uint32_t start_us = rl_clock_us;
    bench_begin_step(false);
    for (double share; (share = bench_next_edge()) <= 1; bench_make_edge())
        rl_clock_us = start_us + (uint32_t)(share * elapsed_us);
    rl_clock_us = start_us + elapsed_us;
}

void rl_virtual_actuate(uint32_t step_us)
{
#if RL_BEAT_HZ
    static uint32_t owed_us;
    for (owed_us += step_us; owed_us >= 1000000 / RL_BEAT_HZ; owed_us -= 1000000 / RL_BEAT_HZ)
        rl_beat();
#endif
    bench_sample();
    bench_end_step();
    bench->state = rl_run.state;
}

void *rl_virtual_kept(uint32_t *size)
{
    return rl_trial_memory(size);
}

void rl_pin_input(uint8_t pin) {}
void rl_delay_us(uint8_t us) {}
void rl_beat_start(void) {}
void rl_i2c_start(void) {}
void rl_lock(void) {}
void rl_unlock(void) {}

void rl_pin_output(uint8_t pin, bool level)
{
    rl_pin_write(pin, level);
}

void rl_pin_write(uint8_t pin, bool level)
{
    if (level && !rl_pin_read(pin))
        bench_on_rising_edge(pin);
    pins[pin].count = level ? FULL : 0;
}

bool rl_pin_read(uint8_t pin)
{
    return pins[pin].count != 0;
}

void rl_pin_attach(uint8_t pin, void (*handler)(void))
{
    pins[pin].handler = handler;
}

uint16_t rl_analog_read(uint8_t pin, uint8_t bits)
{
    return pins[pin].count;
}

uint16_t rl_pwm_start(uint8_t pin, uint32_t hz)
{
    pins[pin].hz = hz;
    return FULL;
}

void rl_pwm_write(uint8_t pin, uint16_t count, uint16_t full)
{
    pins[pin].count = count;
}

static bool address_register(uint8_t address, uint8_t target)
{
    if (bench_i2c_select(address) != BENCH_PRESENT)
        return false;
    bench_i2c_put(target);
    return true;
}

bool rl_i2c_write(uint8_t address, uint8_t target, uint8_t value)
{
    if (!address_register(address, target))
        return false;
    bench_i2c_put(value);
    return true;
}

bool rl_i2c_read(uint8_t address, uint8_t first, uint8_t *bytes, uint8_t count)
{
    if (!address_register(address, first))
        return false;
    while (count--)
        *bytes++ = bench_i2c_get();
    return true;
}
