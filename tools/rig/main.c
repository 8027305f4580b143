/* The rig's outside: its command line, its serial port, its pace and its reports. */
#include "rig.h"

#include <fcntl.h>
#include <getopt.h>
#include <poll.h>
#include <signal.h>
#include <stdarg.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <termios.h>
#include <time.h>
#include <unistd.h>

void die(const char *format, ...)
{
    va_list args;
    va_start(args, format);
    fputs("delta-rig: ", stderr);
    vfprintf(stderr, format, args);
    fputc('\n', stderr);
    va_end(args);
    exit(2);
}

/* ---- Settings and faults ----------------------------------------------- */

struct options opt = {.seconds = 600, .seed = 1, .probe = NAN, .start = {60, 45, 30},
                      .tau = {100, 300}, .rise = {400, 130}};

static const char *const fault_name[FAULTS] = {
    "hotend-loose", "bed-loose", "hotend-open", "bed-open",
    "hotend-short", "bed-short", "hotend-dead", "bed-dead",
    "endstop-a", "endstop-b", "endstop-c", "probe", "plug", "supply",
    "driver-a-mute", "driver-b-mute", "driver-c-mute", "driver-e-mute",
    "driver-a-short", "driver-b-short", "driver-c-short", "driver-e-short",
    "driver-a-hot", "driver-b-hot", "driver-c-hot", "driver-e-hot"};
static struct { double from, until; } fault_time[FAULTS];

/* Board time in seconds; zero is the moment the pty opens (after --skip). */
static double board_time(void) { return (double)chip_cycle() / chip_hz - opt.skip; }

int faulty(int fault)
{
    return fault_time[fault].until > 0 && board_time() >= fault_time[fault].from
        && board_time() < fault_time[fault].until;
}

/* NAME[@FROM][+DURATION], with FROM counted from `origin`. */
static void schedule_fault(const char *text, double origin)
{
    size_t length = strcspn(text, "@+");
    char *rest = (char *)text + length;
    double from = *rest == '@' ? strtod(rest + 1, &rest) : 0;
    double duration = *rest == '+' ? strtod(rest + 1, &rest) : INFINITY;
    for (int i = 0; i < FAULTS && !*rest && from >= 0 && duration >= 0; i++) {
        if (strncmp(text, fault_name[i], length) || fault_name[i][length])
            continue;
        fault_time[i].from = origin + from;
        fault_time[i].until = origin + from + duration;
        return;
    }
    die("bad fault %s (see --help)", text);
}

/* A pipe on standard input gives a fault a line, counted from now. */
static void read_faults(void)
{
    static char line[80];
    static int length;
    for (char letter; read(STDIN_FILENO, &letter, 1) == 1;) {
        if (letter != '\n' && length < COUNT(line) - 1) {
            line[length++] = letter;
            continue;
        }
        line[length] = '\0';
        length = 0;
        schedule_fault(line, board_time());
    }
}

/* ---- Trace ------------------------------------------------------------- */

static FILE *trace_file;
static int resets;
static uint64_t clock_zero;

void trace(int channel, int value)
{
    if (!trace_file)
        return;
    uint8_t record[10] = {[8] = channel, [9] = value};
    for (int i = 0; i < 8; i++)
        record[i] = chip_cycle() >> 8 * i;
    fwrite(record, sizeof record, 1, trace_file);
}

void note_reset(void)
{
    resets++;
    trace(T_RESET, 1);
}

void note_clock_zero(void)
{
    clock_zero = chip_cycle();
    trace(T_CLOCK_ZERO, 1);
}

/* ---- The line ---------------------------------------------------------- */

/* Bytes between the pty and the chip; each incoming one has its time of writing. */
#define LINE 4096
static struct { uint8_t byte; uint64_t written; } incoming[LINE];
static uint8_t outgoing[LINE];
static unsigned long in_head, in_tail, out_length, out_total, garbled;

static uint8_t cross_wire(int channel, uint8_t byte)
{
    if (drand48() < opt.noise) {
        byte ^= BIT(lrand48() & 7);
        garbled++;
    }
    if (opt.trace_serial)
        trace(channel, byte);
    return byte;
}

uint64_t next_byte_written(void)
{
    return in_tail == in_head ? NEVER : incoming[in_tail % LINE].written;
}

uint8_t take_from_host(void) { return cross_wire(T_TO_BOARD, incoming[in_tail++ % LINE].byte); }

void send_to_host(uint8_t byte)
{
    if (out_length < LINE)
        outgoing[out_length++] = cross_wire(T_TO_HOST, byte);
    out_total++;
}

/* ---- The port ---------------------------------------------------------- */

/* The far end stays open here too, so that hosts can come and go. */
static struct { int master, slave, count; double appeared; int is_forbidden, is_locked; }
    port = {.master = -1};

static void open_port(void)
{
    struct termios mode;
    struct stat old;
    port.master = posix_openpt(O_RDWR | O_NOCTTY | O_NONBLOCK);
    if (port.master < 0 || grantpt(port.master) || unlockpt(port.master))
        die("cannot make a pty: %m");
    const char *name = ptsname(port.master);
    port.slave = open(name, O_RDWR | O_NOCTTY);
    if (port.slave < 0 || tcgetattr(port.slave, &mode))
        die("cannot open the pty: %m");
    cfmakeraw(&mode);
    tcsetattr(port.slave, TCSANOW, &mode);
    port.appeared = board_time();
    port.is_forbidden = port.count && opt.port_forbidden && !fchmod(port.slave, 0);
    port.is_locked = port.count && opt.port_locked && !flock(port.slave, LOCK_EX);
    port.count++;
    /* Replace a link left by a killed rig, and nothing else. */
    char target[64] = "";
    if (readlink(opt.pty, target, sizeof target - 1) > 0 && !strncmp(target, "/dev/pts/", 9)
        && (stat(opt.pty, &old) || !strcmp(target, name)))
        unlink(opt.pty);
    if (symlink(name, opt.pty))
        die("%s: %m", opt.pty);
}

static void close_port(void)
{
    if (port.master < 0)
        return;
    unlink(opt.pty);
    close(port.master);
    close(port.slave);
    port.master = -1;
}

/* The port comes and goes with the plug and the chip, each time as a new device. */
static void update_port(void)
{
    if (faulty(F_PLUG) || !chip_has_port())
        close_port();
    else if (port.master < 0)
        open_port();
    else if (port.is_forbidden && board_time() > port.appeared + opt.port_forbidden)
        port.is_forbidden = fchmod(port.slave, 0600);
    else if (port.is_locked && board_time() > port.appeared + opt.port_locked)
        port.is_locked = flock(port.slave, LOCK_UN);
}

/* ---- Pace and reports -------------------------------------------------- */

static volatile sig_atomic_t got_stop, got_report, got_reset;
static double started, worst_lag;

static void on_signal(int number)
{
    *(number == SIGUSR1 ? &got_report : number == SIGUSR2 ? &got_reset : &got_stop) = 1;
}

static double seconds_on(clockid_t clock)
{
    struct timespec t;
    clock_gettime(clock, &t);
    return t.tv_sec + t.tv_nsec * 1e-9;
}

static double wall_time(void) { return seconds_on(CLOCK_MONOTONIC) - started; }

void print_list(const char *name, const char *format, int count, const double *values)
{
    printf(", \"%s\": [", name);
    for (int i = 0; i < count; i++) {
        fputs(i ? ", " : "", stdout);
        printf(isfinite(values[i]) ? format : "null", values[i]);
    }
    putchar(']');
}

static void report(const char *reason)
{
    printf("{\"reason\": \"%s\", \"seconds\": %.4f, \"cycle\": %llu, \"clock_zero_cycle\": %llu"
           ", \"clock_hz\": %llu", reason, board_time(), (unsigned long long)chip_cycle(),
           (unsigned long long)clock_zero, (unsigned long long)chip_hz);
    report_printer();
    report_strip();
    report_chip();
    printf(", \"resets\": %d, \"ports\": %d, \"bytes_to_board\": %lu, \"bytes_to_host\": %lu"
           ", \"bytes_garbled\": %lu, \"worst_lag_ms\": %.2f, \"cpu_seconds\": %.2f}\n",
           resets, port.count, in_tail, out_total, garbled, worst_lag * 1e3,
           seconds_on(CLOCK_PROCESS_CPUTIME_ID));
    if (trace_file && fflush(trace_file))
        die("%s: %m", opt.trace);
    fflush(stdout);
}

/* The chip follows the wall clock and never leads it. Input is stamped with the
 * wall time, so when the rig falls behind, the host sees a slow serial line and
 * not a wrong clock, and a late command never appears to have been on time. */
static const char *run_paced(void)
{
    struct stat input;
    int takes_faults = !fstat(STDIN_FILENO, &input) && S_ISFIFO(input.st_mode)
                    && !fcntl(STDIN_FILENO, F_SETFL, O_NONBLOCK);
    const uint64_t origin = chip_cycle(), slice = chip_hz / 1000;
    while (!got_stop && chip_alive()) {
        uint8_t bytes[LINE];
        update_port();
        ssize_t got = read(port.master, bytes, LINE - (in_head - in_tail));
        double wall = wall_time();
        if (wall >= opt.seconds)
            return "time";
        uint64_t now = origin + wall * chip_hz * (1 + opt.ppm * 1e-6);
        for (ssize_t i = 0; i < got; i++, in_head++) {
            incoming[in_head % LINE].byte = bytes[i];
            incoming[in_head % LINE].written = now;
        }

        worst_lag = fmax(worst_lag, ((double)now - chip_cycle()) / chip_hz);
        run_chip(now < chip_cycle() + slice ? now : chip_cycle() + slice);
        if (out_length && write(port.master, outgoing, out_length) < 0) {
            /* Nobody is reading: the bytes are lost, as on a real line. */
        }
        out_length = 0;

        if (got_reset) {
            got_reset = 0;
            reset_chip();
        }
        if (chip_cycle() >= now) {
            int wants_report = got_report; /* a fault written before the signal is read first */
            if (takes_faults)
                read_faults();
            if (wants_report) {
                got_report = 0;
                report("snapshot");
            }
            struct pollfd line = {port.master, in_head - in_tail < LINE ? POLLIN : 0, 0};
            ppoll(&line, 1, &(struct timespec){0, 400000}, NULL);
        }
    }
    return chip_alive() ? "signal" : "cpu-crashed";
}

/* ---- Command line ------------------------------------------------------ */

static const struct {
    const char *name;
    double *values;
    int count;
    double min, max;
    const char *help;
} numeric[] = {
    {"seconds", &opt.seconds, 1, 0, 86400, "S      stop after S seconds (600)"},
    {"start", opt.start, 3, -OVERTRAVEL, 500, "A,B,C    mm below each endstop (60,45,30)"},
    {"endstop-error", opt.endstop_error, 3, -50, 50, "A,B,C  mm above nominal"},
    {"angle-error", opt.angle_error, 3, -20, 20, "A,B,C    degrees anticlockwise"},
    {"radius-error", &opt.radius_error, 1, -50, 50, "MM      added to 134.4"},
    {"arm-error", &opt.arm_error, 1, -50, 50, "MM         added to 269"},
    {"probe", &opt.probe, 1, -10, 100, "MM       fit a probe that triggers at this nozzle height"},
    {"ringing", &opt.ringing, 1, 5, 200, "HZ     fit an ADXL345 to an effector that rings at HZ (ATmega2560)"},
    {"tau", opt.tau, 2, 0.1, 1e5, "H,B        hotend and bed time constants, s (100,300)"},
    {"rise", opt.rise, 2, 0, 1000, "H,B       final rise at full power, K (400,130)"},
    {"skip", &opt.skip, 1, 0, 3600, "S         run S board seconds flat out before opening the pty"},
    {"boot", &opt.boot, 1, 0, 600, "S         a USB chip's boot loader takes this long after a reset"},
    {"port-forbidden", &opt.port_forbidden, 1, 0, 600, "S  a port that comes back has mode 000 this long"},
    {"port-locked", &opt.port_locked, 1, 0, 600, "S     a port that comes back is locked this long"},
    {"ppm", &opt.ppm, 1, -5e4, 5e4, "N          crystal error, parts per million"},
    {"noise", &opt.noise, 1, 0, 1, "P        chance that a serial byte has a bit flipped"},
    {"seed", &opt.seed, 1, 0, 2e9, "N         seed for --noise (1)"},
};

static void usage(FILE *to, int status)
{
    fputs("usage: delta-rig FIRMWARE.elf --pty PATH [options]\n"
          "  --trace FILE     record steps and pin changes\n"
          "  --trace-serial   record the serial bytes there too\n"
          "  --switched-supply  a pin switches the motor supply\n", to);
    for (int i = 0; i < COUNT(numeric); i++)
        fprintf(to, "  --%s %s\n", numeric[i].name, numeric[i].help);
    fputs("  --fault NAME[@S][+D]  from second S (0), for D seconds; repeatable:", to);
    for (int i = 0; i < FAULTS; i++)
        fprintf(to, "%s %s", i % 5 ? "" : "\n   ", fault_name[i]);
    fputc('\n', to);
    exit(status);
}

static int parse_numbers(const char *text, double *values, int count, double min, double max)
{
    for (int i = 0; i < count; i++) {
        char *end;
        values[i] = strtod(text, &end);
        if (end == text || *end != (i < count - 1 ? ',' : '\0')
            || !(values[i] >= min && values[i] <= max))
            return 0;
        text = end + 1;
    }
    return 1;
}

static const char *parse_arguments(int argc, char **argv)
{
    struct option options[6 + COUNT(numeric) + 1] = {
        {"pty", 1, NULL, 'p'}, {"trace", 1, NULL, 't'}, {"trace-serial", 0, NULL, 's'},
        {"fault", 1, NULL, 'f'}, {"switched-supply", 0, NULL, 'w'}, {"help", 0, NULL, 'h'}};
    for (int i = 0; i < COUNT(numeric); i++)
        options[6 + i] = (struct option){numeric[i].name, 1, NULL, i};
    for (int c; (c = getopt_long(argc, argv, "", options, NULL)) != -1;) {
        switch (c) {
        case 'p': opt.pty = optarg; break;
        case 't': opt.trace = optarg; break;
        case 's': opt.trace_serial = 1; break;
        case 'f': schedule_fault(optarg, 0); break;
        case 'w': opt.switched_supply = 1; break;
        case 'h': usage(stdout, 0); break;
        case '?': usage(stderr, 2); break;
        default:
            if (!parse_numbers(optarg, numeric[c].values, numeric[c].count,
                               numeric[c].min, numeric[c].max))
                die("--%s takes %d number(s) from %g to %g", numeric[c].name,
                    numeric[c].count, numeric[c].min, numeric[c].max);
        }
    }
    if (optind != argc - 1 || !opt.pty)
        usage(stderr, 2);
    return argv[optind];
}

int main(int argc, char **argv)
{
    static const int signals[] = {SIGINT, SIGTERM, SIGHUP, SIGPIPE, SIGUSR1, SIGUSR2};
    load_chip(parse_arguments(argc, argv));
    build_frame();
    srand48(opt.seed);
    if (opt.trace && !(trace_file = fopen(opt.trace, "wb")))
        die("%s: %m", opt.trace);
    for (int i = 0; i < COUNT(signals); i++)
        signal(signals[i], on_signal);

    while ((board_time() < 0 || !chip_has_port()) && board_time() < 1 && chip_alive() && !got_stop)
        run_chip(chip_cycle() + chip_hz / 10000);
    out_length = 0;

    started = seconds_on(CLOCK_MONOTONIC);
    const char *reason = run_paced();
    close_port();
    report(reason);
    return chip_alive() ? 0 : 1;
}
