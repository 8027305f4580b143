/* The RP2040's USB controller, with a computer on the other end that enumerates the device
 * and then carries its two bulk endpoints to the serial port. */
#include "rp2040.h"

#define DEBOUNCE_CYCLES (chip_hz / 10) /* USB 2.0, 7.1.7.3: the wait after a device attaches */
#define PACKET_BYTES 64

enum { SIE_CTRL = 0x4c, SIE_STATUS = 0x50, BUFF_STATUS = 0x58, INTR = 0x8c, INTE = 0x90, INTS = 0x98 };
enum { PULLUP_EN = 16, SETUP_REC = 17, BUS_RESET = 19 };              /* in SIE_CTRL and SIE_STATUS */
enum { INT_BUFF_STATUS = 4, INT_BUS_RESET = 12, INT_SETUP_REQ = 16 }; /* in INTR */
enum { ENABLE = 31, DOUBLE_BUFFERED = 30, TYPE_SHIFT = 26, BULK = 2 }; /* in an endpoint's control */
enum { FULL = 15, AVAILABLE = 10, LENGTH_MASK = 0x3ff };               /* in a buffer's control */
enum { SET_ADDRESS = 5, SET_CONFIGURATION = 9 };

/* A pipe is an endpoint and a direction: twice its number, plus one if it runs from the computer. */
enum { CONTROL_IN, FIRST_DATA_PIPE = 2, PIPES = 32 };

uint8_t usb_memory[4096];
static uint32_t registers[0x1000 / 4];
static enum { DETACHED, ATTACHED, ADDRESSING, CONFIGURING, CONFIGURED } stage;
static uint64_t hidden_until, attached_at;
static int next_buffer[PIPES];

#define REG(offset) (registers[(offset) / 4])

int chip_has_port(void) { return stage == CONFIGURED; }

static uint32_t raw_interrupts(void)
{
    return !!REG(BUFF_STATUS) << INT_BUFF_STATUS | (REG(SIE_STATUS) >> BUS_RESET & 1) << INT_BUS_RESET
         | (REG(SIE_STATUS) >> SETUP_REC & 1) << INT_SETUP_REQ;
}

static void update_interrupt(void) { request_interrupt(IRQ_USB, (raw_interrupts() & REG(INTE)) != 0); }

uint32_t usb_read(uint32_t address)
{
    uint32_t offset = address & 0xfff;
    return offset == INTR ? raw_interrupts() : offset == INTS ? raw_interrupts() & REG(INTE) : REG(offset);
}

void usb_write(uint32_t address, uint32_t value)
{
    uint32_t offset = address & 0xfff;
    if (offset == SIE_STATUS || offset == BUFF_STATUS)
        REG(offset) &= ~value;
    else
        REG(offset) = aliased_write(address, REG(offset), value);
    update_interrupt();
}

void reset_usb(uint64_t until)
{
    memset(registers, 0, sizeof registers);
    stage = DETACHED;
    hidden_until = until;
}

/* ---- Packets ----------------------------------------------------------- */

static uint32_t endpoint_control(int pipe)
{
    return pipe < FIRST_DATA_PIPE ? 0 : *(uint32_t *)(usb_memory + 4 * pipe);
}

static uint16_t *buffer_control(int pipe)
{
    return (uint16_t *)(usb_memory + 0x80 + 4 * pipe) + next_buffer[pipe];
}

static void finish_packet(int pipe, uint16_t control)
{
    *buffer_control(pipe) = control & ~BIT(AVAILABLE);
    next_buffer[pipe] ^= endpoint_control(pipe) >> DOUBLE_BUFFERED & 1;
    REG(BUFF_STATUS) |= BIT(pipe);
}

static void carry_packet(int pipe)
{
    uint16_t control = *buffer_control(pipe);
    if (!(control & BIT(AVAILABLE)))
        return;
    uint8_t *data = usb_memory + (endpoint_control(pipe) & 0xfc0) + PACKET_BYTES * next_buffer[pipe];
    int length = 0, most = fmin(control & LENGTH_MASK, PACKET_BYTES);
    if (pipe & 1) {
        while (length < most && next_byte_written() <= chip_cycle())
            data[length++] = take_from_host();
        if (length)
            finish_packet(pipe, (control & ~LENGTH_MASK) | BIT(FULL) | length);
    } else {
        while (length < most)
            send_to_host(data[length++]);
        finish_packet(pipe, control & ~BIT(FULL));
    }
}

/* ---- Enumeration ------------------------------------------------------- */

static void send_request(uint8_t request)
{
    const uint8_t setup[8] = {0, request, 1}; /* address 1, or configuration 1 */
    memcpy(usb_memory, setup, sizeof setup);
    REG(SIE_STATUS) |= BIT(SETUP_REC);
}

/* A request without data ends with an empty packet from the device. */
static int is_request_done(void)
{
    uint16_t control = *buffer_control(CONTROL_IN);
    if (REG(SIE_STATUS) & BIT(SETUP_REC) || !(control & BIT(AVAILABLE)))
        return 0;
    finish_packet(CONTROL_IN, control & ~BIT(FULL));
    return 1;
}

void poll_usb(void)
{
    if (faulty(F_PLUG) || !(REG(SIE_CTRL) & BIT(PULLUP_EN)) || chip_cycle() < hidden_until) {
        stage = DETACHED;
        while (next_byte_written() != NEVER)
            take_from_host();
    } else if (stage == DETACHED) {
        REG(SIE_STATUS) |= BIT(BUS_RESET);
        attached_at = chip_cycle();
        stage = ATTACHED;
    } else if (stage == ATTACHED && chip_cycle() > attached_at + DEBOUNCE_CYCLES) {
        send_request(SET_ADDRESS);
        stage = ADDRESSING;
    } else if (stage == ADDRESSING && is_request_done()) {
        send_request(SET_CONFIGURATION);
        stage = CONFIGURING;
    } else if (stage == CONFIGURING && is_request_done()) {
        memset(next_buffer, 0, sizeof next_buffer);
        stage = CONFIGURED;
    } else if (stage == CONFIGURED) {
        for (int pipe = FIRST_DATA_PIPE; pipe < PIPES; pipe++)
            if (endpoint_control(pipe) & BIT(ENABLE) && (endpoint_control(pipe) >> TYPE_SHIFT & 3) == BULK)
                carry_packet(pipe);
    }
    update_interrupt();
}
