/* What the RP2040's files share. */
#include "rig.h"

enum { IRQ_TIMER = 0, IRQ_USB = 5 };

/* ---- cortex_m0.c ------------------------------------------------------- */

typedef uint32_t reader_t(uint32_t address);
typedef void writer_t(uint32_t address, uint32_t value);

void create_core(void);
void map_memory(uint32_t address, uint32_t size, void *memory);
void map_registers(uint32_t address, uint32_t size, reader_t *reader, writer_t *writer);
void start_core(uint32_t vector_table);
void request_interrupt(int irq, int level);
/* Stops early if the firmware asks for a reset, and then returns true. */
int run_core(uint64_t end);
void stop_core_by(uint64_t cycle);

/* ---- rp2040_usb.c ------------------------------------------------------ */

extern uint8_t usb_memory[4096];

void reset_usb(uint64_t hidden_until);
reader_t usb_read;
writer_t usb_write;
void poll_usb(void);

/* ---- tmc2209.c: four drivers, A, B, C and the extruder, on one UART ---- */

enum { FLOATING = -1 };

void set_motor_supply(int on);
void set_driver_pins(int motor, int step, int dir, int enable_low);
void set_driver_uart_level(int level);
int driver_uart_level(void);
void report_drivers(void);

/* The value that a write leaves in a register: each has three aliases that flip, set or clear bits. */
static inline uint32_t aliased_write(uint32_t address, uint32_t old, uint32_t value)
{
    const uint32_t results[4] = {value, old ^ value, old | value, old & ~value};
    return results[address >> 12 & 3];
}
