"""The long-running host: it keeps the socket through every restart of the printer behind it."""

import gc
import time
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

from platformdirs import user_state_path

from gcode_host.dryrun import check_job
from gcode_host.errors import HostError
from gcode_host.extras.configfile import Restart
from gcode_host.gcode.events import CallRemote
from gcode_host.gcode.source import JobSource
from gcode_host.link.board import BOOT_TIMEOUT_S
from gcode_host.printer.log import log_error, log_path
from gcode_host.printer.opening import open_printer
from gcode_host.printer.printer import Printer
from gcode_host.printer.signals import handling_signals
from gcode_host.protocol.port import PortError, PortMissing
from gcode_host.server.api_socket import ApiSocket, Watch
from gcode_host.server.backends import Connected, Unavailable
from gcode_host.server.endpoints import Endpoints
from machines import ConfigError, Machine, load_machine

_POLL_S = 0.025  # with no printer
_RETRY_S = 1.0
_STATUS_S = 0.25  # as often as Klipper


class Settings(NamedTuple):
    machine: str  # read again at each restart
    socket_path: Path
    jobs_folder: Path | None = None
    port: str | None = None
    simulate: bool = False
    speed: float = 1.0  # of a simulated printer, against the wall clock
    ignore: tuple[str, ...] = ()
    allow: tuple[str, ...] = ()
    fixes: bool = False


def serve(settings: Settings, announce: Callable[[str], object]) -> None:
    """Until a signal stops it. `announce` hears of each start, and is never called while anything moves."""
    with closing(ApiSocket(settings.socket_path)) as api:
        restart: Restart | None = Restart(resets_board=False)
        booted_s = 0.0  # by when a board whose port has just appeared should answer
        while restart:
            try:
                restart = _serve_printer(api, settings, restart.resets_board, announce)
                booted_s = 0.0
            except PortMissing as error:  # The printer may be on a smart plug.
                announce(f"Waiting for the board. {error}")
                restart = _serve_startup(api, settings, error, Path(error.path).exists) or restart
                booted_s = time.monotonic() + BOOT_TIMEOUT_S
            except (HostError, ConfigError) as error:
                if isinstance(error, PortError) and time.monotonic() < booted_s:
                    restart = _serve_startup(api, settings, error, _after(_RETRY_S)) or restart
                else:
                    announce(f"error: {error}")
                    log_error(log_path(settings.simulate), error)
                    restart = _serve_error(api, settings, error)
            # Moonraker reads the configuration and subscribes anew only after it has been cut off.
            api.drop_clients("the host is restarting")
            gc.collect()


def _serve_printer(
    api: ApiSocket, settings: Settings, resets_board: bool, announce: Callable[[str], object]
) -> Restart | None:
    machine = load_machine(settings.machine)
    check_job(JobSource.from_text("G28\nG1 X1\n"), machine)  # Compile now, not while a heater is on.
    with ExitStack() as stack:
        printer = stack.enter_context(
            open_printer(
                machine,
                settings.port,
                settings.simulate,
                speed=settings.speed,
                reset=resets_board,
                ignore=settings.ignore,
            )
        )
        signals = stack.enter_context(handling_signals(printer))
        backend = Connected(printer, _jobs_folder(settings, machine), settings.ignore)
        backend.jobs.allow, backend.jobs.fixes = settings.allow, settings.fixes
        endpoints = Endpoints(api, backend, _paths(settings, machine.path), backend.jobs.reminder)
        printer.listeners.append(endpoints.say)
        printer.machinery.performers[CallRemote] = partial(_call_remote, printer, endpoints)
        stack.enter_context(closing(Watch(api, printer.loop, endpoints.poll, settings.speed)))
        stack.callback(printer.loop.call_every(_STATUS_S * settings.speed, endpoints.send_changes).cancel)
        announce(f"{machine.name} is ready at {settings.socket_path}")
        while not (printer.restart_requested or signals.stops):
            printer.step()
            endpoints.answer_finished()
        with suppress(HostError):
            printer.wait_for(printer.stop)
        endpoints.send_changes()
        return None if signals.stops else printer.restart_requested


def _serve_startup(
    api: ApiSocket, settings: Settings, error: PortError, is_over: Callable[[], bool]
) -> Restart | None:
    return _serve_unavailable(
        api, settings, Unavailable("startup", f"Waiting for the board. {error}"), is_over
    )


def _serve_error(api: ApiSocket, settings: Settings, error: Exception) -> Restart | None:
    backend = Unavailable("error", f"{error}\nOnce that is put right, RESTART tries again.")
    return _serve_unavailable(api, settings, backend, lambda: False)


def _after(duration_s: float) -> Callable[[], bool]:
    end_s = time.monotonic() + duration_s
    return lambda: time.monotonic() >= end_s


def _serve_unavailable(
    api: ApiSocket, settings: Settings, backend: Unavailable, is_over: Callable[[], bool]
) -> Restart | None:
    """Until a client asks for a restart, or the wait is over."""
    api.drop_clients("the printer is not ready")
    endpoints = Endpoints(api, backend, _paths(settings, settings.machine))
    while backend.restart_requested is None and not is_over():
        time.sleep(_POLL_S)
        endpoints.poll()
    return backend.restart_requested


def _jobs_folder(settings: Settings, machine: Machine) -> Path | None:
    folder = settings.jobs_folder or (machine.virtual_sdcard and Path(machine.virtual_sdcard.path))
    return folder.absolute() if folder else None


def _paths(settings: Settings, config_file: str) -> dict[str, str]:
    """Moonraker warns unless `klipper_path` has these two folders, and its updater may write there."""
    stand_in = user_state_path("gcode-host") / "moonraker"
    with suppress(OSError):
        for name in ("config", "docs"):
            (stand_in / name).mkdir(parents=True, exist_ok=True)
    return {
        "klipper_path": str(stand_in),
        "config_file": str(Path(config_file).absolute()),
        "log_file": str(log_path(settings.simulate)),
    }


def _call_remote(printer: Printer, endpoints: Endpoints, event: CallRemote) -> None:
    if not endpoints.call_remote(event.method, event.parameters):
        printer.console.complain(f"No client offers the remote method {event.method}.")
