/* An RP2040 on a board with four TMC2209 drivers, pinned as BigTreeTech's SKR Pico.
 *
 * The timer, the pins and the ADC are modelled from the datasheet. Other registers keep
 * what is written to them, and clocks are ready as soon as they are asked for.
 */
#include "rp2040.h"

const uint64_t chip_hz = 12000000; /* the timer, which the firmware runs straight from the crystal */

#define USB_POLL_CYCLES (chip_hz / 10000)

/* ---- Wiring ------------------------------------------------------------ */

static const struct { int step, dir, enable; } motor_pins[4] = {
    {11, 10, 12}, {6, 5, 7}, {19, 28, 2}, {14, 13, 15}};
static const int switch_pins[4] = {4, 3, 25, 22};  /* A, B, C, probe */
static const int power_pins[4] = {23, 21, 17, 18}; /* heaters, fans */
enum { UART_TX_PIN = 8, UART_RX_PIN = 9, SUPPLY_PIN = 20, STRIP_PIN = 24, PINS = 30 };
enum { BED_ADC = 0, HOTEND_ADC = 1, THERMOMETER_ADC = 4 }; /* gpio26, gpio27 and the chip's own */

/* ---- Registers --------------------------------------------------------- */

enum { FLASH = 0x10000000, SSI = 0x18000000, RAM = 0x20000000, APB = 0x40000000, APB_SIZE = 0x70000,
       USB_MEMORY = 0x50100000, USB_REGISTERS = 0x50110000 };
enum { CHIP_ID = 0x40000000, CLK_REF_CTRL = 0x40008030, CLK_REF_SELECTED = 0x40008038,
       CLK_SYS_CTRL = 0x4000803c, CLK_SYS_SELECTED = 0x40008044,
       RESET = 0x4000c000, RESET_DONE = 0x4000c008, IO_BANK0 = 0x40014000, PADS_BANK0 = 0x4001c000,
       XOSC_STATUS = 0x40024004, PLL_SYS_CS = 0x40028000, PLL_USB_CS = 0x4002c000,
       ADC_CS = 0x4004c000, ADC_RESULT = 0x4004c004,
       TIMEHW = 0x40054000, ALARM0 = 0x40054010, TIMERAWL = 0x40054028, TIMER_INTR = 0x40054034 };
enum { SIO = 0xd0000000, GPIO_IN = SIO + 4, GPIO_OUT = SIO + 0x10, GPIO_OE = SIO + 0x20 };
enum { FUNCTION_SIO = 5, PAD_PULL_UP = 3, ADC_READY = 8 };

static uint8_t rom[0x4000], flash[2 << 20], ram[264 << 10];
static uint32_t apb[APB_SIZE / 4], gpio_out, gpio_oe, sio_pins, vector_table;
static uint64_t timer_zero, alarm_due, usb_due;

#define REG(address) (apb[(((address) - APB) & ~0x3000) / 4])

/* ---- Pins -------------------------------------------------------------- */

static int driven_high(int pin) { return (sio_pins & gpio_oe & gpio_out) >> pin & 1; }
static int driven_low(int pin) { return (sio_pins & gpio_oe & ~gpio_out) >> pin & 1; }

static void outputs_changed(void)
{
    set_motor_supply(!faulty(F_SUPPLY) && (!opt.switched_supply || driven_high(SUPPLY_PIN)));
    for (int i = 0; i < 4; i++) {
        int step = driven_high(motor_pins[i].step) ? 1 : driven_low(motor_pins[i].step) ? 0 : FLOATING;
        set_driver_pins(i, step, driven_high(motor_pins[i].dir), driven_low(motor_pins[i].enable));
        set_power(i, driven_high(power_pins[i]));
    }
    set_driver_uart_level(!driven_low(UART_TX_PIN));
    set_strip_level(driven_high(STRIP_PIN));
}

/* An input reads its own pull-up setting unless a switch or a driver grounds it. */
static uint32_t input_levels(void)
{
    uint32_t levels = 0;
    for (int pin = 0; pin < PINS; pin++)
        levels |= (REG(PADS_BANK0 + 4 + 4 * pin) >> PAD_PULL_UP & 1) << pin;
    for (int i = 0; i < 4; i++)
        if (switch_grounds_pin(i))
            levels &= ~BIT(switch_pins[i]);
    levels = (levels & ~BIT(UART_RX_PIN)) | driver_uart_level() << UART_RX_PIN;
    return (levels & ~gpio_oe) | (gpio_out & gpio_oe);
}

static uint32_t sio_read(uint32_t address)
{
    return address == GPIO_IN ? input_levels() : address == GPIO_OUT ? gpio_out
         : address == GPIO_OE ? gpio_oe : 0;
}

/* GPIO_OUT and GPIO_OE are each followed by registers that set, clear and flip their bits. */
static void sio_write(uint32_t address, uint32_t value)
{
    if (address < GPIO_OUT || address >= GPIO_OE + 0x10)
        return;
    uint32_t *bits = address < GPIO_OE ? &gpio_out : &gpio_oe;
    const uint32_t results[4] = {value, *bits | value, *bits & ~value, *bits ^ value};
    *bits = results[address >> 2 & 3];
    outputs_changed();
}

static void select_function(int pin, int function)
{
    sio_pins = function == FUNCTION_SIO ? sio_pins | BIT(pin) : sio_pins & ~BIT(pin);
    outputs_changed();
}

/* ---- Timer, ADC and clocks --------------------------------------------- */

static uint32_t timer_ticks(void) { return chip_cycle() - timer_zero; }

static uint32_t adc_counts(int channel)
{
    double share = channel == HOTEND_ADC ? sensor_share(0) : channel == BED_ADC ? sensor_share(1)
                 : channel == THERMOMETER_ADC ? 0.706 / 3.3 /* 27 C */ : 1;
    return fmin(4095, round(4096 * share));
}

static uint32_t apb_read(uint32_t address)
{
    switch (address) {
    case TIMERAWL: return timer_ticks();
    case ADC_CS: return REG(ADC_CS) | BIT(ADC_READY);
    case ADC_RESULT: return adc_counts(REG(ADC_CS) >> 12 & 7);
    case CHIP_ID: return 0x20002927; /* revision B2 */
    case CLK_REF_SELECTED: return BIT(REG(CLK_REF_CTRL) & 3);
    case CLK_SYS_SELECTED: return BIT(REG(CLK_SYS_CTRL) & 1);
    case RESET_DONE: return ~REG(RESET);
    case XOSC_STATUS: case PLL_SYS_CS: case PLL_USB_CS: return REG(address) | BIT(31);
    default: return REG(address);
    }
}

static void apb_write(uint32_t address, uint32_t value)
{
    value = REG(address) = aliased_write(address, REG(address), value);
    address &= ~0x3000;
    if (address == ALARM0) {
        alarm_due = chip_cycle() + (uint32_t)(value - timer_ticks());
        stop_core_by(alarm_due);
    } else if (address == TIMER_INTR) {
        request_interrupt(IRQ_TIMER, 0);
    } else if (address == TIMEHW) {
        timer_zero = chip_cycle();
        note_clock_zero();
    } else if (address - IO_BANK0 < 8 * PINS && address & 4) {
        select_function((address - IO_BANK0) / 8, value & 0x1f);
    }
}

/* ---- Booting ----------------------------------------------------------- */

/* The flash chip's interface is never busy, and each byte read from it is 2: a status that the
 * second-stage loader accepts, and as good a serial number as any. */
static uint32_t ssi_read(uint32_t address) { return address == SSI + 0x28 ? 0x0e : 2; }
static void ssi_write(uint32_t, uint32_t) {}

/* The boot ROM is only a table lookup, which finds a function that does nothing. */
static void write_rom(void)
{
    enum { LOOKUP_POINTER = 0x18, LOOKUP = 0x20, NOTHING = 0x22, THUMB = 1 };
    const uint16_t code[] = {0x2000 | NOTHING | THUMB /* movs r0, # */, 0x4770 /* bx lr */};
    memcpy(rom + LOOKUP, code, sizeof code);
    rom[LOOKUP_POINTER] = LOOKUP | THUMB;
}

static void load_flash(const char *path)
{
    Elf32_Ehdr header;
    Elf32_Phdr segment;
    FILE *file = fopen(path, "rb");
    if (!file || fread(&header, sizeof header, 1, file) != 1)
        die("%s cannot be read", path);
    for (int i = 0; i < header.e_phnum; i++) {
        if (fseek(file, header.e_phoff + i * header.e_phentsize, SEEK_SET)
            || fread(&segment, sizeof segment, 1, file) != 1)
            die("%s is cut short", path);
        if (segment.p_type != PT_LOAD || !segment.p_filesz)
            continue;
        uint64_t offset = (uint32_t)(segment.p_paddr - FLASH);
        if (offset + segment.p_filesz > sizeof flash || fseek(file, segment.p_offset, SEEK_SET)
            || fread(flash + offset, segment.p_filesz, 1, file) != 1)
            die("%s is not an ELF file for the RP2040", path);
        if (!vector_table) /* at the start of flash, 256 bytes of second-stage loader come first */
            vector_table = offset ? segment.p_paddr : FLASH + 0x100;
    }
    fclose(file);
    if (!vector_table)
        die("%s holds no program", path);
}

static void boot(double boot_loader_s)
{
    memset(apb, 0, sizeof apb);
    REG(RESET) = ~0;
    gpio_out = gpio_oe = sio_pins = 0;
    alarm_due = NEVER;
    outputs_changed();
    reset_usb(chip_cycle() + boot_loader_s * chip_hz);
    start_core(vector_table);
}

void reset_chip(void)
{
    note_reset();
    boot(opt.boot);
}

void load_chip(const char *path)
{
    load_flash(path);
    write_rom();
    create_core();
    map_memory(RAM, sizeof ram, ram);
    map_memory(FLASH, sizeof flash, flash);
    map_memory(0, sizeof rom, rom);
    map_memory(USB_MEMORY, sizeof usb_memory, usb_memory);
    map_registers(USB_REGISTERS, 0x4000, usb_read, usb_write);
    map_registers(APB, APB_SIZE, apb_read, apb_write);
    map_registers(SIO, 0x1000, sio_read, sio_write);
    map_registers(SSI, 0x1000, ssi_read, ssi_write);
    boot(0);
}

/* ---- Running ----------------------------------------------------------- */

static uint64_t earlier(uint64_t one, uint64_t other) { return one < other ? one : other; }

void run_chip(uint64_t end)
{
    outputs_changed(); /* a fault may have begun or ended */
    while (chip_cycle() < end && chip_alive()) {
        if (run_core(earlier(end, earlier(alarm_due, usb_due))))
            reset_chip();
        if (chip_cycle() >= alarm_due) {
            alarm_due = NEVER;
            request_interrupt(IRQ_TIMER, 1);
        }
        if (chip_cycle() >= usb_due) {
            usb_due = chip_cycle() + USB_POLL_CYCLES;
            poll_usb();
        }
    }
}

void report_chip(void)
{
    fputs(", \"pins\": \"", stdout);
    for (int pin = 0; pin < PINS; pin++)
        putchar(driven_high(pin) ? '1' : driven_low(pin) ? '0' : 'z');
    putchar('"');
    report_drivers();
}
