/* The HX711: DOUT falls when a conversion is ready, and 24 bits of two's complement follow. */
#ifndef RL_HX711_H
#define RL_HX711_H

#include "shift.h"

typedef struct {
    rl_line data, clock;
} rl_hx711;

static inline void rl_hx711_start(rl_hx711 *chip, uint8_t data, uint8_t clock)
{
    rl_pin_input(data);
    rl_pin_output(clock, false);
    chip->data = rl_line_of(data);
    chip->clock = rl_line_of(clock);
}

/* A load beyond its range, or a broken bridge, reads as an end of the range. That is no reading. */
static inline bool rl_hx711_poll(const rl_hx711 *chip, int32_t *counts)
{
    uint32_t bits = 0;
    if (rl_line_read(chip->data))
        return false;
    for (uint8_t i = 0; i < 24; i++)
        bits = bits << 1 | rl_shift_in(chip->clock, chip->data);
    /* The 25th pulse chooses channel A at a gain of 128, and sets DOUT high unless that is stuck. */
    if (!rl_shift_in(chip->clock, chip->data) || bits == 0x7FFFFF || bits == 0x800000)
        return false;
    *counts = (int32_t)(bits ^ 0x800000) - 0x800000;
    return true;
}

#endif
