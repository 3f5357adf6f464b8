/* A load that a transistor switches from one PWM pin. Low is off. */
#ifndef RL_LOAD_H
#define RL_LOAD_H

#include "pins.h"

typedef struct {
    uint8_t pin;
    uint16_t full;
} rl_load;

static inline void rl_load_start(rl_load *load, uint8_t pin, uint32_t hz)
{
    load->pin = pin;
    load->full = rl_pwm_start(pin, hz);
}

static inline void rl_load_write(const rl_load *load, float duty)
{
    uint16_t count = duty >= 1 ? load->full : duty > 0 ? (uint16_t)(duty * (float)load->full + 0.5f) : 0;
    rl_pwm_write(load->pin, count, load->full);
}

#endif
