/* The test bench around an emulated board. The host shares this memory: see rigloop/sim/bench.py. */
#ifndef RL_BENCH_H
#define RL_BENCH_H

#include <stdbool.h>
#include <stdint.h>

#define BENCH_WIRES 96

/* What a wire carries, and what its a, b and c are. */
enum {
    /* To the board. */
    WIRE_QUADRATURE, /* a position in counts; the pins A and B, of which B may be BENCH_NO_PIN */
    WIRE_LEVEL,      /* pin */
    WIRE_ANALOG,     /* counts; ADC input */
    WIRE_I2C_WORD,   /* address, register */
    WIRE_I2C_HEALTH, /* a bench_health; address */
    WIRE_TO_PROBE,   /* slot */
    /* From the board. */
    WIRE_DUTY,       /* pin, and on an AVR its timer and channel */
    WIRE_PULSE_US,   /* as WIRE_DUTY */
    WIRE_STEPS,      /* signed steps in this step; the step and direction pins */
    WIRE_I2C_BYTE,   /* address, register, value at power-up */
    WIRE_FROM_PROBE, /* slot */
    /* To the board, in answer to the rising edges of its pin b. */
    WIRE_SHIFT, /* a word of c bits, highest first, below a bit for the level between words; pin */
    WIRE_ECHO   /* the microseconds of a pulse, or 0 for none; pin */
};

#define BENCH_NO_PIN 255

typedef enum { BENCH_ABSENT, BENCH_PRESENT, BENCH_HUNG } bench_health;

typedef struct {
    uint8_t kind, a, b, c;
} bench_wire;

typedef struct {
    double inputs[BENCH_WIRES], outputs[BENCH_WIRES];
    double max_counts; /* that an encoder moves in one step */
    bench_wire input_wires[BENCH_WIRES], output_wires[BENCH_WIRES];
    uint32_t input_count, output_count;

    /* Set by the host. Addresses are those of the firmware's symbols, or 0. */
    uint32_t step_us, until_frame; /* with until_frame, a step ends as soon as the board has sent one */
    uint32_t reset_cause;          /* a Reason, which the board takes and clears */
    uint32_t snap;                 /* the encoders jump to the plant, with no edges between */
    uint32_t stalled;              /* interrupts run, and the main loop does not */
    uint32_t new_clock_us;         /* if not 0, the board's clock jumps there */
    uint32_t clock_address, step_address, heap_address, boot_address;

    /* Set by the board. */
    uint32_t elapsed_us, state, crashed;
    uint32_t outrun; /* 1 + the wire of an encoder that moved more than max_counts */
    uint32_t stack_bytes, step_cycles, step_stack_bytes; /* the most so far */

    uint32_t rx_length, tx_length; /* the board takes from the front of rx, and adds to tx */
    uint8_t rx[1024], tx[4096];
    uint8_t registers[128][256], eeprom[4096];
} bench_memory;

extern bench_memory *bench;

/* A step begins by setting levels and planning the encoders' edges. `lead` extrapolates them by a step. */
void bench_begin_step(bool lead);

/* The share of the step at which the next edge comes, or more than 1. Then that edge is made. */
double bench_next_edge(void);
void bench_make_edge(void);

/* The outputs are the mean of the samples since the step began. */
void bench_sample(void);
void bench_end_step(void);

void bench_on_rising_edge(uint8_t pin);

bench_health bench_i2c_select(uint8_t address); /* a transfer starts; any part can hang the bus */
void bench_i2c_put(uint8_t byte);
uint8_t bench_i2c_get(void);

/* What each emulator gives. */
void board_set_level(uint8_t pin, bool level);
void board_set_analog(uint8_t input, uint16_t counts);
double board_duty(bench_wire wire);
double board_period_us(bench_wire wire);
uint8_t *board_probe(uint8_t slot);

#endif
