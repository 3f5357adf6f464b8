/* The AS5047P and AS5048A: 14 bits a turn, over SPI in mode 1. A frame answers the command before it. */
#ifndef RL_AS5047_H
#define RL_AS5047_H

#include "shift.h"

/* The commands have their read bit and their parity. */
#define RL_AS5047_READ_ANGLE 0xFFFFu
#define RL_AS5047_CLEAR_ERRORS 0x4001u
#define RL_AS5047_ERROR_FLAG 0x4000u

typedef struct {
    rl_line clock, from_chip, to_chip;
    uint8_t select;
} rl_as5047;

static inline void rl_as5047_start(rl_as5047 *chip, uint8_t select, uint8_t clock, uint8_t miso, uint8_t mosi)
{
    rl_pin_output(select, true);
    rl_pin_output(clock, false);
    rl_pin_output(mosi, true);
    rl_pin_input(miso); /* without a chip it reads all ones, and so an error */
    *chip = (rl_as5047){rl_line_of(clock), rl_line_of(miso), rl_line_of(mosi), select};
}

static inline uint16_t rl_as5047_exchange(const rl_as5047 *chip, uint16_t word)
{
    rl_pin_write(chip->select, false);
    rl_delay_us(1);
    for (uint8_t i = 0; i < 16; i++) {
        rl_lock();
        rl_line_write(chip->to_chip, word >> 15);
        rl_unlock();
        word = (uint16_t)(word << 1 | rl_shift_in(chip->clock, chip->from_chip));
    }
    rl_pin_write(chip->select, true);
    rl_delay_us(1);
    return word;
}

/* False if it does not answer, or the frame is damaged. */
static inline bool rl_as5047_read(const rl_as5047 *chip, uint16_t *angle)
{
    rl_as5047_exchange(chip, RL_AS5047_READ_ANGLE);
    uint16_t frame = rl_as5047_exchange(chip, RL_AS5047_READ_ANGLE);
    if (frame & RL_AS5047_ERROR_FLAG || __builtin_parity(frame)) {
        rl_as5047_exchange(chip, RL_AS5047_CLEAR_ERRORS);
        return false;
    }
    *angle = frame & 0x3FFF;
    return true;
}

#endif
