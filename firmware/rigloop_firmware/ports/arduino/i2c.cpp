/* I2C through Wire, with a timeout: by default a hung bus hangs the caller. */
#include <Arduino.h>
#include <Wire.h>

#include "pins.h"

#define TIMEOUT_MS 2
#define POWER_UP_MS 100 /* an MPU-6050 may be deaf for this long */

void rl_i2c_start(void)
{
    if (RL_STANDALONE) /* it arms at once, and a silent part would be a fault */
        delay(POWER_UP_MS);
    Wire.begin();
    Wire.setClock(400000);
#if defined(__AVR__) || defined(WIRE_HAS_TIMEOUT) || defined(ARDUINO_ARCH_RENESAS)
    Wire.setWireTimeout(1000UL * TIMEOUT_MS, true);
#elif defined(ESP32)
    Wire.setTimeOut(TIMEOUT_MS);
#else
    Wire.setTimeout(TIMEOUT_MS); /* if a core ignores this, its own timeout or the watchdog ends the run */
#endif
}

bool rl_i2c_write(uint8_t address, uint8_t target, uint8_t value)
{
    Wire.beginTransmission(address);
    Wire.write(target);
    Wire.write(value);
    return Wire.endTransmission() == 0;
}

bool rl_i2c_read(uint8_t address, uint8_t first, uint8_t *bytes, uint8_t count)
{
    Wire.beginTransmission(address);
    Wire.write(first);
    if (Wire.endTransmission() != 0 || Wire.requestFrom(address, count) != count)
        return false;
    while (count--)
        *bytes++ = (uint8_t)Wire.read();
    return true;
}
