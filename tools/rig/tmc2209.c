/* Four TMC2209 stepper drivers on one UART, as the datasheet describes them. Their logic runs
 * from the motor supply, so without it they are silent and forget their settings. */
#include "rp2040.h"

enum { GCONF, GSTAT, IFCNT, NODECONF, IHOLD_IRUN = 0x10, MSCNT = 0x6a, CHOPCONF = 0x6c,
       DRV_STATUS = 0x6f, PWMCONF, REGISTERS = 0x80 };
enum { SHAFT = 3, MSTEP_REG_SELECT = 7 };                   /* in GCONF */
enum { WAS_RESET, DRV_ERR };                                /* in GSTAT */
enum { TOFF_MASK = 15, MRES_SHIFT = 24, DEDGE = 29 };       /* in CHOPCONF */
enum { OTPW, OT, S2GA };                                    /* in DRV_STATUS */
enum { SYNC = 0x05, MASTER = 0xff, WRITE = 0x80, READ_BYTES = 4, DATAGRAM_BYTES = 8 };
enum { FRAME_BITS = 10, IDLE_BITS = 63 };

/* The printer counts sixteenths of a full step, and a driver 256ths. */
#define FINEST_PER_STEP 16

static const int addresses[4] = {0, 2, 1, 3};
/* The address pins also choose the resolution, until GCONF says otherwise: 8, 32, 64 or 16. */
static const int resolution_by_pins[4] = {5, 3, 2, 4};

static struct driver {
    uint32_t registers[REGISTERS];
    int step_level, enable_low, has_shorted, finest;
} drivers[4];
static int is_supplied;

/* ---- Power stage ------------------------------------------------------- */

void set_motor_supply(int on)
{
    if (on == is_supplied)
        return;
    is_supplied = on;
    for (struct driver *driver = drivers; driver < drivers + 4; driver++) {
        memset(driver->registers, 0, sizeof driver->registers);
        driver->registers[GCONF] = 0x101;
        driver->registers[GSTAT] = BIT(WAS_RESET);
        driver->registers[IHOLD_IRUN] = 0x11f10;
        driver->registers[CHOPCONF] = 0x10000053;
        driver->registers[PWMCONF] = 0xc10d0024;
        driver->has_shorted = 0;
    }
}

/* A short switches the bridges off, and stays flagged until ENN or TOFF disables the driver. */
static void update_bridges(int motor)
{
    struct driver *driver = &drivers[motor];
    int is_on = is_supplied && driver->enable_low && driver->registers[CHOPCONF] & TOFF_MASK;
    int is_hot = faulty(F_DRIVER_HOT + motor);
    driver->has_shorted = is_on && (driver->has_shorted || faulty(F_DRIVER_SHORT + motor));
    driver->registers[DRV_STATUS] = driver->has_shorted << S2GA | is_hot << OT | is_hot << OTPW;
    if (driver->has_shorted || is_hot)
        driver->registers[GSTAT] |= BIT(DRV_ERR);
    set_motor_enabled(motor, is_on && !driver->has_shorted && !is_hot);
}

static void take_step(int motor, int direction)
{
    struct driver *driver = &drivers[motor];
    uint32_t *registers = driver->registers;
    int resolution = registers[GCONF] & BIT(MSTEP_REG_SELECT) ? registers[CHOPCONF] >> MRES_SHIFT & 15
                   : resolution_by_pins[addresses[motor]];
    int finest = direction * (1 << resolution);
    registers[MSCNT] = (registers[MSCNT] + finest) & 1023;
    driver->finest += registers[GCONF] & BIT(SHAFT) ? -finest : finest;
    while (abs(driver->finest) >= FINEST_PER_STEP) {
        int sign = driver->finest > 0 ? 1 : -1;
        step_motor(motor, sign);
        driver->finest -= sign * FINEST_PER_STEP;
    }
}

void set_driver_pins(int motor, int step, int dir, int enable_low)
{
    struct driver *driver = &drivers[motor];
    driver->enable_low = enable_low;
    update_bridges(motor);
    if (step == FLOATING)
        step = 0; /* a reset lets go of the pin and of ENN at once, which loses no step */
    else if (step != driver->step_level && (step || driver->registers[CHOPCONF] & BIT(DEDGE)))
        take_step(motor, dir ? -1 : 1);
    driver->step_level = step;
}

void report_drivers(void)
{
    printf(", \"motor_supply\": %d", is_supplied);
    LIST("gconf", "%.0f", 4, drivers[i].registers[GCONF]);
    LIST("ihold_irun", "%.0f", 4, drivers[i].registers[IHOLD_IRUN]);
    LIST("chopconf", "%.0f", 4, drivers[i].registers[CHOPCONF]);
}

/* ---- UART -------------------------------------------------------------- */

/* A request is kept as the times of its edges, since its own first bits give its rate. */
static struct { uint64_t edges[DATAGRAM_BYTES * FRAME_BITS]; int count; double bit_cycles; } request;
static struct { uint8_t bytes[DATAGRAM_BYTES]; uint64_t start; double bit_cycles; } reply;

static uint8_t crc(const uint8_t *bytes, int count)
{
    uint8_t sum = 0;
    for (int bit = 0; bit < 8 * count; bit++)
        sum = sum << 1 ^ (sum >> 7 != (bytes[bit / 8] >> bit % 8 & 1) ? 0x07 : 0);
    return sum;
}

static int request_level(double cycle)
{
    int edges = 0;
    while (edges < request.count && request.edges[edges] <= cycle)
        edges++;
    return !(edges & 1);
}

/* The bytes whose last data bit has begun; `end` is when the last one's stop bit is over. */
static int decode_request(uint8_t *bytes, uint64_t *end)
{
    int count = 0;
    double bit = request.bit_cycles, earliest = 0;
    for (int edge = 0; edge < request.count && count < DATAGRAM_BYTES; edge += 2) {
        uint64_t start = request.edges[edge];
        if (start < earliest || chip_cycle() < start + 8.5 * bit)
            continue;
        bytes[count] = 0;
        for (int i = 0; i < 8; i++)
            bytes[count] |= request_level(start + (i + 1.5) * bit) << i;
        count++;
        earliest = start + 9.5 * bit;
        *end = start + FRAME_BITS * bit;
    }
    return count;
}

static void write_register(int motor, int address, uint32_t value)
{
    uint32_t *registers = drivers[motor].registers;
    registers[address] = address == GSTAT ? registers[GSTAT] & ~value : value;
    registers[IFCNT] = (registers[IFCNT] + 1) & 0xff;
    update_bridges(motor);
}

static void answer(int motor, int address, uint64_t request_end, double bit_cycles)
{
    const uint32_t *registers = drivers[motor].registers;
    uint32_t value = registers[address];
    const uint8_t bytes[] = {SYNC, MASTER, address, value >> 24, value >> 16, value >> 8, value};
    int delay_bits = 8 * ((registers[NODECONF] >> 8 & 15) | 1);
    memcpy(reply.bytes, bytes, sizeof bytes);
    reply.bytes[sizeof bytes] = crc(bytes, sizeof bytes);
    reply.bit_cycles = bit_cycles;
    /* The firmware samples in step with its own request, so a reply that works is between its beats. */
    reply.start = request_end + (delay_bits + 0.5) * bit_cycles;
}

static void obey_if_whole(void)
{
    uint8_t bytes[DATAGRAM_BYTES];
    uint64_t end = 0;
    int count = request.bit_cycles ? decode_request(bytes, &end) : 0;
    if (count < READ_BYTES || count < (bytes[2] & WRITE ? DATAGRAM_BYTES : READ_BYTES) || chip_cycle() < end)
        return;
    double bit_cycles = request.bit_cycles;
    memset(&request, 0, sizeof request);
    if ((bytes[0] & 0x0f) != SYNC || crc(bytes, count - 1) != bytes[count - 1] || !is_supplied)
        return;
    for (int motor = 0; motor < 4; motor++) {
        if (bytes[1] != addresses[motor] || faulty(F_DRIVER_MUTE + motor))
            continue;
        if (bytes[2] & WRITE)
            write_register(motor, bytes[2] & ~WRITE,
                           (uint32_t)bytes[3] << 24 | bytes[4] << 16 | bytes[5] << 8 | bytes[6]);
        else
            answer(motor, bytes[2], end, bit_cycles);
    }
}

void set_driver_uart_level(int level)
{
    obey_if_whole();
    if (level == !(request.count & 1))
        return;
    uint64_t now = chip_cycle();
    double idle_cycles = request.bit_cycles ? IDLE_BITS * request.bit_cycles : chip_hz / 1000;
    if (request.count == COUNT(request.edges)
        || (!level && request.count && now - request.edges[request.count - 1] > idle_cycles))
        memset(&request, 0, sizeof request);
    request.edges[request.count++] = now;
    if (request.count == 5) /* the start bit and the first three of the sync nibble, 1010 */
        request.bit_cycles = (now - request.edges[0]) / 4.0;
}

int driver_uart_level(void)
{
    obey_if_whole();
    double bit = floor(((double)chip_cycle() - reply.start) / reply.bit_cycles);
    if (!(bit >= 0 && bit < DATAGRAM_BYTES * FRAME_BITS))
        return !(request.count & 1); /* one wire carries both ways */
    int frame = 1 << 9 | reply.bytes[(int)bit / FRAME_BITS] << 1;
    return frame >> (int)bit % FRAME_BITS & 1;
}
