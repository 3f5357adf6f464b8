/* The MPU-6050 at 2000 deg/s and 4 g. It gives counts; a graph makes an attitude of them. */
#ifndef RL_IMU_H
#define RL_IMU_H

#include "pins.h"

/* CONFIG's low-pass filter: 98 Hz, or 42 Hz for a slow tick. */
#define RL_IMU_FILTER (RL_PERIOD_US <= 10000 ? 2 : 3)
#define RL_IMU_WAKING_TICKS (100000 / RL_PERIOD_US + 1)

enum {
    RL_MPU_CONFIG = 0x1A,
    RL_MPU_GYRO_CONFIG = 0x1B,
    RL_MPU_ACCEL_CONFIG = 0x1C,
    RL_MPU_ACCEL_XOUT_H = 0x3B,
    RL_MPU_PWR_MGMT_1 = 0x6B
};

enum { RL_MPU_2000_DEG_S = 3 << 3, RL_MPU_4_G = 1 << 3, RL_MPU_RANGE_BITS = 3 << 3 };

typedef enum { RL_IMU_READ, RL_IMU_WAKING, RL_IMU_LOST } rl_imu_result;

typedef struct {
    uint16_t awake_ticks;
} rl_imu;

static inline bool rl_imu_wake(uint8_t address)
{
    return rl_i2c_write(address, RL_MPU_PWR_MGMT_1, 1) && /* out of sleep, on the x gyro's clock */
           rl_i2c_write(address, RL_MPU_CONFIG, RL_IMU_FILTER) &&
           rl_i2c_write(address, RL_MPU_GYRO_CONFIG, RL_MPU_2000_DEG_S) &&
           rl_i2c_write(address, RL_MPU_ACCEL_CONFIG, RL_MPU_4_G);
}

/* After a dip in its supply an MPU-6500 is awake, but with its ranges at 0: the gyro would read 8 times high. */
static inline bool rl_imu_has_its_ranges(uint8_t address)
{
    uint8_t config[2];
    return rl_i2c_read(address, RL_MPU_GYRO_CONFIG, config, 2) &&
           (config[0] & RL_MPU_RANGE_BITS) == RL_MPU_2000_DEG_S && (config[1] & RL_MPU_RANGE_BITS) == RL_MPU_4_G;
}

/* counts: the accelerometer's x, y and z, then the gyro's. */
static inline rl_imu_result rl_imu_read(rl_imu *imu, uint8_t address, float *counts)
{
    uint8_t bytes[14], any = 0; /* the temperature lies between the two */
    if (imu->awake_ticks == 0 && !rl_imu_wake(address))
        return RL_IMU_LOST;
    if (imu->awake_ticks < RL_IMU_WAKING_TICKS) {
        imu->awake_ticks++;
        return RL_IMU_WAKING;
    }
    if (rl_i2c_read(address, RL_MPU_ACCEL_XOUT_H, bytes, sizeof bytes))
        for (uint8_t i = 0; i < sizeof bytes; i++)
            any |= bytes[i];
    if (!any || !rl_imu_has_its_ranges(address)) { /* a chip that is asleep answers with zeros */
        imu->awake_ticks = 0;
        return RL_IMU_LOST;
    }
    for (uint8_t i = 0; i < 6; i++) {
        const uint8_t *word = bytes + 2 * (i < 3 ? i : i + 1);
        counts[i] = (float)(int16_t)((uint16_t)word[0] << 8 | word[1]);
    }
    return RL_IMU_READ;
}

#endif
