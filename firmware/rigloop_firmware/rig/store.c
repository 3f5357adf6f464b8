#include "store.h"

#include "frame.h"
#include "link.h"
#include "wiring.h"

#define BYTES ((uint32_t)RL_TUNABLES * sizeof(float))

static uint8_t staged[RL_AT_LEAST_ONE(BYTES)];

uint8_t rl_store_read(const rl_read_message *read, rl_view *data)
{
    return RL_TUNABLES ? rl_link_read(read, rl_tunables, BYTES, data) : RL_RESULT_UNSUPPORTED;
}

uint8_t rl_store_write(const rl_write_message *write)
{
    return rl_link_write(write, staged, BYTES);
}

#if RL_TUNABLES

/* In EEPROM the values follow the hash of the build and their CRC. */
typedef struct {
    uint32_t build, crc;
} header;

uint8_t rl_store_commit(uint32_t checksum)
{
    if (rl_crc16(RL_CRC_START, staged, BYTES) != checksum)
        return RL_RESULT_BAD_CHECKSUM;
    memcpy(rl_tunables, staged, BYTES);
    return RL_RESULT_OK;
}

static bool fits_eeprom(void)
{
    return sizeof(header) + BYTES <= rl_eeprom_size();
}

static void get(uint16_t address, void *bytes, uint16_t length)
{
    for (uint16_t i = 0; i < length; i++)
        ((uint8_t *)bytes)[i] = rl_eeprom_read(address + i);
}

static void put(uint16_t address, const void *bytes, uint16_t length)
{
    for (uint16_t i = 0; i < length; i++) {
        rl_watchdog_feed();
        rl_eeprom_write(address + i, ((const uint8_t *)bytes)[i]);
    }
}

void rl_store_load(void)
{
    header saved;
    if (!fits_eeprom())
        return;
    get(0, &saved, sizeof saved);
    get(sizeof saved, staged, BYTES);
    if (saved.build == rl_controller_hash)
        rl_store_commit(saved.crc);
}

uint8_t rl_store_save(void)
{
    header saved = {rl_controller_hash, rl_crc16(RL_CRC_START, (const uint8_t *)rl_tunables, BYTES)};
    if (!fits_eeprom())
        return RL_RESULT_UNSUPPORTED;
    put(sizeof saved, rl_tunables, BYTES);
    put(0, &saved, sizeof saved);
    rl_eeprom_commit();
    return RL_RESULT_OK;
}

#else

void rl_store_load(void) {}

uint8_t rl_store_commit(uint32_t checksum)
{
    return RL_RESULT_UNSUPPORTED;
}

uint8_t rl_store_save(void)
{
    return RL_RESULT_UNSUPPORTED;
}

#endif
