#include "arming.h"

#include "run.h"

#define BOUNCE_TICKS (50000 / RL_PERIOD_US + 1)

static float low[RL_AT_LEAST_ONE(RL_RESTS)], high[RL_AT_LEAST_ONE(RL_RESTS)];
static uint32_t still_ticks;
static uint16_t settled_ticks; /* for which the switch has been down while arming, or up in the run */
static bool ready;

static bool uses_switch(void)
{
    return RL_RELEASE_CHANNEL >= 0 && !rl_run.plan.zero_only;
}

static bool is_pressed(void)
{
    return rl_values[RL_RELEASE_CHANNEL < 0 ? 0 : RL_RELEASE_CHANNEL] != 0;
}

void rl_arming_start(void)
{
    ready = false;
    settled_ticks = 0;
    rl_arming_disturb();
}

void rl_arming_disturb(void)
{
    still_ticks = 0;
    if (!ready)
        rl_restart_averages();
}

bool rl_arming_is_ready(void)
{
    return ready;
}

static bool is_at_rest(void)
{
    for (uint8_t i = 0; i != RL_RESTS; i++) {
        float value = rl_values[rl_rests[i].channel];
        if (still_ticks == 0 || value < low[i])
            low[i] = value;
        if (still_ticks == 0 || value > high[i])
            high[i] = value;
        if (!(high[i] - low[i] <= rl_rests[i].band)) {
            rl_run.channel = rl_rests[i].channel;
            rl_arming_disturb();
            return false;
        }
    }
    return ++still_ticks > RL_REST_TICKS;
}

static void take_zero(void)
{
    /* The middle of what is left of a swing is where the rig would come to rest. */
    for (uint8_t i = 0; i != RL_RESTS; i++)
        low[i] = 0.5f * (low[i] + high[i]);
    rl_take_zero(low, !rl_run.zeroed);
    rl_run.zeroed = ready = true;
}

bool rl_arming_step(void)
{
    if (uses_switch() && is_pressed() && settled_ticks < BOUNCE_TICKS)
        settled_ticks++;
    if (uses_switch() && !is_pressed() && !(ready && settled_ticks == BOUNCE_TICKS))
        rl_arming_start(); /* not pressed yet, or let go too soon */
    else if (!ready && is_at_rest() && rl_parts_are_ready())
        take_zero();
    return ready && !(uses_switch() && is_pressed());
}

bool rl_arming_wants_stop(void)
{
    if (rl_run.tick == 0)
        settled_ticks = 0;
    if (settled_ticks < BOUNCE_TICKS) {
        settled_ticks++;
        return false;
    }
    return uses_switch() && is_pressed();
}
