/* Frames on the wire: 0x00, COBS(message, CRC-16), 0x00. */
#ifndef RL_FRAME_H
#define RL_FRAME_H

#include <stdbool.h>
#include <stdint.h>

#define RL_CRC_START 0xFFFFu
/* Two delimiters, the COBS code and the CRC. */
#define RL_FRAME_OVERHEAD 5
/* Where a message is written for rl_frame_seal. */
#define RL_FRAME_HEADER 2
#define RL_MAX_COMMAND_FRAME 63

typedef struct {
    uint8_t bytes[RL_MAX_COMMAND_FRAME - 2];
    uint8_t length; /* one more than fits marks an oversized frame */
    uint16_t dropped;
} rl_frame_reader;

/* CRC-16/CCITT-FALSE, continued from `crc`. */
uint16_t rl_crc16(uint16_t crc, const uint8_t *data, uint16_t length);

/* Turns the message at frame + RL_FRAME_HEADER into a frame, in place, and gives the frame's length. It has
 * at most 250 bytes, so that it fits one COBS block with its CRC.
 */
uint8_t rl_frame_seal(uint8_t *frame, uint8_t message_length);

/* Takes one byte. When that completes a sound frame, gives its message, which lasts until the next call. */
bool rl_frame_take(rl_frame_reader *reader, uint8_t byte, const uint8_t **message, uint8_t *length);

#endif
