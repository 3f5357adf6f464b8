// A brushless motor through SimpleFOC, in its voltage mode. Simulated devices use no part of this file.
#include "hooks.h"

#ifdef ARDUINO
#include <SimpleFOC.h>

static const int POLE_PAIRS = 7;
static const float SUPPLY_V = 12, LIMIT_V = 6, ALIGN_V = 2;

static BLDCMotor motor(POLE_PAIRS);
static BLDCDriver3PWM driver(25, 26, 27, 33);
static MagneticSensorI2C sensor(AS5600_I2C);
static bool is_aligned;

// After each reset this turns the motor a little each way, to find the magnets.
void setup_hooks()
{
    sensor.init();
    Wire.setClock(400000);
    driver.voltage_power_supply = SUPPLY_V;
    driver.init();
    motor.linkSensor(&sensor);
    motor.linkDriver(&driver);
    motor.controller = MotionControlType::torque;
    motor.voltage_limit = LIMIT_V;
    motor.voltage_sensor_align = ALIGN_V;
    motor.init();
    is_aligned = motor.initFOC();
}

// Commutation needs thousands of updates a second, far more than the tick gives.
void loop_hooks()
{
    motor.loopFOC();
}

float read_angle()
{
    return is_aligned && sensor.currWireError == 0 ? motor.shaftAngle() : NAN;
}

void write_voltage(float value)
{
    if (!motor.enabled)
        motor.enable();
    motor.move(value);
}

void stop_voltage()
{
    motor.disable();
}
#endif
