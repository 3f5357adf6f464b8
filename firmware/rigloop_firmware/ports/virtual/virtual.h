/* The port of the boards that exist only on a bench: the host's own CPU, and a bare Cortex-M.
 *
 * Their peripherals are the bench's memory, and their code takes no time on the bench's clock.
 */
#ifndef RL_VIRTUAL_H
#define RL_VIRTUAL_H

#include "bench.h"
#include "port.h"

#ifdef _WIN32
#define RL_EXPORT __declspec(dllexport)
#else
#define RL_EXPORT
#endif

extern uint32_t rl_clock_us;

/* Runs what is due now. With a step_us of 0 that is only the link. */
RL_EXPORT void rl_virtual_step(bench_memory *memory);

/* The memory that outlasts a reset, for a host that resets by loading the library anew. */
RL_EXPORT void *rl_virtual_kept(uint32_t *size);

/* Around the firmware's work: the edges of the step before, and the outputs of the step to come. */
void rl_virtual_sense(uint32_t elapsed_us);
void rl_virtual_actuate(uint32_t step_us);

#endif
