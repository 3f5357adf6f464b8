/* What Arduino has no common call for, on the other cores: the watchdog and the reset cause. */
#if !defined(__AVR__) && !defined(ESP32)

#include <Arduino.h>

#include "messages.h"
#include "pins.h"

#if RL_STANDALONE
#error "On this board Rigloop cannot tell a brown-out from power-up, so it cannot start by itself."
#endif

#if defined(ARDUINO_ARCH_MBED)
#include <mbed.h>
#define START_WATCHDOG() mbed::Watchdog::get_instance().start(RL_WATCHDOG_MS)
#define FEED_WATCHDOG() mbed::Watchdog::get_instance().kick()
#elif defined(ARDUINO_ARCH_RP2040)
#define START_WATCHDOG() rp2040.wdt_begin(RL_WATCHDOG_MS + 200) /* erasing the EEPROM takes a while */
#define FEED_WATCHDOG() rp2040.wdt_reset()
#elif defined(ARDUINO_ARCH_RENESAS)
#include <WDT.h>
#define START_WATCHDOG() WDT.begin(RL_WATCHDOG_MS + 200)
#define FEED_WATCHDOG() WDT.refresh()
#elif defined(ARDUINO_ARCH_STM32)
#include <IWatchdog.h>
#define START_WATCHDOG() IWatchdog.begin(1000UL * RL_WATCHDOG_MS)
#define FEED_WATCHDOG() IWatchdog.reload()
#elif defined(__IMXRT1062__) /* Teensy 4: WDOG1 counts half seconds */
#define START_WATCHDOG() \
    (CCM_CCGR3 |= CCM_CCGR3_WDOG1(3), WDOG1_WMCR = 0, \
     WDOG1_WCR = WDOG_WCR_WT(RL_WATCHDOG_MS / 500) | WDOG_WCR_WDE | WDOG_WCR_WDA | WDOG_WCR_SRS)
#define FEED_WATCHDOG() (WDOG1_WSR = 0x5555, WDOG1_WSR = 0xAAAA)
#else /* hooks.cpp must give this board's watchdog, or the link fails: no rig runs without one */
void rl_board_start_watchdog(uint32_t timeout_ms);
void rl_board_feed_watchdog(void);
#define START_WATCHDOG() rl_board_start_watchdog(RL_WATCHDOG_MS)
#define FEED_WATCHDOG() rl_board_feed_watchdog()
#endif

uint8_t rl_reset_cause(void)
{
    return RL_REASON_RESET;
}

void rl_watchdog_start(void)
{
    START_WATCHDOG();
}

void rl_watchdog_feed(void)
{
    FEED_WATCHDOG();
}

#endif
