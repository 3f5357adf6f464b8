/* The emulator of AVR boards: a program around libsimavr. Pins are numbered 8 * port + bit, from port A. */
#ifndef RL_EMULATOR_AVR_H
#define RL_EMULATOR_AVR_H

#include <simavr/sim_avr.h>

#include "bench.h"

extern avr_t *avr;
extern unsigned probe_address; /* of rl_probe, or 0 */

/* simavr's module of this kind that comes after `previous`, or its first. */
void *find_module(const char *kind, void *previous);

void connect_peripherals(void);

/* A reset clears the input registers, though the wires keep their levels. */
void restore_levels(void);

/* simavr has no phase-correct modes, and would overflow such a timer at every count. */
void correct_timer_periods(void);

#endif
