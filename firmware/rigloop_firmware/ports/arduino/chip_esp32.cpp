/* What Arduino has no common call for, on an ESP32: PWM rates, the watchdog and the reset cause. */
#ifdef ESP32

#include <Arduino.h>
#include <esp_rom_gpio.h>
#include <esp_system.h>
#include <esp_task_wdt.h>
#include <esp_timer.h>
#include <soc/gpio_sig_map.h>
#include <soc/soc_caps.h>

#include "pins.h"
#include "run.h"

/* Neighbouring channels share a timer, and so a rate. Each pin takes two. */
#if !defined(SOC_LEDC_SUPPORT_HS_MODE) && 2 * RL_PWM_PINS > SOC_LEDC_CHANNEL_NUM
#error "This chip has too few PWM timers for the rig: an S2 or S3 drives 4 PWM pins, and a C3 drives 3."
#endif

#define WAS_RUNNING 0x52694C70UL
#define RESET_AFTER_S (RL_WATCHDOG_MS / 1000 + 2) /* saving the tunables erases flash, which takes a while */

static uint8_t pwm_pins[RL_AT_LEAST_ONE(RL_PWM_PINS)], pwm_count;
static volatile uint32_t last_words RL_KEPT;
static volatile uint32_t fed_us;

uint16_t rl_pwm_start(uint8_t pin, uint32_t hz)
{
    hz = hz ? hz : 1000;
    uint8_t bits = hz <= 4000 ? 13 : hz <= 30000 ? 10 : 8; /* full duty overflows a timer's widest, 14 */
    uint8_t channel = 2 * pwm_count;
    pwm_pins[pwm_count++] = pin;
    rl_pin_output(pin, false);
#if ESP_ARDUINO_VERSION_MAJOR >= 3
    ledcAttachChannel(pin, hz, bits, channel);
#else
    ledcSetup(channel, hz, bits);
    ledcAttachPin(pin, channel);
#endif
    rl_pwm_write(pin, 0, 1);
    return (uint16_t)((1 << bits) - 1);
}

void rl_pwm_write(uint8_t pin, uint16_t count, uint16_t)
{
#if ESP_ARDUINO_VERSION_MAJOR >= 3
    ledcWrite(pin, count);
#else
    for (uint8_t i = 0; i < pwm_count; i++)
        if (pwm_pins[i] == pin)
            ledcWrite(2 * i, count);
#endif
}

uint8_t rl_reset_cause(void)
{
    uint32_t words = last_words;
    last_words = WAS_RUNNING;
    switch (esp_reset_reason()) {
    case ESP_RST_POWERON: /* also the EN pin, which opening the port may pulse */
        return words == WAS_RUNNING ? RL_REASON_RESET : RL_REASON_POWER_ON;
    case ESP_RST_BROWNOUT:
        return RL_REASON_BROWN_OUT;
    case ESP_RST_PANIC:
    case ESP_RST_INT_WDT:
    case ESP_RST_TASK_WDT:
    case ESP_RST_WDT:
        return RL_REASON_WATCHDOG;
    default:
        return RL_REASON_RESET;
    }
}

/* A software reset leaves the pins as they are, PWM included. This hands each PWM pin back to its output
 * register, which is low. It takes no lock and needs no flash, so it also works within a panic.
 */
static void IRAM_ATTR cut_pwm(void)
{
    for (uint8_t i = 0; i < pwm_count; i++)
        esp_rom_gpio_connect_out_signal(pwm_pins[i], SIG_GPIO_OUT_IDX, false, false);
}

/* A crash panics, and so does a hang with interrupts off. platformio.ini has the handler wrapped. */
#if ESP_ARDUINO_VERSION_MAJOR >= 3 /* the core has the wrapper, and calls this from it */
static void IRAM_ATTR on_panic(arduino_panic_info_t *, void *)
{
    cut_pwm();
}
#else
extern "C" void __real_esp_panic_handler(void *info);
extern "C" void IRAM_ATTR __wrap_esp_panic_handler(void *info)
{
    cut_pwm();
    __real_esp_panic_handler(info);
}
#endif

/* The task watchdog takes seconds, so this timer stops the motors first. */
static void stop_if_hung(void *loop_task)
{
    uint32_t then_us = fed_us; /* before the clock, since the other core may feed in between */
    if (rl_micros() - then_us > 1000UL * RL_WATCHDOG_MS && rl_is_active()) {
        vTaskSuspend((TaskHandle_t)loop_task);
        rl_make_safe();
    }
}

void rl_watchdog_start(void)
{
    ESP_ERROR_CHECK(esp_register_shutdown_handler(cut_pwm));
#if ESP_ARDUINO_VERSION_MAJOR >= 3
    set_arduino_panic_handler(on_panic, NULL);
    /* The loop never yields, so the idle task of its core must not be watched. */
    const esp_task_wdt_config_t config = {1000 * RESET_AFTER_S, 0, true};
    if (esp_task_wdt_reconfigure(&config) != ESP_OK)
        ESP_ERROR_CHECK(esp_task_wdt_init(&config));
#else
    ESP_ERROR_CHECK(esp_task_wdt_init(RESET_AFTER_S, true));
    esp_task_wdt_delete(xTaskGetIdleTaskHandle());
#endif
    esp_task_wdt_add(NULL);
    rl_watchdog_feed();

    esp_timer_create_args_t guard = {};
    esp_timer_handle_t timer;
    guard.callback = stop_if_hung;
    guard.arg = xTaskGetCurrentTaskHandle();
    ESP_ERROR_CHECK(esp_timer_create(&guard, &timer));
    ESP_ERROR_CHECK(esp_timer_start_periodic(timer, 1000UL * RL_WATCHDOG_MS / 4));
}

void rl_watchdog_feed(void)
{
    fed_us = rl_micros();
    esp_task_wdt_reset();
}

#endif
