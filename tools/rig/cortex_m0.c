/* A Cortex-M0+ core. Unicorn runs the instructions; time, sleep and interrupts are modelled here.
 *
 * Time advances a basic block at a time, and one interrupt never preempts another.
 */
#include "rp2040.h"

#include <unicorn/unicorn.h>

/* About 130 million instructions a second, as an RP2040 at 200 MHz runs from RAM. */
#define INSTRUCTIONS_PER_CYCLE 11
#define WFI 0xbf30
#define EXCEPTION_RETURN 0xfffffff9
#define FIRST_IRQ_EXCEPTION 16
#define THUMB_STATE BIT(24)
#define STACK_WAS_PADDED BIT(9)

enum { NVIC_ISER = 0xe000e100, NVIC_ICER = 0xe000e180, VTOR = 0xe000ed08, AIRCR = 0xe000ed0c };
enum { SYSRESETREQ = 2 };

static const int stacked[8] = {UC_ARM_REG_R0, UC_ARM_REG_R1, UC_ARM_REG_R2, UC_ARM_REG_R3,
                               UC_ARM_REG_R12, UC_ARM_REG_LR, UC_ARM_REG_PC, UC_ARM_REG_XPSR};

static uc_engine *uc;
static uint64_t instructions, last_instruction; /* the clock, and where this run must stop */
static int has_crashed;
static struct {
    uint32_t pc, vector_table, enabled, requested;
    int is_asleep, in_handler, is_returning, wants_reset;
} core;
static struct { uint32_t address, size; uint8_t *bytes; } memories[8];
static struct registers { uint32_t address; reader_t *reader; writer_t *writer; } registers[8];

uint64_t chip_cycle(void) { return instructions / INSTRUCTIONS_PER_CYCLE; }
int chip_alive(void) { return !has_crashed; }

static uint32_t get(int name)
{
    uint32_t value = 0;
    uc_reg_read(uc, name, &value);
    return value;
}

static void set(int name, uint32_t value) { uc_reg_write(uc, name, &value); }

static void *memory_at(uint32_t address)
{
    for (int i = 0; i < COUNT(memories); i++)
        if (address - memories[i].address < memories[i].size)
            return memories[i].bytes + (address - memories[i].address);
    fprintf(stderr, "delta-rig: the CPU crashed: there is no memory at %#x\n", address);
    exit(1);
}

/* ---- Interrupts -------------------------------------------------------- */

void request_interrupt(int irq, int level)
{
    core.requested = level ? core.requested | BIT(irq) : core.requested & ~BIT(irq);
}

static int can_interrupt(void)
{
    return core.requested & core.enabled && !core.in_handler && !get(UC_ARM_REG_PRIMASK);
}

static void enter_interrupt(void)
{
    int exception = FIRST_IRQ_EXCEPTION + __builtin_ctz(core.requested & core.enabled);
    uint32_t sp = get(UC_ARM_REG_SP), top = (sp - sizeof stacked) & ~7, *frame = memory_at(top);
    for (int i = 0; i < COUNT(stacked); i++)
        frame[i] = get(stacked[i]);
    frame[6] = core.pc;
    frame[7] |= THUMB_STATE | (sp & 4 ? STACK_WAS_PADDED : 0);
    set(UC_ARM_REG_SP, top);
    set(UC_ARM_REG_LR, EXCEPTION_RETURN);
    set(UC_ARM_REG_IPSR, exception);
    core.pc = *(uint32_t *)memory_at(core.vector_table + 4 * exception) & ~1;
    core.in_handler = 1;
    core.is_asleep = 0;
    instructions += COUNT(stacked);
}

static void leave_interrupt(void)
{
    uint32_t sp = get(UC_ARM_REG_SP), *frame = memory_at(sp);
    for (int i = 0; i < 6; i++)
        set(stacked[i], frame[i]);
    core.pc = frame[6] & ~1;
    set(UC_ARM_REG_APSR_NZCV, frame[7]);
    set(UC_ARM_REG_IPSR, 0);
    set(UC_ARM_REG_SP, sp + sizeof stacked + (frame[7] & STACK_WAS_PADDED ? 4 : 0));
    core.in_handler = core.is_returning = 0;
    instructions += COUNT(stacked);
}

static uint32_t system_read(uint32_t address) { return address == VTOR ? core.vector_table : 0; }

static void system_write(uint32_t address, uint32_t value)
{
    if (address == NVIC_ISER) {
        core.enabled |= value;
    } else if (address == NVIC_ICER) {
        core.enabled &= ~value;
    } else if (address == VTOR) {
        core.vector_table = value;
    } else if (address == AIRCR && value & BIT(SYSRESETREQ)) {
        core.wants_reset = 1;
        stop_core_by(0);
    }
}

/* ---- Running ----------------------------------------------------------- */

static void before_block(uc_engine *, uint64_t address, uint32_t size, void *)
{
    core.pc = address;
    /* As on the chip, "cpsie; wfi" reaches the wfi before a waiting interrupt is taken. */
    if (*(uint16_t *)memory_at(address) == WFI) {
        core.pc += 2;
        core.is_asleep = 1;
        uc_emu_stop(uc);
    } else if (instructions >= last_instruction || can_interrupt()) {
        uc_emu_stop(uc);
    } else {
        instructions += size / 2;
    }
}

static void on_exception(uc_engine *, uint32_t number, void *)
{
    core.is_returning = core.in_handler && (get(UC_ARM_REG_PC) | 1) == EXCEPTION_RETURN;
    if (!core.is_returning) {
        fprintf(stderr, "delta-rig: the CPU crashed near %#x: exception %u\n", core.pc, number);
        has_crashed = 1;
    }
    uc_emu_stop(uc);
}

void stop_core_by(uint64_t cycle)
{
    if (cycle < last_instruction / INSTRUCTIONS_PER_CYCLE)
        last_instruction = cycle * INSTRUCTIONS_PER_CYCLE;
}

int run_core(uint64_t end)
{
    last_instruction = end * INSTRUCTIONS_PER_CYCLE;
    while (instructions < last_instruction && !has_crashed) {
        if (can_interrupt())
            enter_interrupt();
        if (core.is_asleep) {
            instructions = last_instruction;
            break;
        }
        uc_err error = uc_emu_start(uc, core.pc | 1, 0, 0, 0);
        if (core.is_returning) {
            leave_interrupt();
        } else if (error) {
            fprintf(stderr, "delta-rig: the CPU crashed near %#x: %s\n", core.pc, uc_strerror(error));
            has_crashed = 1;
        }
    }
    return core.wants_reset;
}

void start_core(uint32_t vector_table)
{
    const uint32_t *vectors = memory_at(vector_table);
    memset(&core, 0, sizeof core);
    core.vector_table = vector_table;
    core.pc = vectors[1] & ~1;
    set(UC_ARM_REG_IPSR, 0);
    set(UC_ARM_REG_PRIMASK, 0);
    set(UC_ARM_REG_SP, vectors[0]);
}

/* ---- The address space ------------------------------------------------- */

static void require(uc_err error)
{
    if (error)
        die("Unicorn: %s", uc_strerror(error));
}

void map_memory(uint32_t address, uint32_t size, void *bytes)
{
    static int count;
    memories[count++] = (typeof(memories[0])){address, size, bytes};
    require(uc_mem_map_ptr(uc, address, size, UC_PROT_ALL, bytes));
}

static uint64_t read_register(uc_engine *, uint64_t offset, unsigned, void *block)
{
    const struct registers *these = block;
    return these->reader((these->address + offset) & ~3) >> 8 * (offset & 3);
}

static void write_register(uc_engine *, uint64_t offset, unsigned, uint64_t value, void *block)
{
    const struct registers *these = block;
    these->writer((these->address + offset) & ~3, value << 8 * (offset & 3));
}

void map_registers(uint32_t address, uint32_t size, reader_t *reader, writer_t *writer)
{
    static int count;
    struct registers *these = &registers[count++];
    *these = (struct registers){address, reader, writer};
    require(uc_mmio_map(uc, address, size, read_register, these, write_register, these));
}

void create_core(void)
{
    uc_hook hook;
    require(uc_open(UC_ARCH_ARM, UC_MODE_THUMB | UC_MODE_MCLASS, &uc));
    require(uc_ctl_exits_enable(uc)); /* with none set, no address ends a run */
    require(uc_hook_add(uc, &hook, UC_HOOK_BLOCK, before_block, NULL, 1, 0));
    require(uc_hook_add(uc, &hook, UC_HOOK_INTR, on_exception, NULL, 1, 0));
    map_registers(0xe000e000, 0x1000, system_read, system_write);
}
