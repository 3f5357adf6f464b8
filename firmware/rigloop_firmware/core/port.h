/* What the core needs of a board, and what a board calls. Drivers use pins.h as well. */
#ifndef RL_PORT_H
#define RL_PORT_H

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#include "rl_config.h"

#ifdef __AVR__
#include <avr/pgmspace.h>
#define RL_IN_FLASH PROGMEM
#define rl_copy_from_flash memcpy_P
#else
#define RL_IN_FLASH
#define rl_copy_from_flash memcpy
#endif

/* Memory that start-up leaves alone, so that it outlasts a reset. */
#if defined(__AVR__) || defined(ESP32)
#define RL_KEPT __attribute__((section(".noinit")))
#elif defined(__ARM_ARCH_PROFILE) && __ARM_ARCH_PROFILE == 'M' && !defined(ARDUINO)
#define RL_KEPT __attribute__((section("rl_kept")))
#else
#define RL_KEPT
#endif

#ifdef __cplusplus
extern "C" {
#endif

/* The application. rl_poll never blocks, and gives the microseconds until it next has work of its own. */
void rl_setup(void);
uint32_t rl_poll(void);

/* A hardware timer's count, which wraps. */
uint32_t rl_micros(void);

/* The next byte or -1, and how many of these bytes the port took. Neither waits. */
int16_t rl_serial_read(void);
uint8_t rl_serial_write(const uint8_t *bytes, uint8_t length);

/* A Reason. REASON_POWER_ON only where the port is sure of it. */
uint8_t rl_reset_cause(void);

void rl_watchdog_start(void);
void rl_watchdog_feed(void);

uint16_t rl_eeprom_size(void);
uint8_t rl_eeprom_read(uint16_t address);
void rl_eeprom_write(uint16_t address, uint8_t byte);
void rl_eeprom_commit(void);

#ifdef __cplusplus
}
#endif

#endif
