/* The printer that every board is wired to: an Anycubic Kossel Plus. */
#include "rig.h"

#define STEPS_PER_MM 80.0
#define NOMINAL_ARM 269.0
#define NOMINAL_RADIUS 134.4
#define NOMINAL_HEIGHT 295.6 /* nozzle above the bed, carriages at the endstops */
#define AMBIENT 25.0

/* ---- Mechanics --------------------------------------------------------- */

static struct { long position, steps, ignored, stalled; int enabled; } motor[4];
static double tower[3][2], endstop_height[3], nozzle[3], lowest_nozzle = INFINITY;
static int switch_open[4], crashed;

static double carriage_height(int i)
{
    return endstop_height[i] - opt.start[i] + motor[i].position / STEPS_PER_MM;
}

/* Forward kinematics. Subtracting arm A's sphere equation from those of B and C
 * makes x and y linear in z; putting them back leaves a quadratic in z. */
static void locate_nozzle(void)
{
    double d[2][3], k[2], arm = NOMINAL_ARM + opt.arm_error;
    for (int i = 0; i < 2; i++) {
        d[i][0] = tower[i + 1][0] - tower[0][0];
        d[i][1] = tower[i + 1][1] - tower[0][1];
        d[i][2] = carriage_height(i + 1) - carriage_height(0);
        k[i] = (d[i][0] * d[i][0] + d[i][1] * d[i][1] + d[i][2] * d[i][2]) / 2;
    }
    double det = d[0][0] * d[1][1] - d[1][0] * d[0][1];
    double x0 = (k[0] * d[1][1] - k[1] * d[0][1]) / det;
    double y0 = (k[1] * d[0][0] - k[0] * d[1][0]) / det;
    double xz = (d[1][2] * d[0][1] - d[0][2] * d[1][1]) / det;
    double yz = (d[0][2] * d[1][0] - d[1][2] * d[0][0]) / det;
    double a = xz * xz + yz * yz + 1, b = x0 * xz + y0 * yz;
    double z = (-b - sqrt(b * b - a * (x0 * x0 + y0 * y0 - arm * arm))) / a;
    nozzle[0] = tower[0][0] + x0 + xz * z; /* NaN where the arms cannot meet */
    nozzle[1] = tower[0][1] + y0 + yz * z;
    nozzle[2] = carriage_height(0) + z;
    lowest_nozzle = fmin(lowest_nozzle, nozzle[2]);
}

double nozzle_position(int axis) { return nozzle[axis]; }

/* The switches are normally closed to ground and open when triggered. */
static void update_switches(void)
{
    for (int i = 0; i < 4; i++) {
        int hit = i < 3 ? motor[i].position >= opt.start[i] * STEPS_PER_MM
                        : nozzle[2] <= opt.probe; /* false with no probe (NaN) */
        hit = hit && !faulty(F_SWITCH + i);
        if (hit != switch_open[i])
            trace(T_SWITCH + i, switch_open[i] = hit);
    }
}

int switch_grounds_pin(int i)
{
    update_switches();
    return !switch_open[i] && (i < 3 || !isnan(opt.probe));
}

void build_frame(void)
{
    static const double degrees[3] = {210, 330, 90};
    double hang = sqrt(NOMINAL_ARM * NOMINAL_ARM - NOMINAL_RADIUS * NOMINAL_RADIUS);
    for (int i = 0; i < 3; i++) {
        double angle = (degrees[i] + opt.angle_error[i]) * M_PI / 180;
        tower[i][0] = (NOMINAL_RADIUS + opt.radius_error) * cos(angle);
        tower[i][1] = (NOMINAL_RADIUS + opt.radius_error) * sin(angle);
        endstop_height[i] = NOMINAL_HEIGHT + hang + opt.endstop_error[i];
    }
    locate_nozzle();
}

void set_motor_enabled(int i, int enabled)
{
    if (enabled != motor[i].enabled)
        trace(T_ENABLE + i, motor[i].enabled = enabled);
}

void step_motor(int i, int direction)
{
    if (!motor[i].enabled) {
        motor[i].ignored++;
        return;
    }
    motor[i].steps++;
    trace(T_STEP + i, direction);
    if (i < 3 && motor[i].position + direction > (opt.start[i] + OVERTRAVEL) * STEPS_PER_MM) {
        motor[i].stalled++;
        crashed = 1;
        return;
    }
    motor[i].position += direction;
    if (i < 3) {
        locate_nozzle();
        update_switches();
    }
}

/* ---- Heat -------------------------------------------------------------- */

static struct { double block, sensor, peak; } heat[2] = {
    {AMBIENT, AMBIENT, AMBIENT}, {AMBIENT, AMBIENT, AMBIENT}};
static int powered[4];

/* Bring both first-order models up to now. Call before a heater pin changes. */
static void update_heat(void)
{
    static uint64_t last;
    double dt = (double)(chip_cycle() - last) / chip_hz;
    last = chip_cycle();
    for (int i = 0; i < 2; i++) {
        double goal = AMBIENT + (powered[i] && !faulty(F_HEATER + i) ? opt.rise[i] : 0);
        heat[i].block = goal + (heat[i].block - goal) * exp(-dt / opt.tau[i]);
        heat[i].peak = fmax(heat[i].peak, heat[i].block);
        if (faulty(F_LOOSE + i)) /* hanging in the air, it cools in a few seconds */
            heat[i].sensor = AMBIENT + (heat[i].sensor - AMBIENT) * exp(-dt / 3);
        else
            heat[i].sensor = heat[i].block;
    }
}

void set_power(int i, int on)
{
    if (on == powered[i])
        return;
    update_heat();
    trace(T_POWER + i, powered[i] = on);
}

/* EPCOS B57560G104F: 1/T = A + B ln R + C (ln R)^3 fitted to 100 kohm at 25 C,
 * 1641.9 ohm at 150 C and 226.15 ohm at 250 C, solved here for R. */
static double thermistor_ohms(double celsius)
{
    const double A = 7.221363090e-04, B = 2.167665665e-04, C = 8.929358045e-08;
    double q = (A - 1 / (celsius + 273.15)) / (2 * C);
    double root = sqrt(pow(B / (3 * C), 3) + q * q);
    return exp(cbrt(root - q) - cbrt(root + q));
}

double sensor_share(int i)
{
    if (faulty(F_OPEN + i))
        return 1;
    if (faulty(F_SHORT + i))
        return 0;
    update_heat();
    double ohms = thermistor_ohms(heat[i].sensor);
    return ohms / (ohms + 4700);
}

void report_printer(void)
{
    update_heat();
    update_switches();
    LIST("position_steps", "%.0f", 4, motor[i].position);
    LIST("step_counts", "%.0f", 4, motor[i].steps);
    LIST("steps_while_disabled", "%.0f", 4, motor[i].ignored);
    LIST("steps_stalled", "%.0f", 3, motor[i].stalled);
    LIST("motors_enabled", "%.0f", 4, motor[i].enabled);
    LIST("carriage_mm", "%.4f", 3, carriage_height(i));
    LIST("nozzle_mm", "%.4f", 3, nozzle[i]);
    LIST("switches", "%.0f", 4, switch_open[i]);
    LIST("heaters_on", "%.0f", 2, powered[i]);
    LIST("fans_on", "%.0f", 2, powered[2 + i]);
    LIST("temperature", "%.2f", 2, heat[i].block);
    LIST("peak_temperature", "%.2f", 2, heat[i].peak);
    printf(isfinite(lowest_nozzle) ? ", \"lowest_nozzle_mm\": %.4f" : ", \"lowest_nozzle_mm\": null",
           lowest_nozzle);
    printf(", \"crashed_past_endstop\": %s", crashed ? "true" : "false");
}
