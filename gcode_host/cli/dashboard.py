"""What the screen says of a printer. It reads only status objects, which `serve` can give too."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

from gcode_host.dryrun.wording import clock

Fields = Mapping[str, Any]
Status = Mapping[str, Fields]

_WATCHED = ("webhooks", "print_stats", "gcode_move", "exclude_object", "heaters", "gcode", "configfile")
_HEATER_LABELS = {"extruder": "hotend", "heater_bed": "bed"}
# The parameters that take a section's name, and how those sections begin.
_NAMED_SECTIONS = {
    "HEATER=": ("extruder", "heater_bed", "heater_generic "),
    "STEPPER=": ("stepper_", "extruder"),
    "PIN=": ("output_pin ",),
    "FAN=": ("fan_generic ",),
    "LED=": ("neopixel ", "led ", "dotstar "),
    "LOAD=": ("bed_mesh ",),
}


def read_status(fields_of: Callable[[str], Fields]) -> Status:
    names = [*_WATCHED, *fields_of("heaters").get("available_heaters", ())]
    return {name: fields_of(name) for name in names}


def job_state(status: Status) -> str:
    return status["print_stats"].get("state", "")


def progress(status: Status) -> tuple[float | None, str]:
    """The share of the job that is done, if there is a job, and a line about it."""
    host, job = status["webhooks"], status["print_stats"]
    if host.get("state") != "ready":
        return None, host.get("state_message", "Connecting.").partition("\n")[0]
    if job_state(status) not in ("printing", "paused"):
        return None, "ready" if job_state(status) == "standby" else f"{job['state']}  {job['filename']}"
    share, layers = job.get("share_done", 0.0), job["info"]
    parts = [f"{job['state']} {share:.0%}"]
    if layers["total_layer"]:
        parts.append(f"layer {layers['current_layer']}/{layers['total_layer']}")
    parts.append(f"{clock(job.get('time_left', 0.0))} left")
    if name := status["exclude_object"].get("current_object"):
        parts.append(name)
    return share, "  ".join(parts)


def readings(status: Status) -> str:
    parts = []
    for section in status["heaters"].get("available_heaters", ()):
        if heater := status[section]:
            label = _HEATER_LABELS.get(section, section.split()[-1])
            parts.append(f"{label} {heater['temperature']:.0f}/{heater['target']:.0f} °C")
    if move := status["gcode_move"]:
        parts.append(f"speed {move['speed_factor']:.0%}")
        parts.append(f"flow {move['extrude_factor']:.0%}")
        parts.append(f"Z offset {move['homing_origin'][2]:+z.3f}")
    return "  ".join(parts)


def list_objects(status: Status) -> str:
    objects = status["exclude_object"]
    rows = []
    for each in objects.get("objects", ()):
        name, centre = each["name"], each.get("center", ())
        remarks = [f"at X{centre[0]:z.0f} Y{centre[1]:z.0f}"] if len(centre) >= 2 else []
        if name in objects["excluded_objects"]:
            remarks.append("excluded")
        elif name == objects["current_object"]:
            remarks.append("being printed")
        rows.append(f"  {name}  {', '.join(remarks)}".rstrip())
    if not rows:
        return "No objects are known. Have the slicer label them."
    return "\n".join([*rows, "EXCLUDE_OBJECT NAME=... leaves one out, and Tab completes its name."])


def completions(status: Status, before: str) -> Iterable[str]:
    """A command at the start of a line, and the machine's or the job's own names after NAME=."""
    words = before.upper().split()
    if not words:
        return (name for name in status["gcode"].get("commands", ()) if not name.startswith("_"))
    if words[0] == "EXCLUDE_OBJECT":
        names = (each["name"] for each in status["exclude_object"].get("objects", ()))
        return names if before.endswith("=") else ("NAME=", "CURRENT=1")
    if not before.endswith("="):
        return _NAMED_SECTIONS
    kinds = _NAMED_SECTIONS.get(words[-1], ())
    return (
        section.split()[-1] for section in status["configfile"].get("config", ()) if section.startswith(kinds)
    )
