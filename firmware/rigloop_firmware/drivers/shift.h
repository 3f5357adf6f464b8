/* A bit from a part that shifts it out on the rising edge of a clock. */
#ifndef RL_SHIFT_H
#define RL_SHIFT_H

#include "pins.h"

/* No interrupt may stretch the pulse: 60 us would put an HX711 to sleep. */
static inline bool rl_shift_in(rl_line clock, rl_line data)
{
    rl_lock();
    rl_line_write(clock, true);
    rl_delay_us(1);
    bool level = rl_line_read(data);
    rl_line_write(clock, false);
    rl_unlock();
    rl_delay_us(1);
    return level;
}

#endif
