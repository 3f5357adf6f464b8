/* The latest reading of a sensor that measures at a pace of its own. */
#ifndef RL_HELD_H
#define RL_HELD_H

#include "arming.h"

typedef struct {
    int32_t counts;
    uint32_t age_ticks;
    bool is_valid, has_settled;
} rl_held;

/* Once a tick. The first reading after a reset may take `settling_ticks` longer. */
static inline bool rl_held_is_lost(rl_held *held, bool is_new, uint32_t allowed_ticks, uint32_t settling_ticks)
{
    if (is_new) {
        held->age_ticks = 0;
        held->is_valid = held->has_settled = true;
        return false;
    }
    bool is_lost = held->age_ticks >= allowed_ticks + (held->has_settled ? 0 : settling_ticks);
    if (is_lost)
        held->is_valid = false;
    else
        held->age_ticks++;
    if (!held->is_valid)
        rl_arming_disturb();
    return is_lost;
}

#endif
