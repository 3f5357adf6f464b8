/* What the generated wiring.c gives the core: this rig's drivers, models and limits. */
#ifndef RL_WIRING_H
#define RL_WIRING_H

#include "port.h"

#define RL_LOGGED (RL_SENSORS + RL_ACTUATORS)
#define RL_AT_LEAST_ONE(count) ((count) ? (count) : 1)

#ifdef __cplusplus
extern "C" {
#endif

/* The reading that is expected soon is value + gain * (value - lagged), and lagged follows by `pace`. */
typedef struct {
    uint8_t channel;
    float low, high, pace, gain;
} rl_limit;

typedef struct {
    uint8_t channel;
    float band;
} rl_rest;

typedef struct {
    float low, high;
} rl_range;

/* The sensors, the actuators as applied, and readings that are not logged. */
extern float rl_values[RL_VALUES];

extern const rl_limit rl_limits[RL_AT_LEAST_ONE(RL_LIMITS)];
extern const rl_rest rl_rests[RL_AT_LEAST_ONE(RL_RESTS)];
extern const rl_range rl_ranges[RL_AT_LEAST_ONE(RL_ACTUATORS)];
extern float *const rl_tunables;

void rl_start_parts(void);

/* Calls loop_hooks, whose weak default Windows' linkers find only within its own file. */
void rl_between_ticks(void);

/* With `moving`, an IMU follows its gyro. Without, it averages its bias and its attitude. */
void rl_read_sensors(bool moving);
void rl_restart_averages(void);

/* Zeroes the incremental sensors, whose readings at rest were these, in the order of rl_rests. */
void rl_take_zero(const float *at_rest, bool first);

/* Whether each ESC has armed, and each sensor that a switch zeroes has met it and is back within its limits. */
bool rl_parts_are_ready(void);
void rl_forget_homes(void);

void rl_restart_models(void);
void rl_estimate_before_control(void);
void rl_control(float *commands);
void rl_estimate_after_control(void);

void rl_write_actuators(void);

/* Ends the run if the sensors do not answer the drive as the controller's model says they must. */
void rl_guard(void);

/* May be called from an interrupt. */
void rl_make_safe(void);

/* One beat of the step clock, which is an interrupt. */
void rl_beat(void);

#ifdef __cplusplus
}
#endif

#endif
