/* An ADXL345 on the effector, from its datasheet. The effector is a mass on a spring behind the nozzle. */
#include "rig.h"

#define G 9806.65        /* mm/s^2 */
#define DAMPING 0.06
#define CLOCK_SHARE 0.99 /* the chip's own oscillator is not exact */
#define SUBSTEPS 4
#define FIFO 32

enum { DEVID = 0x00, BW_RATE = 0x2c, POWER_CTL = 0x2d, DATA_FORMAT = 0x31, DATAX0 = 0x32, DATAZ1 = 0x37,
       FIFO_CTL = 0x38, FIFO_STATUS = 0x39, READ = 0x80, MULTIPLE = 0x40 };

static uint8_t registers[64] = {[DEVID] = 0xe5, [BW_RATE] = 0x0a};
static int16_t fifo[FIFO][3];
static int first, waiting, substep;
static double position[3], speed[3], next_cycle;
static long samples, overruns;
static struct { int selected, count, address, command, has_read_data; } transfer;

static int is_measuring(void) { return registers[POWER_CTL] & BIT(3); }

static void take_sample(const double accel[3])
{
    static const double counts_per_g[3] = {265, 265, 256};
    int shift = registers[DATA_FORMAT] & BIT(3) ? 0 : registers[DATA_FORMAT] & 3;
    if (waiting == (registers[FIFO_CTL] >> 6 ? FIFO : 1)) {
        first = (first + 1) % FIFO;
        waiting--;
        overruns++;
    }
    for (int i = 0; i < 3; i++) {
        double counts = (accel[i] / G + (i == 2)) * counts_per_g[i] / (1 << shift) + 6 * (drand48() - 0.5);
        fifo[(first + waiting) % FIFO][i] = fmax(-4096, fmin(4095, round(counts)));
    }
    waiting++;
    samples++;
}

static void catch_up(void)
{
    if (!is_measuring())
        return;
    double rate = CLOCK_SHARE * 3200 / (1 << (15 - (registers[BW_RATE] & 15)));
    int substeps = SUBSTEPS * 3200 / rate;
    double step = 1 / rate / substeps, omega = 2 * M_PI * opt.ringing, accel[3];
    for (; next_cycle <= chip_cycle(); next_cycle += step * chip_hz) {
        for (int i = 0; i < 3; i++) {
            accel[i] = omega * omega * (nozzle_position(i) - position[i]) - 2 * DAMPING * omega * speed[i];
            speed[i] += accel[i] * step;
            position[i] += speed[i] * step;
        }
        if (++substep % substeps == 0)
            take_sample(accel);
    }
}

static uint8_t read_register(int address)
{
    if (address == FIFO_STATUS)
        return waiting;
    if (address < DATAX0 || address > DATAZ1)
        return registers[address];
    transfer.has_read_data = 1;
    return fifo[first][(address - DATAX0) / 2] >> 8 * (address & 1);
}

static void write_register(int address, uint8_t value)
{
    if (address == POWER_CTL && !is_measuring()) {
        next_cycle = chip_cycle();
        for (int i = 0; i < 3; i++) {
            position[i] = nozzle_position(i);
            speed[i] = 0;
        }
    }
    if (address == FIFO_CTL && !(value >> 6))
        waiting = 0;
    if (address != DEVID)
        registers[address] = value;
}

/* Call this before any pin change is acted on, so that the effector feels each step at its time. */
void select_accelerometer(int selected)
{
    catch_up();
    if (selected == transfer.selected)
        return;
    if (transfer.has_read_data && waiting) {
        first = (first + 1) % FIFO;
        waiting--;
    }
    memset(&transfer, 0, sizeof transfer);
    transfer.selected = selected;
}

uint8_t exchange_with_accelerometer(uint8_t byte, int mode)
{
    if (!opt.ringing || !transfer.selected || mode != 3)
        return 0xff;
    if (!transfer.count++) {
        transfer.command = byte;
        transfer.address = byte & 0x3f;
        return 0;
    }
    int address = transfer.address;
    transfer.address = (address + !!(transfer.command & MULTIPLE)) & 0x3f;
    if (transfer.command & READ)
        return read_register(address);
    write_register(address, byte);
    return 0;
}

void report_accelerometer(void)
{
    LIST("accelerometer_samples_and_overruns", "%.0f", 2, i ? overruns : samples);
}
