/* A position in whole counts, and its last change. The change, and so the speed, is exact however far it goes. */
#ifndef RL_COUNTER_H
#define RL_COUNTER_H

#include "pins.h"

#define RL_COUNTER_LAP INT32_C(0x20000000)

typedef struct {
    int32_t position; /* within half a lap either way, so that near 0 there are no laps */
    int32_t laps;
    uint16_t raw;
    int16_t change;
} rl_counter;

static inline void rl_counter_add(rl_counter *counter, int32_t counts)
{
    counter->position += counts;
    if (counter->position > RL_COUNTER_LAP / 2) {
        counter->position -= RL_COUNTER_LAP;
        counter->laps++;
    } else if (counter->position < -RL_COUNTER_LAP / 2) {
        counter->position += RL_COUNTER_LAP;
        counter->laps--;
    }
}

/* Takes a reading of a counter that is `bits` wide, and has moved less than half way round. */
RL_INLINE void rl_counter_follow(rl_counter *counter, uint16_t raw, uint8_t bits)
{
    counter->change = (int16_t)((int16_t)(uint16_t)((raw - counter->raw) << (16 - bits)) >> (16 - bits));
    counter->raw = raw;
    rl_counter_add(counter, counter->change);
}

static inline float rl_counter_position(const rl_counter *counter)
{
    float position = (float)counter->position;
    return counter->laps ? position + (float)counter->laps * (float)RL_COUNTER_LAP : position;
}

static inline void rl_counter_shift(rl_counter *counter, float counts)
{
    if (!(counts > -1e18f && counts < 1e18f))
        return;
    int32_t laps = (int32_t)(counts * (1.0f / (float)RL_COUNTER_LAP));
    counts -= (float)laps * (float)RL_COUNTER_LAP;
    counter->laps += laps;
    rl_counter_add(counter, (int32_t)(counts + (counts < 0 ? -0.5f : 0.5f)));
}

#endif
