"""The log file. A thread writes it, so that a slow disk does not hold up motion."""

import logging
import platform
import queue
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from logging.handlers import QueueHandler, QueueListener, RotatingFileHandler
from pathlib import Path

from platformdirs import user_state_path

from gcode_host import __version__
from machines import Machine, fingerprint

_FILE_BYTES = 4 << 20
_OLDER_FILES = 3


class _QuietFile(RotatingFileHandler):
    def handleError(self, record: logging.LogRecord) -> None:
        """A full disk loses lines of the log, and nothing else."""


def log_path(is_simulated: bool = False) -> Path:
    return user_state_path("gcode-host") / ("simulated.log" if is_simulated else "printer.log")


def log_error(path: Path, error: Exception) -> None:
    """One that keeps the printer from starting, as in its configuration."""
    with logging_to(path, None):
        logging.getLogger("gcode_host").error("%s", error)


@contextmanager
def logging_to(path: Path, machine: Machine | None) -> Iterator[None]:
    with suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
    file = _QuietFile(path, maxBytes=_FILE_BYTES, backupCount=_OLDER_FILES, encoding="utf-8", delay=True)
    file.setFormatter(logging.Formatter("%(asctime)s %(process)d %(levelname)s %(message)s"))
    records: queue.SimpleQueue[logging.LogRecord] = queue.SimpleQueue()
    logger = logging.getLogger("gcode_host")
    handler = QueueHandler(records)
    listener = QueueListener(records, file)
    logger.setLevel(logging.INFO)
    logger.addHandler(handler)
    listener.start()
    logger.info("gcode-host %s, Python %s, %s", __version__, platform.python_version(), platform.platform())
    if machine is not None:
        logger.info("Machine %s (%s), fingerprint %s", machine.name, machine.path, fingerprint(machine))
    try:
        yield
    except Exception:
        logger.exception("Ended by an error")
        raise
    finally:
        logger.removeHandler(handler)
        listener.stop()
        with suppress(OSError):
            file.close()
