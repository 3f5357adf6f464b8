/* The application of a rig: the tick's schedule, and the link in the time between ticks. */
#include "link.h"
#include "run.h"
#include "store.h"
#include "trial.h"

#include "hooks.h"

#define DEBUG_TEXT_BYTES 40

static uint32_t tick_us; /* when the last tick was due; the next is a period on, however late that one ran */
static const char *debug_text;
static float debug_value;
static uint8_t announced_state;

void rl_debug(const char *text, float value)
{
    debug_text = text;
    debug_value = value;
}

static __attribute__((noinline)) void send_debug(void)
{
    rl_to_host_message message;
    size_t length = strlen(debug_text);
    message.which_event = RL_EVENT_DEBUG;
    message.event.debug.text.data = (const uint8_t *)debug_text;
    message.event.debug.text.length = length < DEBUG_TEXT_BYTES ? (uint8_t)length : DEBUG_TEXT_BYTES;
    message.event.debug.value = debug_value;
    rl_link_send(&message);
    debug_text = NULL;
}

static __attribute__((noinline)) void send_sample(void)
{
    rl_to_host_message message;
    message.which_event = RL_EVENT_SAMPLE;
    message.event.sample.tick = rl_run.sample_tick;
    message.event.sample.values.data = (const uint8_t *)rl_values;
    message.event.sample.values.length = RL_LOGGED * sizeof(float);
    rl_link_send(&message);
    rl_run.sample_due = false;
}

/* A Reply to no command: the host need not ask to learn that a run has begun or ended. */
static __attribute__((noinline)) void announce_state(void)
{
    rl_to_host_message message;
    memset(&message, 0, sizeof message);
    message.which_event = RL_EVENT_REPLY;
    message.event.reply.state = announced_state = rl_run.state;
    message.event.reply.tick = rl_run.tick;
    rl_link_send(&message);
}

static __attribute__((noinline)) void send_status(void)
{
    rl_to_host_message message;
    rl_status_message *status = &message.event.status;
    memset(&message, 0, sizeof message);
    message.which_event = RL_EVENT_STATUS;
    status->reason = rl_run.reason;
    status->channel = rl_run.channel;
    status->zeroed = rl_run.zeroed;
    status->missed_ticks = rl_run.missed_ticks;
    status->worst_tick_us = rl_run.worst_tick_us;
    status->dropped_frames = rl_link_dropped();
    rl_trial_describe(status);
    rl_link_send(&message);
}

uint8_t rl_obey(const rl_to_device_message *command, rl_view *data)
{
    switch (command->which_command) {
    case RL_COMMAND_READ:
        if (command->command.read.region == RL_REGION_TUNABLES)
            return rl_store_read(&command->command.read, data);
        if (command->command.read.region == RL_REGION_TRIAL)
            return rl_trial_read(&command->command.read, data);
        return RL_RESULT_UNSUPPORTED;
    case RL_COMMAND_WRITE:
        if (command->command.write.region == RL_REGION_TUNABLES)
            return rl_store_write(&command->command.write);
        return RL_RESULT_UNSUPPORTED;
    case RL_COMMAND_COMMIT:
        return rl_store_commit(command->command.commit.checksum);
    case RL_COMMAND_SAVE: /* an EEPROM takes milliseconds a byte */
        return rl_is_active() ? RL_RESULT_WRONG_STATE : rl_store_save();
    case RL_COMMAND_START:
        return rl_start(&command->command.start);
    case RL_COMMAND_DRIVE:
        return rl_drive(&command->command.drive);
    case RL_COMMAND_STOP:
        rl_end(RL_REASON_STOPPED, 0);
        return RL_RESULT_OK;
    case RL_COMMAND_CLEAR:
        if (rl_run.state == RL_STATE_FAULT)
            rl_run.state = RL_STATE_IDLE;
        return RL_RESULT_OK;
    case RL_COMMAND_QUERY:
        send_status();
        return RL_RESULT_OK;
    default:
        return RL_RESULT_UNSUPPORTED;
    }
}

void rl_complete_reply(rl_reply_message *reply)
{
    rl_run.heard_us = rl_micros();
    reply->state = announced_state = rl_run.state;
    reply->tick = rl_run.tick;
}

void rl_setup(void)
{
    rl_start_parts();
    rl_store_load();
    rl_run.reason = rl_reset_cause();
    rl_run.state = rl_run.reason >= RL_REASON_LIMIT ? RL_STATE_FAULT : RL_STATE_IDLE;
    rl_trial_recover(rl_run.reason);
    if (RL_STANDALONE && rl_run.reason == RL_REASON_POWER_ON) {
        const rl_start_message alone = {.every = 1, .controller = true, .untethered = true};
        rl_start(&alone);
    }
    rl_watchdog_start();
    tick_us = rl_micros();
}

static void run_tick(uint32_t now_us)
{
    tick_us += RL_PERIOD_US;
    if (now_us - tick_us >= RL_PERIOD_US) {
        uint32_t missed = (now_us - tick_us) / RL_PERIOD_US;
        tick_us += missed * RL_PERIOD_US;
        rl_miss_ticks(missed);
    }
    rl_tick();
    uint32_t spent_us = rl_micros() - now_us;
    if (rl_run.state == RL_STATE_RUNNING && spent_us > rl_run.worst_tick_us)
        rl_run.worst_tick_us = spent_us;
}

/* True if it did something. A sample goes first, so a host that hears that a run is over has all of it. */
static bool use_link(void)
{
    if (!rl_link_flush())
        return false;
    if (rl_run.sample_due)
        send_sample();
    else if (rl_link_serve())
        return true;
    else if (announced_state != rl_run.state)
        announce_state();
    else if (debug_text)
        send_debug();
    else
        return false;
    return true;
}

uint32_t rl_poll(void)
{
    uint32_t now_us = rl_micros(), since_us = now_us - tick_us;
    rl_watchdog_feed();
    if (!rl_run.plan.untethered && now_us - rl_run.heard_us > RL_HOST_TIMEOUT_US)
        rl_end(RL_REASON_HOST_SILENT, 0);
    if (since_us >= RL_PERIOD_US)
        run_tick(now_us);
    else
        rl_between_ticks();
    return use_link() || since_us >= RL_PERIOD_US ? 0 : RL_PERIOD_US - since_us;
}
