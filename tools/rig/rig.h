/* delta-rig: an emulated board wired to a simulated linear-delta printer. See README.md.
 *
 * A rig is main.c, printer.c and strip.c with one chip's files. It knows nothing of the
 * firmware's protocol; it sees pins and bytes.
 */
#define _GNU_SOURCE
#include <elf.h>
#include <math.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define NEVER UINT64_MAX
#define BIT(n) (1u << (n))
#define COUNT(a) ((int)(sizeof(a) / sizeof((a)[0])))

/* ---- main.c: settings, faults, the trace and the line to the host ------ */

extern struct options {
    double seconds, skip, ppm, noise, seed, probe, radius_error, arm_error;
    double ringing, boot, port_forbidden, port_locked;
    double start[3], endstop_error[3], angle_error[3], tau[2], rise[2];
    const char *pty, *trace;
    int trace_serial, switched_supply;
} opt;

/* Sensors and heaters have an entry for the hotend and the bed, switches for A, B, C and
 * the probe, drivers for A, B, C and the extruder. */
enum { F_LOOSE = 0, F_OPEN = 2, F_SHORT = 4, F_HEATER = 6, F_SWITCH = 8, F_PLUG = 12, F_SUPPLY,
       F_DRIVER_MUTE, F_DRIVER_SHORT = F_DRIVER_MUTE + 4, F_DRIVER_HOT = F_DRIVER_SHORT + 4,
       FAULTS = F_DRIVER_HOT + 4 };
enum { T_STEP = 0, T_ENABLE = 4, T_POWER = 8, T_SWITCH = 12,
       T_RESET = 16, T_CLOCK_ZERO, T_TO_BOARD, T_TO_HOST };

void die(const char *format, ...);
int faulty(int fault);
void trace(int channel, int value);
void note_reset(void);
void note_clock_zero(void);
uint64_t next_byte_written(void); /* the cycle at which the host wrote it, or NEVER */
uint8_t take_from_host(void);
void send_to_host(uint8_t byte);

void print_list(const char *name, const char *format, int count, const double *values);
#define LIST(name, format, count, item) do { \
        double values[count]; \
        for (int i = 0; i < count; i++) \
            values[i] = item; \
        print_list(name, format, count, values); \
    } while (0)

/* ---- printer.c: mechanics and heat ------------------------------------- */

#define OVERTRAVEL 2.0 /* mm from the switch point to the frame */

void build_frame(void);
void set_motor_enabled(int motor, int enabled);
void step_motor(int motor, int direction);
int switch_grounds_pin(int index); /* A, B, C, probe */
void set_power(int load, int on);  /* hotend, bed, part fan, hotend fan */
double sensor_share(int heater);   /* of the ADC's reference voltage */
double nozzle_position(int axis);
void report_printer(void);

/* ---- adxl345.c: an accelerometer on a ringing effector ----------------- */

void select_accelerometer(int selected);
uint8_t exchange_with_accelerometer(uint8_t byte, int spi_mode);
void report_accelerometer(void);

/* ---- strip.c: WS2812 LEDs ---------------------------------------------- */

void set_strip_level(int level);
void report_strip(void);

/* ---- The chip ---------------------------------------------------------- */

extern const uint64_t chip_hz; /* cycles a second: the rate of the firmware's clock */

void load_chip(const char *path);
uint64_t chip_cycle(void);
void run_chip(uint64_t end);
void reset_chip(void);
int chip_alive(void);
int chip_has_port(void); /* whether the host can see its serial port */
void report_chip(void);
