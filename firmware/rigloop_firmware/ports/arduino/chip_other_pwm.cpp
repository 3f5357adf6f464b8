/* PWM at a rate of each pin's own, on the cores other than the AVR's and the ESP32's. */
#if !defined(__AVR__) && !defined(ESP32)

#include <Arduino.h>

#include "pins.h"

#if RL_PWM_PINS

#if defined(ARDUINO_ARCH_RP2040)

/* Both Pico cores bring the SDK. Their analogWrite has one rate for all pins, and none as low as a servo's. */
#include <hardware/clocks.h>
#include <hardware/gpio.h>
#include <hardware/pwm.h>

uint16_t rl_pwm_start(uint8_t pin, uint32_t hz)
{
    uint32_t cycles = clock_get_hz(clk_sys) / (hz ? hz : 1000);
    uint8_t divider = (uint8_t)(cycles / UINT16_MAX + 1);
    uint16_t full = (uint16_t)(cycles / divider);
    unsigned slice = pwm_gpio_to_slice_num(pin);
    pwm_set_clkdiv_int_frac(slice, divider, 0);
    pwm_set_wrap(slice, full - 1);
    pwm_set_gpio_level(pin, 0);
    pwm_set_enabled(slice, true);
    gpio_set_function(pin, GPIO_FUNC_PWM);
    return full;
}

void rl_pwm_write(uint8_t pin, uint16_t count, uint16_t)
{
    pwm_set_gpio_level(pin, count);
}

#elif defined(ARDUINO_ARCH_STM32) || defined(ARDUINO_ARCH_RENESAS)

#define FULL 32767

#ifdef ARDUINO_ARCH_RENESAS
#include <pwm.h>

typedef PwmOut *output;

static output open_output(uint8_t pin, uint32_t hz)
{
    PwmOut *timer = new PwmOut(pin);
    timer->begin(hz ? (float)hz : 490.0f, 0.0f);
    return timer;
}

static void write_output(uint8_t, output timer, uint16_t count)
{
    timer->pulse_perc(100.0f * count / FULL);
}
#else
typedef uint32_t output; /* its rate, which analogWrite gives the pin's timer at every call */

static output open_output(uint8_t, uint32_t hz)
{
    analogWriteResolution(15);
    return hz ? hz : PWM_FREQUENCY;
}

static void write_output(uint8_t pin, output hz, uint16_t count)
{
    analogWriteFrequency(hz);
    analogWrite(pin, count);
}
#endif

static uint8_t pins[RL_PWM_PINS], started;
static output outputs[RL_PWM_PINS];

uint16_t rl_pwm_start(uint8_t pin, uint32_t hz)
{
    rl_pin_output(pin, false);
    pins[started] = pin;
    outputs[started++] = open_output(pin, hz);
    return FULL;
}

void rl_pwm_write(uint8_t pin, uint16_t count, uint16_t)
{
    for (uint8_t i = 0; i < started; i++)
        if (pins[i] == pin)
            write_output(pin, outputs[i], count);
}

#else

uint16_t rl_pwm_start(uint8_t pin, uint32_t hz)
{
    rl_pin_output(pin, false);
#if defined(TEENSYDUINO)
    analogWriteResolution(15);
    if (hz)
        analogWriteFrequency(pin, hz);
    return 32767;
#elif RL_SETS_PWM_RATE
#error "On this board Rigloop cannot set a PWM rate. Remove pwm_hz, and make a servo a custom actuator."
#else
    return 255;
#endif
}

void rl_pwm_write(uint8_t pin, uint16_t count, uint16_t)
{
    analogWrite(pin, count);
}

#endif
#endif
#endif
