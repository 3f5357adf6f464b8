#include "run.h"

#include "arming.h"
#include "trial.h"

#define DRIVE_VALUES 10

rl_run_record rl_run;

static float lagged[RL_AT_LEAST_ONE(RL_LIMITS)];
static struct {
    float values[DRIVE_VALUES];
    uint32_t first_tick, until_tick;
    uint16_t row_ticks;
    uint8_t rows;
} queue;

bool rl_is_active(void)
{
    return rl_run.state != RL_STATE_IDLE && rl_run.state != RL_STATE_FAULT;
}

void rl_end(uint8_t reason, uint8_t channel)
{
    if (!rl_is_active())
        return;
    rl_make_safe();
    memset(rl_values + RL_SENSORS, 0, RL_ACTUATORS * sizeof(float));
    rl_run.state = reason >= RL_REASON_LIMIT ? RL_STATE_FAULT : RL_STATE_IDLE;
    rl_run.reason = reason;
    rl_run.channel = channel;
    if (rl_run.plan.untethered)
        rl_trial_close(reason, channel);
}

uint8_t rl_start(const rl_start_message *plan)
{
    if (rl_run.state != RL_STATE_IDLE)
        return RL_RESULT_WRONG_STATE;
    if ((plan->controller && !RL_HAS_CONTROLLER) || (plan->untethered && plan->driven))
        return RL_RESULT_UNSUPPORTED;
    if (plan->every == 0 || plan->every > UINT8_MAX)
        return RL_RESULT_OUT_OF_RANGE;
    /* Only a controller that was built to stand alone may run on with no host and no end. */
    if (plan->untethered &&
        (plan->ticks ? (plan->ticks - 1) / plan->every + 1 > RL_TRIAL_ROWS : !RL_STANDALONE))
        return RL_RESULT_OUT_OF_RANGE;
    rl_run.plan = *plan;
    rl_run.state = RL_STATE_ARMING;
    rl_run.reason = RL_REASON_NONE;
    rl_run.tick = rl_run.worst_tick_us = 0;
    rl_run.missed_ticks = rl_run.channel = queue.rows = 0;
    rl_run.heard_us = rl_micros();
    if (plan->zero_only) {
        rl_run.zeroed = false;
        rl_forget_homes();
    }
    rl_arming_start();
    if (plan->untethered)
        rl_trial_open((uint8_t)plan->every);
    return RL_RESULT_OK;
}

uint8_t rl_drive(const rl_drive_message *drive)
{
    const uint8_t row_bytes = RL_AT_LEAST_ONE(RL_ACTUATORS) * sizeof(float), length = drive->values.length;
    if (!rl_is_active() || !rl_run.plan.driven)
        return RL_RESULT_WRONG_STATE;
    if (!length || length % row_bytes || length > sizeof queue.values || drive->row_ticks - 1 >= UINT16_MAX)
        return RL_RESULT_OUT_OF_RANGE;
    memcpy(queue.values, drive->values.data, length);
    queue.rows = length / row_bytes;
    queue.row_ticks = (uint16_t)drive->row_ticks;
    queue.first_tick = drive->first_tick;
    queue.until_tick = drive->until_tick;
    return RL_RESULT_OK;
}

/* By the exponent's bits: quick on an 8-bit chip, and proof against fast-maths options. */
static bool is_finite(const float *value)
{
    uint16_t high;
    memcpy(&high, (const uint8_t *)value + 2, sizeof high);
    return (high & 0x7F80) != 0x7F80;
}

static void check_sensors(void)
{
    for (uint8_t i = 0; i < RL_SENSORS; i++)
        if (!is_finite(&rl_values[i]))
            rl_end(RL_REASON_NOT_FINITE, i);
    for (uint8_t i = 0; i != RL_LIMITS; i++) {
        const rl_limit *limit = &rl_limits[i];
        float value = rl_values[limit->channel];
        if (rl_run.tick == 0)
            lagged[i] = value;
        float change = value - lagged[i], soon = value + limit->gain * change;
        lagged[i] += limit->pace * change;
        if (value < limit->low || value > limit->high || soon < limit->low || soon > limit->high)
            rl_end(RL_REASON_LIMIT, limit->channel);
    }
}

static void add_driven(float *commands)
{
    if ((int32_t)(rl_run.tick - queue.until_tick) >= 0)
        rl_end(RL_REASON_COMMAND_EXPIRED, 0);
    int32_t age = (int32_t)(rl_run.tick - queue.first_tick);
    const float *row = queue.values;
    for (uint8_t left = queue.rows; left > 1 && age >= queue.row_ticks; left--) {
        age -= queue.row_ticks;
        row += RL_ACTUATORS;
    }
    for (uint8_t i = 0; i != RL_ACTUATORS; i++)
        commands[i] += row[i];
}

static void actuate(void)
{
    float commands[RL_AT_LEAST_ONE(RL_ACTUATORS)] = {0};
    if (rl_run.plan.controller)
        rl_control(commands);
    if (rl_run.plan.driven)
        add_driven(commands);
    for (uint8_t i = 0; i != RL_ACTUATORS; i++)
        if (!is_finite(&commands[i]))
            rl_end(RL_REASON_NOT_FINITE, RL_SENSORS + i);
    if (rl_run.state != RL_STATE_RUNNING)
        return;
    for (uint8_t i = 0; i != RL_ACTUATORS; i++) {
        float low = rl_ranges[i].low, high = rl_ranges[i].high, command = commands[i];
        if (rl_run.plan.controller || rl_run.plan.driven) /* otherwise 0 stands, though a range lacks it */
            command = command > high ? high : command < low ? low : command;
        rl_values[RL_SENSORS + i] = command;
    }
    rl_write_actuators();
    if (rl_run.plan.controller)
        rl_guard();
}

static void record(void)
{
    if (rl_run.plan.every == 1 || rl_run.tick % rl_run.plan.every == 0) {
        rl_run.sample_tick = rl_run.tick;
        rl_run.sample_due = !rl_run.plan.untethered;
        if (rl_run.plan.untethered)
            rl_trial_add(rl_run.tick);
    }
    rl_run.tick++;
}

static void try_to_arm(void)
{
    if (!rl_run.plan.watch && !rl_arming_step())
        return;
    if (rl_run.plan.zero_only) {
        rl_end(RL_REASON_FINISHED, 0);
    } else if (queue.rows || !rl_run.plan.driven) {
        rl_restart_models();
        rl_run.state = rl_run.plan.watch ? RL_STATE_WATCHING : RL_STATE_RUNNING;
    }
}

void rl_tick(void)
{
    rl_run.sample_due = false; /* one that is still unsent is lost, and the host sees the gap */
    rl_read_sensors(rl_is_active() && (rl_run.state != RL_STATE_ARMING || rl_arming_is_ready()));
    if (rl_run.state == RL_STATE_ARMING)
        try_to_arm();
    if (rl_run.plan.ticks && rl_run.tick >= rl_run.plan.ticks)
        rl_end(RL_REASON_FINISHED, 0);
    if (rl_run.state != RL_STATE_RUNNING && rl_run.state != RL_STATE_WATCHING)
        return;
    rl_estimate_before_control();
    if (rl_run.state == RL_STATE_RUNNING) {
        if (rl_arming_wants_stop())
            rl_end(RL_REASON_SWITCH, 0);
        check_sensors();
    }
    if (rl_run.state == RL_STATE_RUNNING)
        actuate();
    rl_estimate_after_control();
    record();
}

void rl_miss_ticks(uint32_t count)
{
    if (rl_run.state != RL_STATE_RUNNING && rl_run.state != RL_STATE_WATCHING)
        return;
    rl_run.tick += count;
    count += rl_run.missed_ticks;
    rl_run.missed_ticks = count < UINT16_MAX ? (uint16_t)count : UINT16_MAX;
    if (count > RL_ALLOWED_MISSES)
        rl_end(RL_REASON_OVERRUN, 0);
}
