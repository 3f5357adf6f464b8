/* Sensors and actuators that the user's hooks.cpp serves.
 *
 * A simulated device wires its plant to them through rl_probe. On a board nothing sets `wired`, so every
 * reading comes from its hook.
 */
#ifndef RL_CUSTOM_H
#define RL_CUSTOM_H

#include "pins.h"

typedef struct {
    float value;
    uint32_t wired;
} rl_probe_slot;

extern volatile rl_probe_slot rl_probe[];

static inline float rl_custom_read(uint8_t slot, float (*hook)(void))
{
    rl_lock();
    float value = rl_probe[slot].value;
    rl_unlock();
    return rl_probe[slot].wired ? value : hook();
}

static inline void rl_custom_write(uint8_t slot, void (*hook)(float), float value, float low, float high)
{
    value = value > high ? high : value < low ? low : value; /* an offset may have been added */
    rl_lock();
    rl_probe[slot].value = value;
    rl_unlock();
    hook(value);
}

static inline void rl_custom_stop(uint8_t slot, void (*hook)(void))
{
    rl_probe[slot].value = 0;
    hook();
}

#endif
