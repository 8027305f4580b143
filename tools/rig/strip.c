/* A strip of WS2812 LEDs, which reads each bit from the length of a high pulse. */
#include "rig.h"

#define SHORTEST_ONE_S 550e-9 /* between the datasheet's zero and its one */
#define LATCH_S 50e-6

static uint8_t shown[1024], arriving[sizeof shown];
static unsigned shown_length, bits;
static long frames;
static uint64_t last_edge;
static int is_high;

static double level_seconds(void) { return (double)(chip_cycle() - last_edge) / chip_hz; }

/* After a quiet spell, the LEDs that got new bytes show them. The others stay as they were. */
static void latch_if_quiet(void)
{
    if (is_high || !bits || level_seconds() < LATCH_S)
        return;
    memcpy(shown, arriving, bits / 8);
    if (bits / 8 > shown_length)
        shown_length = bits / 8;
    bits = 0;
    frames++;
}

void set_strip_level(int level)
{
    if (level == is_high)
        return;
    latch_if_quiet();
    if (is_high && bits / 8 < sizeof arriving) {
        arriving[bits / 8] = arriving[bits / 8] << 1 | (level_seconds() >= SHORTEST_ONE_S);
        bits++;
    }
    is_high = level;
    last_edge = chip_cycle();
}

void report_strip(void)
{
    latch_if_quiet();
    printf(", \"strip_frames\": %ld, \"strip_bytes\": \"", frames);
    for (unsigned i = 0; i < shown_length; i++)
        printf("%02x", shown[i]);
    putchar('"');
}
