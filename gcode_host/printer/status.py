"""The job's measured status, which a live printer lays over the interpreter's predictions."""

from functools import partial

from msgspec.structs import asdict

from gcode_host.extras.display_status import Display
from gcode_host.extras.print_stats import LayerCount
from gcode_host.gcode.status import Fields
from gcode_host.printer.job.state import JobState
from gcode_host.printer.machinery import Machinery


def measure_job(machinery: Machinery) -> None:
    measures = {
        "print_stats": _print_stats,
        "virtual_sdcard": _virtual_sdcard,
        "display_status": _display_status,
        "pause_resume": _pause_resume,
    }
    machinery.measures |= {name: partial(measure, machinery) for name, measure in measures.items()}


def _print_stats(machinery: Machinery) -> Fields:
    attempt = machinery.attempt
    if attempt is None:
        figures = dict.fromkeys(("total_duration", "print_duration", "filament_used"), 0.0)
        return {"state": "standby", **figures, "info": asdict(LayerCount())}
    fields = {
        "state": attempt.state.klipper_name,
        "filename": attempt.job.name,
        "message": attempt.message,
        # Moonraker takes a duration that has not risen for a new job's.
        "total_duration": (attempt.noted_s if attempt.outcome else machinery.loop.now_s())
        - attempt.started_s,
        "print_duration": attempt.times.printing_s,
        "filament_used": attempt.filament_mm,
        # Klipper lacks these two.
        "share_done": attempt.share_done,
        "time_left": round(attempt.left_s),
    }
    if machinery.interpreter.session.peek(LayerCount).total_layer is None and attempt.job.layers:
        fields["info"] = asdict(LayerCount(attempt.layer, attempt.job.layers))
    return fields


def _virtual_sdcard(machinery: Machinery) -> Fields:
    attempt = machinery.attempt
    if attempt is None:
        return {"is_active": False, "progress": 0.0}
    size = attempt.job.size_bytes
    path = attempt.job.path
    position = size if attempt.state is JobState.COMPLETE else attempt.job.bytes_through(attempt.line)
    return {
        "is_active": attempt.state.klipper_name == "printing",
        "progress": position / size if size else 0.0,
        "file_path": str(path) if path and attempt.state.has_job else None,
        "file_position": position,
        "file_size": size,
    }


def _display_status(machinery: Machinery) -> Fields:
    if machinery.attempt is None or machinery.interpreter.session.peek(Display).progress:
        return {}
    return {"progress": machinery.attempt.share_done}


def _pause_resume(machinery: Machinery) -> Fields:
    """A job may be paused with no PAUSE, as after a reset."""
    return {"is_paused": True} if machinery.job_state.is_paused else {}
