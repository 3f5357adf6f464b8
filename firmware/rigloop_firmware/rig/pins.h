/* What drivers need of a board. */
#ifndef RL_PINS_H
#define RL_PINS_H

#include "port.h"

#ifdef __cplusplus
extern "C" {
#endif

void rl_pin_input(uint8_t pin); /* with its pull-up */
void rl_pin_output(uint8_t pin, bool level);
void rl_pin_write(uint8_t pin, bool level);
bool rl_pin_read(uint8_t pin);

/* Calls the handler at every change of the pin, and perhaps at other times. */
void rl_pin_attach(uint8_t pin, void (*handler)(void));

/* What the core says of a pin. A line that several pins share can be claimed once. */
bool rl_pin_has_pwm(uint8_t pin);
bool rl_pin_claim_interrupt(uint8_t pin);

/* For the pulses of a part's protocol. */
void rl_delay_us(uint8_t us);

uint16_t rl_analog_read(uint8_t pin, uint8_t bits);

/* 0 Hz is the board's usual rate. The pin starts low. Gives the count that stands for full duty. */
uint16_t rl_pwm_start(uint8_t pin, uint32_t hz);
void rl_pwm_write(uint8_t pin, uint16_t count, uint16_t full);

/* From then on, rl_beat is called at RL_BEAT_HZ. */
void rl_beat_start(void);

/* A transfer fails within a few milliseconds if the part is absent or the bus hangs. */
void rl_i2c_start(void);
bool rl_i2c_write(uint8_t address, uint8_t target, uint8_t value);
bool rl_i2c_read(uint8_t address, uint8_t first, uint8_t *bytes, uint8_t count);

/* A line is a pin for interrupt handlers, where Arduino's look-ups would cost an AVR most of its time. */
#ifdef __AVR__

#include <avr/interrupt.h>

typedef struct {
    volatile uint8_t *input; /* PINx; PORTx is two addresses on */
    uint8_t mask;
} rl_line;

rl_line rl_line_of(uint8_t pin);

#define rl_line_read(line) ((*(line).input & (line).mask) != 0)
#define rl_line_write(line, level) \
    ((level) ? ((line).input[2] |= (line).mask) : ((line).input[2] &= ~(line).mask))
#define rl_lock() cli()
#define rl_unlock() sei()

#else

typedef uint8_t rl_line;

#define rl_line_of(pin) (pin)
#define rl_line_read rl_pin_read
#define rl_line_write rl_pin_write

/* Interrupts off, and on again. Not for use within an interrupt. */
void rl_lock(void);
void rl_unlock(void);

#endif

#define RL_INLINE static inline __attribute__((always_inline))

#ifdef __cplusplus
}
#endif

#endif
