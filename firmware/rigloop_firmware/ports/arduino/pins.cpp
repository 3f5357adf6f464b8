/* Digital and analog pins, through calls that every core has. */
#include <Arduino.h>

#include "pins.h"

void rl_pin_input(uint8_t pin)
{
    pinMode(pin, INPUT_PULLUP);
}

void rl_pin_output(uint8_t pin, bool level)
{
    rl_pin_write(pin, level); /* first, so that the pin never shows the other level */
    pinMode(pin, OUTPUT);
    rl_pin_write(pin, level);
}

void rl_pin_write(uint8_t pin, bool level)
{
    digitalWrite(pin, level ? HIGH : LOW);
}

bool rl_pin_read(uint8_t pin)
{
    return digitalRead(pin) == HIGH;
}

uint16_t rl_analog_read(uint8_t pin, uint8_t bits)
{
#ifndef __AVR__
    analogReadResolution(bits);
#endif
    return (uint16_t)analogRead(pin);
}

void rl_delay_us(uint8_t us)
{
    delayMicroseconds(us);
}

bool rl_pin_has_pwm(uint8_t pin)
{
#if defined(__AVR__)
    return pin < NUM_DIGITAL_PINS && digitalPinToTimer(pin) != NOT_ON_TIMER;
#elif defined(ARDUINO_ARCH_STM32) && defined(HAL_DAC_MODULE_ENABLED)
    return digitalPinHasPWM(pin) && !pin_in_pinmap(digitalPinToPinName(pin), PinMap_DAC);
#elif defined(digitalPinHasPWM)
    return digitalPinHasPWM(pin);
#else
    return true;
#endif
}

#ifndef __AVR__

bool rl_pin_claim_interrupt(uint8_t pin)
{
#if defined(ARDUINO_ARCH_STM32) /* the pins of one bit share a line, and the last to attach would take it */
    static uint16_t claimed;
    PinName name = digitalPinToPinName(pin);
    bool is_free = name != NC && !(claimed & STM_GPIO_PIN(name));
    claimed |= STM_GPIO_PIN(name);
    return is_free;
#else
    return (int)digitalPinToInterrupt(pin) >= 0;
#endif
}

void rl_pin_attach(uint8_t pin, void (*handler)(void))
{
    attachInterrupt(digitalPinToInterrupt(pin), handler, CHANGE);
#ifdef ARDUINO_ARCH_MBED
    rl_pin_input(pin); /* attaching sets the pin up anew, without its pull-up */
#endif
}

void rl_lock(void)
{
    noInterrupts();
}

void rl_unlock(void)
{
    interrupts();
}

void rl_beat_start(void) {}

#endif
