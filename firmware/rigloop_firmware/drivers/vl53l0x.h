/* The VL53L0X with its settings from power-up, one measurement at a time. */
#ifndef RL_VL53L0X_H
#define RL_VL53L0X_H

#include "pins.h"

#define RL_VL53L0X_RETRY_TICKS (100000 / RL_PERIOD_US + 1)

enum {
    RL_VL53L0X_ADDRESS = 0x29,
    RL_VL53L0X_SYSRANGE_START = 0x00,
    RL_VL53L0X_RANGE_STATUS = 0x14, /* bit 0 says complete, and the millimetres are 10 bytes on */
    RL_VL53L0X_NO_TARGET_MM = 8000  /* it gives 8190 or 8191 */
};

typedef struct {
    uint16_t wait_ticks; /* for the measurement that was started */
} rl_vl53l0x;

static inline bool rl_vl53l0x_poll(rl_vl53l0x *chip, int32_t *millimetres)
{
    uint8_t result[12] = {0};
    bool is_complete = chip->wait_ticks &&
                       rl_i2c_read(RL_VL53L0X_ADDRESS, RL_VL53L0X_RANGE_STATUS, result, sizeof result) &&
                       result[0] & 1;
    if (is_complete || chip->wait_ticks <= 1)
        chip->wait_ticks = rl_i2c_write(RL_VL53L0X_ADDRESS, RL_VL53L0X_SYSRANGE_START, 1) * RL_VL53L0X_RETRY_TICKS;
    else
        chip->wait_ticks--;
    uint16_t range = (uint16_t)((uint16_t)result[10] << 8 | result[11]);
    if (!is_complete || range >= RL_VL53L0X_NO_TARGET_MM)
        return false;
    *millimetres = range;
    return true;
}

#endif
