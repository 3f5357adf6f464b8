/* A speed controller on servo pulses. It arms once it has seen the pulse for off for a while. */
#ifndef RL_ESC_H
#define RL_ESC_H

#include "servo.h"

typedef struct {
    rl_servo signal;
    float off_us;
    uint32_t arming_ticks; /* that are still to pass */
} rl_esc;

static inline void rl_esc_start(rl_esc *esc, uint8_t pin, float off_us, uint32_t arming_ticks)
{
    rl_servo_start(&esc->signal, pin);
    esc->off_us = off_us;
    esc->arming_ticks = arming_ticks;
}

/* The pulses go on: without them, many keep their last throttle until a time-out of their own. */
static inline void rl_esc_off(const rl_esc *esc)
{
    rl_servo_write(&esc->signal, esc->off_us, esc->off_us, esc->off_us);
}

static inline void rl_esc_write(const rl_esc *esc, float pulse_us, float full_us)
{
    rl_servo_write(&esc->signal, pulse_us, esc->off_us, full_us);
}

static inline void rl_esc_tick(rl_esc *esc)
{
    if (esc->arming_ticks)
        esc->arming_ticks--;
}

static inline bool rl_esc_is_armed(const rl_esc *esc)
{
    return esc->arming_ticks == 0;
}

#endif
