"""Where a live printer's measurements go: to whoever follows their progress, the notebook, and a picture."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path
from typing import TypeVar

from gcode_host.errors import HostError
from gcode_host.printer.machinery import Machinery
from gcode_host.tuning.results import AnyResult, Notebook

Kind = TypeVar("Kind")

_TURN_S = 0.02


class TuningLog:
    def __init__(self, machinery: Machinery) -> None:
        self.results: dict[str, AnyResult] = {}
        self.on_progress: list[Callable[[str, float], object]] = []
        """Each is told what is under way, and the share of it that is done."""
        self.draws_pictures = True
        self._machinery = machinery
        self._notebook = Notebook(machinery.machine.path, machinery.is_simulated)

    def note_progress(self, activity: str, share_done: float) -> None:
        for listener in self.on_progress:
            listener(activity, share_done)

    def keep(self, stage: str, result: AnyResult) -> None:
        """A job is not kept waiting for this, and a result is not lost for want of a disk."""
        self.results[stage] = result
        if self._machinery.job_state.has_job:
            return
        console = self._machinery.console
        try:
            self.in_background(lambda: self._notebook.add(stage, result))
            if self.draws_pictures:
                console.inform(f"The picture is in {self.in_background(lambda: self._draw(stage, result))}")
        except (HostError, OSError) as error:
            console.inform(f"Warning: this will not be in the tuning report: {error}")

    def in_background(self, work: Callable[[], Kind]) -> Kind:
        """With the motors at rest. The loop runs meanwhile, since heaters must not wait for a slow host."""
        loop = self._machinery.loop
        with ThreadPoolExecutor(1) as pool:
            future = pool.submit(work)
            while not wait([future], _TURN_S).done:
                loop.run_once(loop.now_s())
        return future.result()

    def _draw(self, stage: str, result: AnyResult) -> Path:
        from gcode_host.tuning.figures import figure_of

        path = self._notebook.folder / f"{'-'.join(stage.replace('/', ' ').split())}.png"
        figure_of(result).savefig(path)
        return path
