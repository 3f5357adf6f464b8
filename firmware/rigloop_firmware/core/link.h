/* The device's end of the link. It holds one frame each way and never waits for the port. */
#ifndef RL_LINK_H
#define RL_LINK_H

#include "messages.h"
#include "port.h"

#define RL_CHUNK_BYTES 40

/* The encoded Description, which is generated. */
extern const uint8_t rl_description[RL_DESCRIPTION_BYTES] RL_IN_FLASH;

/* Of the controller, with its tunables as built. */
extern const uint32_t rl_controller_hash;

/* Sends what it can. True if the link can take another message. */
bool rl_link_flush(void);

/* Only after rl_link_flush was true. */
void rl_link_send(const rl_to_host_message *message);

/* Takes one step of greeting, reading or answering. True if it did, and so may have more to do. */
bool rl_link_serve(void);

/* The damaged frames that have come. */
uint16_t rl_link_dropped(void);

/* Answers a Read of a region in RAM, and carries out a Write to one. Each gives a Result. */
uint8_t rl_link_read(const rl_read_message *read, const void *region, uint32_t size, rl_view *data);
uint8_t rl_link_write(const rl_write_message *write, void *region, uint32_t size);

/* The application carries out a command and gives a Result. It may send one message of its own. */
uint8_t rl_obey(const rl_to_device_message *command, rl_view *data);

/* The application adds its state to a Reply. Each Reply also tells it that the host was heard. */
void rl_complete_reply(rl_reply_message *reply);

#endif
