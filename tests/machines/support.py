"""Machines made from the reference file and a few more lines."""

from pathlib import Path

from machines.loader import read_machine
from tests.support import REFERENCE_CFG

REFERENCE = REFERENCE_CFG.read_text()
SAVED_HEADER = """
#*# <---------------------- SAVE_CONFIG ---------------------->
#*# DO NOT EDIT THIS BLOCK OR BELOW. The contents are auto-generated.
#*#
"""
MANY_SECTIONS = """
[mcu head]
serial: /dev/ttyACM1
[board_pins]
aliases: FAN=EXP1, EXP1=PH6, PB0=<5V>
[fan]
pin: !FAN
[heater_fan hotend]
pin: head:gpio3
[heater_generic chamber]
heater_pin: PH5
sensor_pin: PK6
sensor_type: mine
control: pid
pid_kp: 1
pid_ki: 2
pid_kd: 3
min_temp: 0
max_temp: 90
[thermistor mine]
temperature1: 25
resistance1: 10000
beta: 3400
[tmc2209 stepper_a]
uart_pin: PC1
uart_address: 2
run_current: 0.8
driver_TOFF: 4
[tmc5160 stepper_b]
cs_pin: PC2
run_current: 2
driver_SGT: -64
[endstop_phase stepper_a]
trigger_phase: 104/128
[output_pin beeper]
pin: PC3
pwm: True
scale: 1000
value: 250
[input_shaper]
shaper_type: ei
shaper_type_y: zv
shaper_freq_x: 40
[bed_mesh]
mesh_radius: 100
mesh_pps: 3
[bed_mesh cold]
version: 1
points:
  0.1, 0.2, 0.3
  0.4, 0.5, 0.6
x_count: 3
y_count: 2
mesh_x_pps: 2
mesh_y_pps: 2
algo: lagrange
tension: 0.2
min_x: -50
max_x: 50
min_y: -40
max_y: 40
[probe]
pin: ^!PC4
z_offset: 1.5
[gcode_macro Hello]
variable_list: [1, "two"]
gcode:
  # a comment
  M117 hello
"""
MORE_SECTIONS = """
[virtual_pins]
[output_pin knob]
pin: virtual_pin:knob
[multi_pin two]
pins: PC0, !PC1
[fan]
pin: multi_pin:two
[neopixel strip]
pin: PC2
chain_count: 2
color_order: GRB, RGBW
[dotstar dots]
data_pin: PC3
clock_pin: PC4
[led lamp]
red_pin: PC5
[display_template glow]
param_top: 1
text: 0.5
[servo arm]
pin: PC6
maximum_servo_angle: 90
initial_angle: 10
[smart_effector]
pin: PC7
z_offset: 0
[stepper_a]
endstop_pin: tmc2240_stepper_a:virtual_endstop
[tmc2240 stepper_a]
cs_pin: PG0
rref: 15000
diag0_pin: ^!PG1
run_current: 1
[temperature_sensor rtd]
sensor_type: MAX31865
sensor_pin: PG2
[temperature_sensor both]
sensor_type: temperature_combined
sensor_list: extruder, temperature_sensor rtd
combination_method: mean
maximum_deviation: 50
[extruder]
control: mpc
heater_power: 40
cooling_fan: fan
ambient_temp_sensor: temperature_sensor rtd
block_heat_capacity: 20
sensor_responsiveness: 0.1
ambient_transfer: 0.1
fan_ambient_transfer: 0.1, 0.2
"""


def machine_with(extra="", base=REFERENCE):
    return read_machine(Path("printer.cfg"), f"{base}\n{extra}")
