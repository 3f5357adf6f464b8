/* The log of an untethered trial. It is checked, and outlasts the reset that opening the port causes. */
#ifndef RL_TRIAL_H
#define RL_TRIAL_H

#include "messages.h"

/* After a reset: keeps the log if it is whole. A trial that the reset cut short gets this reason. */
void rl_trial_recover(uint8_t reset_cause);

void rl_trial_open(uint8_t every);
void rl_trial_add(uint32_t tick);
void rl_trial_close(uint8_t reason, uint8_t channel);

void rl_trial_describe(rl_status_message *status);
uint8_t rl_trial_read(const rl_read_message *read, rl_view *data);

/* Where the log lies, and its size. */
void *rl_trial_memory(uint32_t *size);

#endif
