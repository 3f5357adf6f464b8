/* The bench's side of an AVR's pins, timers, ADC and I2C. Addresses hold for the ATmega328P and 2560. */
#include "avr.h"

#include <simavr/avr_extint.h>
#include <simavr/avr_ioport.h>
#include <simavr/avr_timer.h>
#include <simavr/avr_twi.h>

#include <string.h>

enum { ADCL = 0x78, ADCH = 0x79, ADCSRB = 0x7B, ADMUX = 0x7C, MUX5 = 0x08 };
enum { TWBR = 0xB8, TWSR = 0xB9, TWDR = 0xBB, TWCR = 0xBC };
enum { TWINT = 0x80, TWEA = 0x40, TWSTA = 0x20, TWSTO = 0x10, TWEN = 0x04 };

static const uint16_t timer_controls[] = {0x44, 0x80, 0xB0, 0x90, 0xA0, 0x120}; /* TCCRnA */

static avr_ioport_t *ports[12];
static avr_timer_t *timers[6];
static unsigned tops[6];
static avr_twi_t *twi;
static uint16_t analog_counts[16];
static enum { FREE, STARTED, WRITING, READING } bus;
static uint8_t bus_status;

void *find_module(const char *kind, void *previous)
{
    avr_io_t *module = previous ? ((avr_io_t *)previous)->next : avr->io_port;
    while (module && strcmp(module->kind, kind) != 0)
        module = module->next;
    return module;
}

void board_set_level(uint8_t pin, bool level)
{
    avr_ioport_t *port = ports[pin / 8];
    uint8_t mask = (uint8_t)(1 << pin % 8);
    port->external.pull_mask |= mask; /* or a write to the port would let the pull-up win */
    port->external.pull_value = (uint8_t)((port->external.pull_value & ~mask) | (level ? mask : 0));
    avr_raise_irq(port->io.irq + pin % 8, level);
}

void restore_levels(void)
{
    for (unsigned i = 0; i < 12; i++) {
        if (ports[i]) {
            uint8_t *levels = &avr->data[ports[i]->r_pin];
            *levels = (uint8_t)((*levels & ~ports[i]->external.pull_mask) | ports[i]->external.pull_value);
        }
    }
    for (uint8_t i = 0; i < EXTINT_COUNT; i++) /* or a low pin is polled at every cycle */
        avr_extint_set_strict_lvl_trig(avr, i, 0);
}

static bool is_wide(uint8_t timer)
{
    return timer != 0 && timer != 2;
}

static unsigned word_at(const uint8_t *low)
{
    return (unsigned)(low[0] | low[1] << 8);
}

/* A chip does no input capture while ICRn is the top. simavr does, so the value as written is kept. */
static void write_top(avr_t *chip, avr_io_addr_t address, uint8_t low, void *top)
{
    avr->data[address] = low;
    *(unsigned *)top = word_at(avr->data + address);
}

static unsigned top_of(uint8_t timer)
{
    return is_wide(timer) && avr->data[timer_controls[timer] + 1] & 0x10 ? tops[timer] : 255; /* WGMn3 */
}

void correct_timer_periods(void)
{
    for (uint8_t i = 0; i < 6; i++)
        if (timers[i] && timers[i]->tov_cycles && !timers[i]->tov_top && top_of(i) &&
            timers[i]->mode.kind == avr_timer_wgm_none)
            timers[i]->tov_cycles = 2u * top_of(i) * timers[i]->cs_div_value;
}

/* From the registers: simavr gives no waveform in phase-correct modes. A floating pin is pulled down. */
double board_duty(bench_wire wire)
{
    const avr_ioport_t *port = ports[wire.a / 8];
    if (!(avr->data[port->r_ddr] >> wire.a % 8 & 1))
        return 0;
    if (wire.b != BENCH_NO_PIN) {
        const uint8_t *control = avr->data + timer_controls[wire.b];
        if (control[0] & 0x80 >> 2 * wire.c) { /* COMnx1 */
            double compare = is_wide(wire.b) ? word_at(control + 8 + 2 * wire.c) : control[3 + wire.c];
            double duty = wire.b == 0 ? (compare + 1) / 256 : compare / top_of(wire.b);
            return duty < 1 ? duty : 1;
        }
    }
    return avr->data[port->r_port] >> wire.a % 8 & 1;
}

double board_period_us(bench_wire wire)
{
    static const unsigned dividers[] = {0, 1, 8, 64, 256, 1024, 0, 0}; /* of the 16-bit timers */
    return 2e6 * top_of(wire.b) * dividers[avr->data[timer_controls[wire.b] + 1] & 7] / avr->frequency;
}

uint8_t *board_probe(uint8_t slot)
{
    static uint8_t nowhere[8];
    return probe_address ? avr->data + probe_address + 8 * slot : nowhere;
}

void board_set_analog(uint8_t input, uint16_t counts)
{
    analog_counts[input % 16] = counts;
}

/* simavr keeps the conversion's timing; its own result would reach only eight inputs. */
static uint8_t read_adc(avr_t *chip, avr_io_addr_t address, void *unused)
{
    static uint16_t latched;
    if (address == ADCL)
        latched = analog_counts[(avr->data[ADMUX] & 7) | (avr->data[ADCSRB] & MUX5)];
    return (uint8_t)(address == ADCL ? latched : latched >> 8);
}

static avr_cycle_count_t finish_bus_action(avr_t *chip, avr_cycle_count_t when, void *unused)
{
    avr->data[TWSR] = (uint8_t)((avr->data[TWSR] & 3) | bus_status);
    avr_raise_interrupt(avr, &twi->twi);
    return 0;
}

/* The data sheet's status code for the next action of a master, or 0 if the bus hangs. */
static uint8_t act_on_bus(uint8_t control)
{
    if (control & TWSTA) {
        bool repeated = bus != FREE;
        bus = STARTED;
        return repeated ? 0x10 : 0x08;
    }
    if (bus == STARTED) {
        bench_health health = bench_i2c_select(avr->data[TWDR] >> 1);
        bus = avr->data[TWDR] & 1 ? READING : WRITING;
        return health == BENCH_HUNG
                   ? 0
                   : (uint8_t)((bus == READING ? 0x40 : 0x18) + 8 * (health == BENCH_ABSENT));
    }
    if (bus == WRITING) {
        bench_i2c_put(avr->data[TWDR]);
        return 0x28;
    }
    avr->data[TWDR] = bench_i2c_get();
    return control & TWEA ? 0x50 : 0x58;
}

/* In place of simavr's TWI, whose transfers take no account of the bit rate and cannot hang. */
static void write_twi_control(avr_t *chip, avr_io_addr_t address, uint8_t control, void *unused)
{
    avr->data[TWCR] =
        (uint8_t)((control & ~(TWINT | TWSTO)) | (control & TWINT ? 0 : avr->data[TWCR] & TWINT));
    if (!(control & TWEN) || control & TWSTO) {
        bus = FREE;
        avr_cycle_timer_cancel(avr, finish_bus_action, NULL);
    }
    if (!(control & TWINT))
        return;
    avr_clear_interrupt(avr, &twi->twi);
    if ((bus != FREE || control & TWSTA) && (bus_status = act_on_bus(control)) != 0) {
        unsigned bit_cycles = 16 + 2u * avr->data[TWBR];
        avr_cycle_timer_register(avr, (control & TWSTA ? 1 : 9) * bit_cycles, finish_bus_action, NULL);
    }
}

static void on_watched_pin(avr_irq_t *irq, uint32_t level, void *pin)
{
    if (level & 1)
        bench_on_rising_edge(*(uint8_t *)pin);
}

static void watch(uint8_t *pin)
{
    avr_irq_register_notify(ports[*pin / 8]->io.irq + *pin % 8, on_watched_pin, pin);
}

void connect_peripherals(void)
{
    for (avr_ioport_t *port = NULL; (port = find_module("port", port)) != NULL;)
        ports[port->name - 'A'] = port;
    for (avr_timer_t *timer = NULL; (timer = find_module("timer", timer)) != NULL;)
        timers[timer->name - '0'] = timer;
    for (unsigned i = 0; i < bench->output_count; i++)
        if (bench->output_wires[i].kind == WIRE_STEPS)
            watch(&bench->output_wires[i].a);
    for (unsigned i = 0; i < bench->input_count; i++)
        if (bench->input_wires[i].kind >= WIRE_SHIFT)
            watch(&bench->input_wires[i].b);
    for (uint8_t timer = 0; timer < 6; timer++)
        if (is_wide(timer))
            avr_register_io_write(avr, (avr_io_addr_t)(timer_controls[timer] + 6), write_top, &tops[timer]);
    twi = find_module("twi", NULL);
    avr->io[AVR_DATA_TO_IO(ADCL)].r.c = avr->io[AVR_DATA_TO_IO(ADCH)].r.c = read_adc;
    avr->io[AVR_DATA_TO_IO(TWCR)].w.c = write_twi_control;
    avr->io[AVR_DATA_TO_IO(TWDR)].w.c = NULL;
    avr->io[AVR_DATA_TO_IO(TWDR)].r.c = NULL;
}
