/* An ATmega2560 at 16 MHz on a Trigorilla/RAMPS board.
 *
 * libsimavr supplies the CPU core and the watchdog. Timer 1, UART 0, the ADC,
 * the ports and interrupt entry are modelled here from the datasheet, because
 * simavr 1.6 gets two things wrong that tightly timed firmware depends on: a
 * write to TIFR1 clears every flag, and "sei; nop; cli" admits no interrupt.
 */
#include "rig.h"

#include <stdarg.h>

#include <simavr/avr_watchdog.h>
#include <simavr/sim_avr.h>
#include <simavr/sim_core.h>
#include <simavr/sim_elf.h>

#define REG(addr) (avr->data[addr])

const uint64_t chip_hz = 16000000;
static avr_t *avr;

/* ---- Wiring ------------------------------------------------------------ */

/* A port is three registers in a row: PINx, DDRx, PORTx. */
enum { PA = 0x20, PB = 0x23, PC = 0x26, PD = 0x29, PE = 0x2c, PF = 0x2f, PG = 0x32,
       PH = 0x100, PJ = 0x103, PK = 0x106, PL = 0x109 };
typedef struct { uint16_t port, bit; } pin_t;

static const struct { pin_t step, dir, enable; } motor_pins[4] = {
    {{PF, 0}, {PF, 1}, {PD, 7}}, {{PF, 6}, {PF, 7}, {PF, 2}},  /* A, B */
    {{PL, 3}, {PL, 1}, {PK, 0}}, {{PA, 4}, {PA, 6}, {PA, 2}}}; /* C, extruder */
static const pin_t switch_pins[4] = {{PE, 4}, {PJ, 0}, {PD, 2}, {PD, 3}}; /* A B C probe */
static const pin_t power_pins[4] = {{PB, 4}, {PH, 5}, {PH, 6}, {PL, 5}};  /* heaters, fans */
static const pin_t strip_pin = {PG, 5}, accelerometer_pin = {PL, 0};
enum { HOTEND_ADC = 13 }; /* PK5; the bed is the next channel, PK6 */

static int driven_high(pin_t p) { return (REG(p.port + 1) & REG(p.port + 2)) >> p.bit & 1; }
static int driven_low(pin_t p) { return (REG(p.port + 1) & ~REG(p.port + 2)) >> p.bit & 1; }

/* ---- Ports ------------------------------------------------------------- */

static void outputs_changed(void)
{
    static int step_level[4];
    select_accelerometer(driven_low(accelerometer_pin));
    for (int i = 0; i < 4; i++) {
        int level = driven_high(motor_pins[i].step);
        set_motor_enabled(i, driven_low(motor_pins[i].enable));
        if (level && !step_level[i])
            step_motor(i, driven_high(motor_pins[i].dir) ? -1 : 1);
        step_level[i] = level;
        set_power(i, driven_high(power_pins[i]));
    }
    set_strip_level(driven_high(strip_pin));
}

static void port_write(avr_t *, avr_io_addr_t addr, uint8_t value, void *)
{
    REG(addr) = value;
    outputs_changed();
}

static void port_toggle(avr_t *, avr_io_addr_t addr, uint8_t value, void *)
{
    REG(addr + 2) ^= value;
    outputs_changed();
}

/* An input reads its own pull-up setting unless a closed switch grounds it. */
static uint8_t port_read(avr_t *, avr_io_addr_t addr, void *)
{
    uint8_t value = REG(addr + 2);
    for (int i = 0; i < 4; i++)
        if (switch_pins[i].port == addr && switch_grounds_pin(i))
            value &= ~BIT(switch_pins[i].bit) | REG(addr + 1);
    return value;
}

/* ---- SPI --------------------------------------------------------------- */

enum { SPCR = 0x4c, SPSR, SPDR, SPI2X = 0, CPHA = 2, SPIF = 7 };
static uint64_t spi_done = NEVER;

static void spi_write(avr_t *, avr_io_addr_t, uint8_t value, void *)
{
    static const unsigned dividers[4] = {4, 16, 64, 128};
    spi_done = avr->cycle + 8 * (dividers[REG(SPCR) & 3] >> (REG(SPSR) & BIT(SPI2X)));
    REG(SPDR) = exchange_with_accelerometer(value, REG(SPCR) >> CPHA & 3);
}

static uint8_t spi_status(avr_t *, avr_io_addr_t, void *)
{
    return (REG(SPSR) & BIT(SPI2X)) | (avr->cycle >= spi_done) << SPIF;
}

/* ---- Timer 1, UART 0 and the ADC --------------------------------------- */

enum { TIFR1 = 0x36, WDTCSR = 0x60, TIMSK1 = 0x6f, ADCL = 0x78, ADCH, ADCSRA, ADCSRB, ADMUX,
       TCCR1A = 0x80, TCCR1B, TCNT1L = 0x84, TCNT1H, OCR1AL = 0x88,
       UCSR0A = 0xc0, UCSR0B, UBRR0L = 0xc4, UBRR0H, UDR0 };
enum { U2X = 1, RXEN = 4, UDRE = 5, TXC = 6, RXC = 7, ADIE = 3, ADIF = 4, ADSC = 6, ADEN = 7 };

/* The first four events are numbered as their flags in TIFR1. */
enum { E_OVERFLOW, E_MATCH_A, E_MATCH_B, E_MATCH_C, E_RX, E_TX, E_ADC, EVENTS };
static uint64_t due[EVENTS], next_due;
static int wanted_vector; /* most urgent interrupt requested by these three, or 0 */

static struct { uint64_t since; unsigned start, divider; uint8_t latch; } timer;
static struct { uint8_t fifo[2], held, shifting; int waiting; long overruns; } uart;

/* Recompute the next event and the interrupt request after any change. */
static void settle(void)
{
    next_due = NEVER;
    for (int e = 0; e < EVENTS; e++)
        if (due[e] < next_due)
            next_due = due[e];
    unsigned t = REG(TIFR1) & REG(TIMSK1), u = REG(UCSR0A) & REG(UCSR0B), a = REG(ADCSRA);
    wanted_vector = t & BIT(E_MATCH_A) ? 17 : t & BIT(E_MATCH_B) ? 18 : t & BIT(E_MATCH_C) ? 19
                  : t & BIT(E_OVERFLOW) ? 20 : u & BIT(RXC) ? 25 : u & BIT(UDRE) ? 26
                  : u & BIT(TXC) ? 27 : a & BIT(ADIF) && a & BIT(ADIE) ? 29 : 0;
}

static uint64_t timer_ticks(void)
{
    return timer.divider ? (avr->cycle - timer.since) / timer.divider : 0;
}

/* A flag rises on the tick that takes the counter past its value. */
static void timer_plan(void)
{
    uint64_t ticks = timer_ticks();
    for (int e = E_OVERFLOW; e <= E_MATCH_C; e++) {
        int ocr = OCR1AL + 2 * (e - E_MATCH_A);
        uint16_t value = e == E_OVERFLOW ? 0xffff : REG(ocr) | REG(ocr + 1) << 8;
        uint64_t tick = ticks + (uint16_t)(value - timer.start - ticks) + 1;
        due[e] = timer.divider ? timer.since + tick * timer.divider : NEVER;
    }
}

static uint8_t timer_read(avr_t *, avr_io_addr_t addr, void *)
{
    if (addr == TCNT1H)
        return timer.latch;
    uint16_t count = timer.start + timer_ticks();
    timer.latch = count >> 8;
    return count;
}

static void timer_write(avr_t *, avr_io_addr_t addr, uint8_t value, void *)
{
    static const unsigned dividers[8] = {0, 1, 8, 64, 256, 1024};
    if (addr == TIFR1) {
        REG(addr) &= ~value;
    } else if (addr == TIMSK1) {
        REG(addr) = value;
    } else if (addr == TCCR1A || addr == TCCR1B) {
        if (value & (addr == TCCR1A ? 0x03 : 0x18))
            fputs("delta-rig: timer 1 is modelled in normal mode only\n", stderr);
        REG(addr) = value;
        timer.start += timer_ticks();
        timer.since = avr->cycle;
        timer.divider = dividers[REG(TCCR1B) & 7];
    } else if (addr & 1) { /* a high byte waits in the latch for its low byte */
        timer.latch = value;
    } else if (addr == TCNT1L) {
        timer.start = timer.latch << 8 | value;
        timer.since = avr->cycle;
        note_clock_zero();
    } else {
        REG(addr) = value;
        REG(addr + 1) = timer.latch;
    }
    timer_plan();
    settle();
}

/* Ten bits (8N1) at the baud rate the firmware has set. */
static uint64_t byte_cycles(void)
{
    return 10 * (REG(UCSR0A) & BIT(U2X) ? 8 : 16) * ((REG(UBRR0H) << 8 | REG(UBRR0L)) + 1);
}

/* Start the next incoming byte, no sooner than the host wrote it. */
static void rx_plan(uint64_t line_free)
{
    uint64_t written = next_byte_written();
    due[E_RX] = written == NEVER ? NEVER
              : (written > line_free ? written : line_free) + byte_cycles();
}

static void rx_done(uint64_t when)
{
    uint8_t byte = take_from_host();
    if (uart.waiting == COUNT(uart.fifo)) {
        uart.overruns++;
    } else if (REG(UCSR0B) & BIT(RXEN)) {
        uart.fifo[uart.waiting++] = byte;
        REG(UCSR0A) |= BIT(RXC);
    }
    rx_plan(when);
}

static void tx_start(uint64_t when)
{
    uart.shifting = uart.held;
    REG(UCSR0A) |= BIT(UDRE);
    due[E_TX] = when + byte_cycles();
}

static void tx_done(uint64_t when)
{
    send_to_host(uart.shifting);
    if (REG(UCSR0A) & BIT(UDRE))
        REG(UCSR0A) |= BIT(TXC);
    else
        tx_start(when);
}

static uint8_t uart_read(avr_t *, avr_io_addr_t, void *)
{
    uint8_t byte = uart.fifo[0];
    uart.fifo[0] = uart.fifo[1];
    if (uart.waiting && !--uart.waiting)
        REG(UCSR0A) &= ~BIT(RXC);
    settle();
    return byte;
}

static void uart_write(avr_t *, avr_io_addr_t addr, uint8_t value, void *)
{
    if (addr == UCSR0A) {
        REG(addr) = (REG(addr) & 0xe0 & ~(value & BIT(TXC))) | (value & BIT(U2X));
    } else if (addr != UDR0) {
        REG(addr) = value;
    } else if (REG(UCSR0A) & BIT(UDRE)) {
        uart.held = value;
        REG(UCSR0A) &= ~BIT(UDRE);
        if (due[E_TX] == NEVER)
            tx_start(avr->cycle);
    }
    settle();
}

static void adc_write(avr_t *, avr_io_addr_t, uint8_t value, void *)
{
    if (value & BIT(ADEN) && value & BIT(ADSC) && due[E_ADC] == NEVER)
        due[E_ADC] = avr->cycle + (13 << (value & 7 ? value & 7 : 1));
    REG(ADCSRA) = (value & ~(BIT(ADIF) | BIT(ADSC))) | (REG(ADCSRA) & ~value & BIT(ADIF))
                | (due[E_ADC] != NEVER) << ADSC;
    settle();
}

static void adc_done(void)
{
    int heater = ((REG(ADMUX) & 7) | (REG(ADCSRB) & 8)) - HOTEND_ADC;
    int counts = heater < 0 || heater > 1 ? 1023 : fmin(1023, round(1024 * sensor_share(heater)));
    REG(ADCL) = counts;
    REG(ADCH) = counts >> 8;
    REG(ADCSRA) = (REG(ADCSRA) & ~BIT(ADSC)) | BIT(ADIF);
}

static void run_events(void)
{
    for (int e = 0; e < EVENTS; e++) {
        uint64_t when = due[e];
        if (when > avr->cycle)
            continue;
        due[e] = NEVER;
        if (e == E_RX) {
            rx_done(when);
        } else if (e == E_TX) {
            tx_done(when);
        } else if (e == E_ADC) {
            adc_done();
        } else {
            REG(TIFR1) |= BIT(e);
            due[e] = when + 0x10000ull * timer.divider;
        }
    }
    settle();
}

/* ---- The chip ---------------------------------------------------------- */

static void reset_peripherals(void)
{
    for (int e = 0; e < EVENTS; e++)
        due[e] = NEVER;
    memset(&timer, 0, sizeof timer);
    uart.waiting = 0;
    REG(UCSR0A) = BIT(UDRE);
    REG(UCSR0B) = 0;
    rx_plan(avr->cycle);
    outputs_changed();
    settle();
}

static void after_reset(void)
{
    note_reset();
    reset_peripherals();
}

void reset_chip(void)
{
    avr_reset(avr);
    after_reset();
}

/* simavr keeps counting the old period when a running watchdog gets a new one. */
static void watchdog_written(avr_t *, avr_io_addr_t, uint8_t, void *)
{
    avr_ioctl(avr, AVR_IOCTL_WATCHDOG_RESET, NULL);
}

/* Replace simavr's handlers for the registers first..last. */
static void take_over(int first, int last, avr_io_read_t reader, avr_io_write_t writer)
{
    for (int addr = first; addr <= last; addr++) {
        avr->io[AVR_DATA_TO_IO(addr)].r.c = reader;
        avr->io[AVR_DATA_TO_IO(addr)].w.c = writer;
    }
}

/* simavr's own messages must stay off stdout, which carries the JSON. */
static void log_errors(avr_t *, const int level, const char *format, va_list args)
{
    if (level == LOG_ERROR)
        vfprintf(stderr, format, args);
}

void load_chip(const char *path)
{
    static elf_firmware_t firmware;
    static const int ports[] = {PA, PB, PC, PD, PE, PF, PG, PH, PJ, PK, PL};
    Elf32_Ehdr header;
    FILE *file = fopen(path, "rb");
    if (!file)
        die("%s: %m", path);
    if (fread(&header, sizeof header, 1, file) != 1 || memcmp(header.e_ident, ELFMAG, SELFMAG)
        || header.e_machine != EM_AVR || (header.e_flags & 0x7f) != 6 /* avr6 family */)
        die("%s is not an ELF file for the ATmega2560", path);
    fclose(file);
    avr_global_logger_set(log_errors);
    if (elf_read_firmware(path, &firmware) || !firmware.flashsize)
        die("%s holds no program", path);
    avr = avr_make_mcu_by_name("atmega2560");
    avr_init(avr);
    avr_loadcode(avr, firmware.flash, firmware.flashsize, firmware.flashbase);
    avr->frequency = chip_hz;

    for (int i = 0; i < COUNT(ports); i++) {
        take_over(ports[i], ports[i], port_read, port_toggle);
        take_over(ports[i] + 1, ports[i] + 2, NULL, port_write);
    }
    take_over(TIFR1, TIFR1, NULL, timer_write);
    take_over(TIMSK1, TIMSK1, NULL, timer_write);
    take_over(TCCR1A, TCCR1B, NULL, timer_write);
    take_over(TCNT1L, TCNT1H, timer_read, timer_write);
    take_over(OCR1AL, OCR1AL + 5, NULL, timer_write);
    take_over(UCSR0A, UBRR0H, NULL, uart_write);
    take_over(UDR0, UDR0, uart_read, uart_write);
    take_over(ADCL, ADMUX, NULL, NULL);
    take_over(ADCSRA, ADCSRA, NULL, adc_write);
    take_over(SPSR, SPSR, spi_status, NULL);
    take_over(SPDR, SPDR, NULL, spi_write);
    avr_register_io_write(avr, WDTCSR, watchdog_written, NULL);
    reset_peripherals();
}

static void enter_interrupt(void)
{
    int vector = wanted_vector;
    if (vector <= 20)
        REG(TIFR1) &= ~BIT(vector == 20 ? E_OVERFLOW : vector - 16);
    else if (vector == 27)
        REG(UCSR0A) &= ~BIT(TXC);
    else if (vector == 29)
        REG(ADCSRA) &= ~BIT(ADIF);
    _avr_push_addr(avr, avr->pc);
    avr_sreg_set(avr, S_I, 0);
    avr->pc = vector * avr->vector_size;
    avr->state = cpu_Running;
    avr->cycle += 5;
    run_events();
}

/* Cycles from now in which nothing can happen to an idle CPU. */
static uint64_t quiet_cycles(uint64_t end)
{
    if (next_due < end)
        end = next_due;
    if (avr->cycle_timers.timer && avr->cycle_timers.timer->when < end)
        end = avr->cycle_timers.timer->when;
    return end > avr->cycle ? end - avr->cycle : 0;
}

/* Called just after "sei". A tight loop around "sei; nop; cli" that comes back
 * with the same registers is waiting for an interrupt: jump over whole turns
 * of it. This keeps the timing exact and leaves the host's CPU mostly free. */
static void skip_idle_turns(uint64_t end)
{
    static const uint8_t nop_cli[4] = {0x00, 0x00, 0xf8, 0x94};
    static uint8_t registers[32];
    static uint64_t last;
    static avr_flashaddr_t last_pc;
    if (memcmp(avr->flash + avr->pc, nop_cli, sizeof nop_cli))
        return;
    uint64_t turn = avr->cycle - last, quiet = quiet_cycles(end);
    if (avr->pc == last_pc && turn <= 12 && quiet && !memcmp(registers, avr->data, 32))
        avr->cycle += (quiet - 1) / turn * turn;
    memcpy(registers, avr->data, 32);
    last = avr->cycle;
    last_pc = avr->pc;
}

uint64_t chip_cycle(void) { return avr->cycle; }
int chip_has_port(void) { return 1; } /* a separate chip makes it, which a reset leaves alone */
void report_chip(void)
{
    printf(", \"uart_overruns\": %ld", uart.overruns);
    report_accelerometer();
}

int chip_alive(void) { return avr->state == cpu_Running || avr->state == cpu_Sleeping; }

void run_chip(uint64_t end)
{
    if (due[E_RX] == NEVER)
        rx_plan(avr->cycle);
    settle();
    while (avr->cycle < end && chip_alive()) {
        int were_enabled = avr->sreg[S_I];
        if (avr->state == cpu_Running)
            avr->pc = avr_run_one(avr);
        else
            avr->cycle += wanted_vector && were_enabled ? 1 : quiet_cycles(end);
        if (avr->cycle >= next_due)
            run_events();
        if (avr->cycle_timers.timer && avr->cycle >= avr->cycle_timers.timer->when) {
            avr_cycle_timer_process(avr);
            if (avr->run != avr_callback_run_raw) { /* how simavr's watchdog asks for a reset */
                avr->run(avr);
                after_reset();
            }
        }
        if (!avr->sreg[S_I])
            continue;
        int other_request = avr->interrupts.pending.read != avr->interrupts.pending.write;
        if (!were_enabled) { /* exactly one more instruction runs after sei or reti */
            if (!wanted_vector && !other_request)
                skip_idle_turns(end);
        } else if (other_request) {
            avr->interrupt_state = 1;
            avr_service_interrupts(avr);
        } else if (wanted_vector) {
            enter_interrupt();
        }
    }
}
