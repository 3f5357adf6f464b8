#include "trial.h"

#include "frame.h"
#include "link.h"
#include "wiring.h"

#if RL_TRIAL_ROWS

#define SEED ((uint16_t)(RL_RIG_HASH & 0xFFFF))

typedef struct {
    uint32_t tick;
    float values[RL_LOGGED];
} row;

typedef struct {
    uint16_t rows, crc;
} extent;

static struct {
    row rows[RL_TRIAL_ROWS];
    volatile extent extents[2]; /* written in turn, so that a reset in mid-write leaves the one before */
    uint8_t every, reason, channel;
} trial RL_KEPT;

void *rl_trial_memory(uint32_t *size)
{
    *size = sizeof trial;
    return &trial;
}

static extent filled;

static bool is_whole(extent found)
{
    uint16_t crc = SEED;
    for (uint16_t i = 0; i < found.rows && i < RL_TRIAL_ROWS; i++)
        crc = rl_crc16(crc, (const uint8_t *)&trial.rows[i], sizeof(row));
    return found.rows <= RL_TRIAL_ROWS && crc == found.crc;
}

void rl_trial_recover(uint8_t reset_cause)
{
    for (uint8_t i = 0; i < 2; i++)
        if (trial.extents[i].rows > filled.rows && is_whole(trial.extents[i]))
            filled = trial.extents[i];
    if (trial.reason == RL_REASON_NONE)
        rl_trial_close(reset_cause, 0);
}

void rl_trial_open(uint8_t every)
{
    trial.extents[0].rows = trial.extents[1].rows = filled.rows = 0;
    filled.crc = SEED;
    trial.every = every;
    rl_trial_close(RL_REASON_NONE, 0);
}

void rl_trial_add(uint32_t tick)
{
    if (filled.rows == RL_TRIAL_ROWS)
        return;
    row *next = &trial.rows[filled.rows++];
    next->tick = tick;
    memcpy(next->values, rl_values, sizeof next->values);
    filled.crc = rl_crc16(filled.crc, (const uint8_t *)next, sizeof *next);
    trial.extents[filled.rows % 2] = filled;
}

void rl_trial_close(uint8_t reason, uint8_t channel)
{
    trial.reason = reason;
    trial.channel = channel;
}

void rl_trial_describe(rl_status_message *status)
{
    if (filled.rows) {
        status->trial_rows = filled.rows;
        status->trial_every = trial.every;
        status->trial_reason = trial.reason;
        status->trial_channel = trial.channel;
    }
}

uint8_t rl_trial_read(const rl_read_message *read, rl_view *data)
{
    return rl_link_read(read, trial.rows, (uint32_t)filled.rows * sizeof(row), data);
}

#else

void *rl_trial_memory(uint32_t *size)
{
    *size = 0;
    return rl_values;
}

void rl_trial_recover(uint8_t reset_cause) {}
void rl_trial_open(uint8_t every) {}
void rl_trial_add(uint32_t tick) {}
void rl_trial_close(uint8_t reason, uint8_t channel) {}
void rl_trial_describe(rl_status_message *status) {}

uint8_t rl_trial_read(const rl_read_message *read, rl_view *data)
{
    return RL_RESULT_UNSUPPORTED;
}

#endif
