/* An NTC thermistor as the lower half of a divider, on a converter of `full` counts. */
#ifndef RL_THERMISTOR_H
#define RL_THERMISTOR_H

#include <math.h>

#include "pins.h"

/* A short reads next to 0, and a broken wire next to `full`: as cold, which would heat without end. */
static inline bool rl_thermistor_is_connected(uint16_t counts, uint16_t full)
{
    uint16_t margin = full / 256;
    return counts >= margin && counts < full - margin;
}

/* 1 / T = 1 / 298.15 K + ln(R / nominal) / beta, with R = series counts / (full - counts). */
static inline float rl_thermistor_celsius(uint16_t counts, uint16_t full, float series_over_nominal, float per_beta)
{
    float middle = (float)counts + 0.5f;
    float ratio = series_over_nominal * middle / ((float)full - middle);
    return 1.0f / (1.0f / 298.15f + per_beta * logf(ratio)) - 273.15f;
}

#endif
