#include "bench.h"

#include <string.h>

#define ADDRESSES 128

static struct {
    double from, to, reading; /* the path in this step, and the plant's last position */
    int64_t count;
} tracks[BENCH_WIRES];

/* Of the wires that answer a pin. */
static struct {
    uint32_t word;
    uint8_t left;  /* bits of a word, or edges of an echo */
    bool clocked;  /* in this step */
    double due_us; /* an echo's next edge, from the start of this step */
} answers[BENCH_WIRES];

static double sums[BENCH_WIRES];
static unsigned samples, moving;
static uint8_t health[ADDRESSES], pointers[ADDRESSES], selected;
static bool addressed;

static int64_t whole(double value)
{
    int64_t truncated = (int64_t)value;
    return truncated - ((double)truncated > value);
}

static void show_count(unsigned i)
{
    static const uint8_t a[] = {0, 1, 1, 0}, b[] = {0, 0, 1, 1};
    bench_wire wire = bench->input_wires[i];
    board_set_level(wire.a, a[tracks[i].count & 3]);
    if (wire.b != BENCH_NO_PIN)
        board_set_level(wire.b, b[tracks[i].count & 3]);
}

static void plan_edges(unsigned i, double reading, bool lead)
{
    if (!(reading > -1e15 && reading < 1e15)) /* the plant has diverged */
        reading = tracks[i].reading;
    if (bench->snap) {
        tracks[i].to = tracks[i].reading = reading;
        tracks[i].count = whole(reading);
        show_count(i);
    }
    double most = bench->max_counts, change = reading - tracks[i].reading;
    double move = reading + (lead && change < most && change > -most ? change : 0) - tracks[i].to;
    if (change > most || change < -most)
        bench->outrun = 1 + i;
    tracks[i].reading = reading;
    tracks[i].from = tracks[i].to;
    tracks[i].to += move > most ? most : move < -most ? -most : move;
}

static void set_word(bench_wire wire, double value)
{
    uint16_t word = (uint16_t)(int32_t)value;
    bench->registers[wire.a][wire.b] = (uint8_t)(word >> 8);
    bench->registers[wire.a][wire.b + 1] = (uint8_t)word;
}

static void rest_between_words(unsigned i, bench_wire wire)
{
    if (!answers[i].clocked) /* a reset may have cut a word short */
        answers[i].left = 0;
    if (!answers[i].left)
        board_set_level(wire.a, (uint32_t)bench->inputs[i] >> wire.c & 1);
    answers[i].clocked = false;
}

static void shift_out(unsigned i, bench_wire wire)
{
    if (!answers[i].left) {
        answers[i].word = (uint32_t)bench->inputs[i];
        answers[i].left = wire.c;
    }
    board_set_level(wire.a, answers[i].word >> --answers[i].left & 1);
}

/* An echo starts with the step after its trigger. */
static void plan_echo(unsigned i, bench_wire wire)
{
    answers[i].due_us -= bench->step_us;
    if (answers[i].clocked && !answers[i].left && bench->inputs[i] >= 1) {
        answers[i].word = (uint32_t)bench->inputs[i];
        answers[i].left = 2;
        answers[i].due_us = 0;
    }
    if (!answers[i].left)
        board_set_level(wire.a, false);
    answers[i].clocked = false;
}

void bench_begin_step(bool lead)
{
    for (unsigned i = 0; i < bench->input_count; i++) {
        bench_wire wire = bench->input_wires[i];
        double value = bench->inputs[i];
        struct {
            float value;
            uint32_t wired;
        } slot = {(float)value, 1};
        switch (wire.kind) {
        case WIRE_QUADRATURE:
            plan_edges(i, value, lead);
            break;
        case WIRE_SHIFT:
            rest_between_words(i, wire);
            break;
        case WIRE_ECHO:
            plan_echo(i, wire);
            break;
        case WIRE_LEVEL:
            board_set_level(wire.a, value != 0);
            break;
        case WIRE_ANALOG:
            board_set_analog(wire.a, (uint16_t)value);
            break;
        case WIRE_I2C_WORD:
            set_word(wire, value);
            break;
        case WIRE_I2C_HEALTH:
            health[wire.a] = (uint8_t)value;
            break;
        case WIRE_TO_PROBE:
            memcpy(board_probe(wire.a), &slot, sizeof slot);
            break;
        }
    }
    for (unsigned i = 0; i < bench->output_count; i++) {
        bench_wire wire = bench->output_wires[i];
        if (wire.kind == WIRE_I2C_BYTE && health[wire.a] == BENCH_ABSENT)
            bench->registers[wire.a][wire.b] = wire.c; /* it has no power */
        sums[i] = 0;
    }
    samples = bench->snap = 0;
}

double bench_next_edge(void)
{
    double first = 2;
    for (unsigned i = 0; i < bench->input_count; i++) {
        uint8_t kind = bench->input_wires[i].kind;
        double from = tracks[i].from, to = tracks[i].to, share = 2;
        if (kind == WIRE_QUADRATURE && whole(to) != tracks[i].count)
            share = to == from ? 0 : ((double)(tracks[i].count + (to > from)) - from) / (to - from);
        if (kind == WIRE_ECHO && answers[i].left && bench->step_us)
            share = answers[i].due_us / bench->step_us;
        if (share < first) {
            first = share;
            moving = i;
        }
    }
    return first < 0 ? 0 : first;
}

void bench_make_edge(void)
{
    if (bench->input_wires[moving].kind == WIRE_ECHO) {
        answers[moving].due_us += answers[moving].word;
        board_set_level(bench->input_wires[moving].a, --answers[moving].left);
        return;
    }
    tracks[moving].count += whole(tracks[moving].to) > tracks[moving].count ? 1 : -1;
    show_count(moving);
}

void bench_on_rising_edge(uint8_t pin)
{
    for (unsigned i = 0; i < bench->output_count; i++) {
        bench_wire wire = bench->output_wires[i], direction = {WIRE_DUTY, wire.b, BENCH_NO_PIN, 0};
        if (wire.kind == WIRE_STEPS && wire.a == pin)
            sums[i] += board_duty(direction) > 0 ? 1 : -1;
    }
    for (unsigned i = 0; i < bench->input_count; i++) {
        bench_wire wire = bench->input_wires[i];
        if (wire.kind >= WIRE_SHIFT && wire.b == pin) {
            answers[i].clocked = true;
            if (wire.kind == WIRE_SHIFT)
                shift_out(i, wire);
        }
    }
}

void bench_sample(void)
{
    for (unsigned i = 0; i < bench->output_count; i++) {
        bench_wire wire = bench->output_wires[i];
        float value;
        switch (wire.kind) {
        case WIRE_DUTY:
            sums[i] += board_duty(wire);
            break;
        case WIRE_PULSE_US:
            sums[i] = board_duty(wire) * board_period_us(wire);
            break;
        case WIRE_I2C_BYTE:
            sums[i] = bench->registers[wire.a][wire.b];
            break;
        case WIRE_FROM_PROBE:
            memcpy(&value, board_probe(wire.a), sizeof value);
            sums[i] += (double)value;
            break;
        }
    }
    samples++;
}

void bench_end_step(void)
{
    for (unsigned i = 0; i < bench->output_count; i++) {
        uint8_t kind = bench->output_wires[i].kind;
        if (samples || kind == WIRE_STEPS)
            bench->outputs[i] = kind == WIRE_DUTY || kind == WIRE_FROM_PROBE ? sums[i] / samples : sums[i];
    }
}

bench_health bench_i2c_select(uint8_t address)
{
    bench_health found = BENCH_ABSENT;
    selected = address % ADDRESSES;
    addressed = false;
    for (unsigned i = 0; i < bench->input_count; i++) {
        bench_wire wire = bench->input_wires[i];
        if (wire.kind == WIRE_I2C_HEALTH && health[wire.a] == BENCH_HUNG)
            return BENCH_HUNG;
        if (wire.kind == WIRE_I2C_HEALTH && wire.a == address)
            found = (bench_health)health[selected];
    }
    return found;
}

void bench_i2c_put(uint8_t byte)
{
    if (addressed)
        bench->registers[selected][pointers[selected]++] = byte;
    else
        pointers[selected] = byte;
    addressed = true;
}

uint8_t bench_i2c_get(void)
{
    return bench->registers[selected][pointers[selected]++];
}
