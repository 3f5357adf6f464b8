/* What Arduino has no call for, on an AVR: PWM rates, pin-change interrupts, the step clock, the watchdog. */
#ifdef __AVR__

#include <Arduino.h>
#include <avr/wdt.h>

#include "messages.h"
#include "pins.h"
#include "wiring.h"

/* RAM keeps its contents through every reset but a loss of power. */
#define WAS_RUNNING 0x52694C70UL
#define WATCHDOG_FIRED 0x52694C77UL

extern uint8_t rl_reset_flags;
static volatile uint32_t last_words RL_KEPT;

uint8_t rl_reset_cause(void)
{
    /* The Uno's bootloader clears the flags, so they cannot be the only witness. */
    uint32_t words = last_words;
    last_words = WAS_RUNNING;
    if (rl_reset_flags & _BV(PORF))
        return RL_REASON_POWER_ON;
    if (words == WATCHDOG_FIRED)
        return RL_REASON_WATCHDOG;
    if (rl_reset_flags & _BV(BORF))
        return RL_REASON_BROWN_OUT;
    return words == WAS_RUNNING || rl_reset_flags ? RL_REASON_RESET : RL_REASON_POWER_ON;
}

/* The first timeout interrupts, and the second resets, even if interrupts are off. */
ISR(WDT_vect)
{
    last_words = WATCHDOG_FIRED;
    rl_make_safe();
#if RL_RESTARTS_BY_JUMP
    /* The old bootloader leaves the watchdog running, so a reset would repeat for ever. */
    wdt_disable();
    EIMSK = PCICR = TIMSK0 = TIMSK2 = UCSR0B = TWCR = 0;
    TCCR0A = TCCR0B = TCCR1A = TCCR1B = TCCR2A = TCCR2B = 0;
    __asm__ volatile("jmp 0");
#endif
    for (;;) {
    }
}

void rl_watchdog_start(void)
{
    uint8_t code = WDTO_60MS;
    while ((16UL << code) < RL_WATCHDOG_MS)
        code++;
    wdt_enable(code);
    WDTCSR |= _BV(WDIE);
}

void rl_watchdog_feed(void)
{
#ifdef USBCON
    if (!(WDTCSR & _BV(WDIE))) /* the core has taken the watchdog, to reset the chip for an upload */
        return;
#endif
    wdt_reset();
}

rl_line rl_line_of(uint8_t pin)
{
    return {portInputRegister(digitalPinToPort(pin)), digitalPinToBitMask(pin)};
}

#if RL_PIN_CHANGE_HANDLERS
static void (*change_handlers[RL_PIN_CHANGE_HANDLERS])(void);
static volatile uint8_t change_handler_count;

ISR(PCINT0_vect)
{
    for (uint8_t i = 0; i < change_handler_count; i++)
        change_handlers[i]();
}
#ifdef PCINT2_vect
ISR(PCINT1_vect, ISR_ALIASOF(PCINT0_vect));
ISR(PCINT2_vect, ISR_ALIASOF(PCINT0_vect));
#endif
#endif

void rl_pin_attach(uint8_t pin, void (*handler)(void))
{
#if RL_PIN_CHANGE_HANDLERS
#pragma GCC diagnostic ignored "-Wtype-limits" /* in the core's macros */
    if (digitalPinToInterrupt(pin) == NOT_AN_INTERRUPT && digitalPinToPCICR(pin)) {
        change_handlers[change_handler_count] = handler;
        change_handler_count++;
        *digitalPinToPCMSK(pin) |= _BV(digitalPinToPCMSKbit(pin));
        *digitalPinToPCICR(pin) |= _BV(digitalPinToPCICRbit(pin));
        return;
    }
#endif
    attachInterrupt(digitalPinToInterrupt(pin), handler, CHANGE);
}

bool rl_pin_claim_interrupt(uint8_t pin)
{
#pragma GCC diagnostic ignored "-Wtype-limits"
    return digitalPinToInterrupt(pin) != NOT_AN_INTERRUPT || digitalPinToPCICR(pin);
}

#if RL_BEAT_HZ && defined(TCCR2A)
ISR(TIMER2_COMPA_vect)
{
    rl_beat();
}

void rl_beat_start(void)
{
    TCCR2A = _BV(WGM21); /* clear on compare */
    TCCR2B = _BV(CS21);  /* a clock of F_CPU / 8 */
    OCR2A = F_CPU / 8 / RL_BEAT_HZ - 1;
    TIMSK2 = _BV(OCIE2A);
}
#elif RL_BEAT_HZ /* an ATmega32U4 has no timer 2 */
ISR(TIMER3_COMPA_vect)
{
    rl_beat();
}

void rl_beat_start(void)
{
    TCCR3A = 0;
    TCCR3B = _BV(WGM32) | _BV(CS31); /* clear on compare, with a clock of F_CPU / 8 */
    OCR3A = F_CPU / 8 / RL_BEAT_HZ - 1;
    TIMSK3 = _BV(OCIE3A);
}
#endif

/* A 16-bit timer counts up to ICR and down again. Its registers lie alike from TCCRnA on. */
static uint16_t set_wide_timer(volatile uint8_t *control, uint32_t hz)
{
    uint32_t top = F_CPU / 2 / hz;
    bool divided = top > UINT16_MAX;
    if (divided)
        top /= 8;
    control[0] = (uint8_t)((control[0] & ~_BV(WGM10)) | _BV(WGM11));
    control[1] = _BV(WGM13) | (divided ? _BV(CS11) : _BV(CS10));
    *(volatile uint16_t *)(control + 6) = (uint16_t)top;
    return (uint16_t)top;
}

static uint16_t set_rate(uint8_t timer, uint32_t hz)
{
    if (timer >= TIMER1A && timer <= TIMER1C)
        return set_wide_timer(&TCCR1A, hz);
#ifdef TCCR3A
    if (timer >= TIMER3A && timer <= TIMER3C)
        return set_wide_timer(&TCCR3A, hz);
#endif
#ifdef TCCR5A
    if (timer >= TIMER4A && timer <= TIMER4C)
        return set_wide_timer(&TCCR4A, hz);
    if (timer >= TIMER5A && timer <= TIMER5C)
        return set_wide_timer(&TCCR5A, hz);
#endif
#ifdef TCCR2B
    if (timer == TIMER2A || timer == TIMER2B) { /* only its divider can change */
        static const uint8_t shifts[] = {0, 3, 5, 6, 7, 8, 10};
        uint8_t choice = 0;
        while (choice < 6 && ((uint32_t)F_CPU / 510 >> shifts[choice]) > hz + hz / 8)
            choice++;
        TCCR2B = choice + 1;
    }
#endif
    return 255;
}

uint16_t rl_pwm_start(uint8_t pin, uint32_t hz)
{
    rl_pin_output(pin, false);
    return hz ? set_rate(digitalPinToTimer(pin), hz) : 255;
}

void rl_pwm_write(uint8_t pin, uint16_t count, uint16_t full)
{
    if (count == 0 || count == full)
        digitalWrite(pin, count != 0);
    else
        analogWrite(pin, count == 255 ? 254 : (int)count); /* it takes 255 for full duty, whatever the top */
}

#endif
