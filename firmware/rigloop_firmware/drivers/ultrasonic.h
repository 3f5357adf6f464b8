/* The HC-SR04: a pulse of 10 us sends a ping, and the echo pin is high for its time of flight. */
#ifndef RL_ULTRASONIC_H
#define RL_ULTRASONIC_H

#include "pins.h"

#define RL_ULTRASONIC_LONGEST_US 25000 /* 4.3 m; a longer pulse says that no echo came */

typedef struct {
    rl_line echo;
    uint8_t trigger;
    bool level;
    uint32_t rose_us, pulse_us, wait_ticks;
} rl_ultrasonic;

RL_INLINE void rl_ultrasonic_on_edge(rl_ultrasonic *sensor)
{
    bool level = rl_line_read(sensor->echo);
    if (level && !sensor->level)
        sensor->rose_us = rl_micros();
    if (!level && sensor->level && sensor->rose_us)
        sensor->pulse_us = rl_micros() - sensor->rose_us;
    sensor->level = level;
}

static inline void rl_ultrasonic_start(rl_ultrasonic *sensor, uint8_t echo, uint8_t trigger, void (*on_edge)(void))
{
    rl_pin_input(echo);
    rl_pin_output(trigger, false);
    sensor->echo = rl_line_of(echo);
    sensor->trigger = trigger;
    sensor->level = rl_line_read(sensor->echo);
    rl_pin_attach(echo, on_edge);
}

static inline bool rl_ultrasonic_poll(rl_ultrasonic *sensor, uint32_t ping_ticks, int32_t *echo_us)
{
    rl_lock();
    uint32_t pulse_us = sensor->pulse_us;
    sensor->pulse_us = 0;
    rl_unlock();
    if (sensor->wait_ticks == 0) {
        sensor->wait_ticks = ping_ticks;
        rl_pin_write(sensor->trigger, true);
        rl_delay_us(12);
        rl_pin_write(sensor->trigger, false);
    }
    sensor->wait_ticks--;
    if (pulse_us == 0 || pulse_us > RL_ULTRASONIC_LONGEST_US)
        return false;
    *echo_us = (int32_t)pulse_us;
    return true;
}

#endif
