"""`gcode-host serve` as a process of its own, on a simulated printer."""

import contextlib
import itertools
import json
import socket
import time

from tests.printer.calibration.support import BY_HAND, PROBE, write_config
from tests.rig.support import host

START = "G28\nM109 S200\nM83\nG1 Z0.3 F6000\n"
SHORT_JOB = START + "G1 X20 E1 F3000\nM104 S0\n"
LONG_JOB = START + "".join(
    f";LAYER_CHANGE\nG1 Z{0.3 + 0.2 * layer:.1f}\n" + "G1 X40 E2 F1800\nG1 X0 E2\n" * 5 for layer in range(60)
)
FAULTY_JOB = START + "G1 X20 E1\nG1 X500 E1\n"

# What Mainsail's and Fluidd's dashboards read, by their stores and type definitions.
DASHBOARD_FIELDS = {
    "webhooks": "state state_message",
    "configfile": "config settings warnings save_config_pending save_config_pending_items",
    "toolhead": "homed_axes axis_minimum axis_maximum print_time stalls estimated_print_time extruder "
    "position max_velocity max_accel minimum_cruise_ratio square_corner_velocity",
    "gcode_move": "speed_factor speed extrude_factor absolute_coordinates absolute_extrude homing_origin "
    "position gcode_position",
    "gcode": "commands",
    "print_stats": "filename total_duration print_duration filament_used state message info",
    "virtual_sdcard": "file_path progress is_active file_position file_size",
    "display_status": "progress message",
    "pause_resume": "is_paused",
    "idle_timeout": "state printing_time",
    "motion_report": "live_position live_velocity live_extruder_velocity steppers",
    "heaters": "available_heaters available_sensors available_monitors",
    "extruder": "temperature target power can_extrude pressure_advance smooth_time",
    "heater_bed": "temperature target power",
    "fan": "speed rpm",
    "mcu": "mcu_version mcu_build_versions mcu_constants last_stats",
    "system_stats": "sysload cputime memavail",
    "stepper_enable": "steppers",
    "query_endstops": "last_query",
    "probe": "name last_query last_z_result",
    "manual_probe": "is_active z_position z_position_lower z_position_upper",
    "bed_mesh": "profile_name mesh_min mesh_max probed_matrix mesh_matrix profiles",
    "exclude_object": "objects current_object excluded_objects",
}
DASHBOARD_SETTINGS = {
    "printer": "kinematics max_velocity max_accel square_corner_velocity minimum_cruise_ratio",
    "extruder": "filament_diameter nozzle_diameter min_extrude_temp min_temp max_temp "
    "max_extrude_only_distance",
    "heater_bed": "min_temp max_temp",
    "mcu": "serial",
}


def missing(found, wanted):
    return [
        (name, field)
        for name, fields in wanted.items()
        for field in fields.split()
        if field not in found.get(name, ())
    ]


def eventually(condition, timeout_s=120):
    deadline_s = time.monotonic() + timeout_s
    while not (result := condition()):
        assert time.monotonic() < deadline_s
        time.sleep(0.05)
    return result


@contextlib.contextmanager
def serving(folder, socket_path, sections="", speed=20):
    """The configuration is config/printer.cfg and the jobs are in gcodes/, as Moonraker lays them out."""
    for name in ("config", "gcodes"):
        (folder / name).mkdir(exist_ok=True)
    config = write_config(
        folder / "config", f"{BY_HAND}{PROBE}{sections}[virtual_sdcard]\npath: {folder / 'gcodes'}\n"
    )
    with host(
        "serve", "--machine", config, "--socket", socket_path, "--simulate", "--speed", speed
    ) as process:
        yield process


class Refused(Exception):
    pass


class Client:
    def __init__(self, path):
        self.path, self.notices, self._ids, self._received = path, [], itertools.count(1), b""
        self.socket = socket.socket(socket.AF_UNIX)
        eventually(lambda: self.socket.connect_ex(str(path)) == 0)
        self.socket.settimeout(120)

    def receive(self):
        while b"\x03" not in self._received:
            if not (data := self.socket.recv(1 << 16)):
                raise ConnectionResetError
            self._received += data
        message, _, self._received = self._received.partition(b"\x03")
        return json.loads(message)

    def call(self, method, **params):
        number = next(self._ids)
        self.socket.sendall(json.dumps({"id": number, "method": method, "params": params}).encode() + b"\x03")
        while (message := self.receive()).get("id") != number:
            self.notices.append(message)
        if "error" in message:
            raise Refused(message["error"]["message"])
        return message["result"]

    def run(self, script):
        return self.call("gcode/script", script=script)

    def status(self, name):
        return self.call("objects/query", objects={name: None})["status"][name]

    def until(self, state):
        return eventually(lambda: (stats := self.status("print_stats"))["state"] == state and stats)

    def restart(self, method="gcode/firmware_restart"):
        with contextlib.suppress(ConnectionResetError), self.socket:
            self.call(method)
            while True:
                self.receive()
        self.__init__(self.path)


def info_of(socket_path):
    """Empty if the host cuts the client off first, as it does at each attempt to start."""
    client = Client(socket_path)
    with contextlib.suppress(ConnectionError), client.socket:
        return client.call("info")
    return {}
