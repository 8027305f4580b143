"""Carries out the accelerometers' and the resonance tester's events on a live printer."""

import tempfile
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from gcode_host.errors import HostError
from gcode_host.extras.accelerometer import AccessRegister, QueryAccelerometer, ToggleRecording
from gcode_host.extras.resonance_tester import ChooseShaper, MeasureNoise, Sweep, Swept, WriteSpectra
from gcode_host.printer.calibration.tuning_log import TuningLog
from gcode_host.printer.hardware import shaker
from gcode_host.printer.hardware.accelerometers import Accelerometers, Sensor
from gcode_host.printer.hardware.plain_moves import MoveInterrupted
from gcode_host.printer.machinery import Machinery
from gcode_host.tuning.csv_files import write_recording, write_spectra
from gcode_host.tuning.resonances import Measurement, analyse
from gcode_host.tuning.spectra import HIGHEST_HZ, Recording, spectrum_of

_QUERY_S = 0.3
_ANNOUNCED_HZ = 5
_HARMLESS_LOSS = 0.03


class _Recorder(NamedTuple):
    sensor: Sensor
    from_print_s: float
    closing: ExitStack


class ResonanceBench:
    def __init__(self, machinery: Machinery, log: TuningLog) -> None:
        self._machinery = machinery
        self._hardware = machinery.hardware
        self._inform = machinery.console.inform
        self._log = log
        self._accelerometers = Accelerometers(machinery.hardware)
        self._recorders: dict[str, _Recorder] = {}
        machinery.on_close.append(self._drop_recorders)
        machinery.performers |= {
            QueryAccelerometer: self._query,
            ToggleRecording: self._toggle_recording,
            AccessRegister: self._access_register,
            MeasureNoise: self._measure_noise,
            Sweep: self._sweep,
            WriteSpectra: self._write_spectra,
            ChooseShaper: self._choose_shaper,
        }

    def _record_at_rest(self, section: str, duration_s: float) -> Recording:
        with self._accelerometers.measuring([section]) as (sensor,):
            from_print_s = self._hardware.now_print_s()
            if self._hardware.wait_until(self._machinery.toolhead.should_stop, duration_s):
                raise MoveInterrupted("Stopped on request.")
            return sensor.finish(from_print_s)

    def _query(self, event: QueryAccelerometer) -> None:
        felt_mm_s2 = self._record_at_rest(event.section, _QUERY_S).accel_mm_s2[-1]
        self._inform(f"accelerometer values (x, y, z): {', '.join(f'{each:.6f}' for each in felt_mm_s2)}")

    def _measure_noise(self, event: MeasureNoise) -> None:
        for section, axes in event.axes.items():
            by_axis = spectrum_of(self._record_at_rest(section, event.duration_s)).by_axis
            assert by_axis is not None
            levels = (
                f"{level:.6f} ({axis})" for level, axis in zip(by_axis.mean(axis=0), "xyz", strict=True)
            )
            self._inform(f"Axes noise for {axes}-axis accelerometer: {', '.join(levels)}")

    def _access_register(self, event: AccessRegister) -> None:
        with self._accelerometers.opened(event.section) as sensor:
            if event.value is None:
                self._inform(f"Accelerometer REG[{event.register:#x}] = {sensor.read(event.register):#x}")
            else:
                sensor.write(event.register, event.value)

    def _toggle_recording(self, event: ToggleRecording) -> None:
        if recorder := self._recorders.pop(event.section, None):
            with recorder.closing:
                recording = recorder.sensor.finish(recorder.from_print_s)
            self._note_losses(recording)
            self._write_raw(event.file_name, recording)
            return
        closing = ExitStack()
        (sensor,) = closing.enter_context(self._accelerometers.measuring([event.section]))
        self._recorders[event.section] = _Recorder(sensor, self._hardware.now_print_s(), closing)
        self._inform("accelerometer measurements started")

    def _drop_recorders(self) -> None:
        while self._recorders:
            self._recorders.popitem()[1].closing.close()

    def _sweep(self, event: Sweep) -> None:
        hardware = self._hardware
        toolhead = self._machinery.toolhead
        shake = event.shake._replace(point_mm=toolhead.position_mm)  # A mesh or a skew moves it a little.
        shaker.require_playable(hardware, shake)
        announced_hz = 0

        def follow(frequency_hz: float) -> None:
            nonlocal announced_hz
            if not event.follows_drive and frequency_hz >= announced_hz + _ANNOUNCED_HZ:
                announced_hz = int(frequency_hz)
                self._inform(f"Testing frequency {announced_hz} Hz")

        with self._accelerometers.measuring(event.sections) as sensors:
            try:
                began_s = shaker.play(
                    hardware,
                    shake,
                    toolhead.should_stop,
                    follow,
                    lambda: any(each.is_silent for each in sensors),
                )
            finally:
                if hardware.fault is None:  # The planner must set the steppers' clocks and directions afresh.
                    toolhead.set_position(shake.point_mm)
            recordings = [sensor.finish(began_s) for sensor in sensors]
        for file_name, recording in zip(event.raw_files, recordings, strict=False):
            self._write_raw(file_name, recording)
        drive_hz = (lambda times_s: shake.frequency_hz(times_s - began_s)) if event.follows_drive else None
        highest_hz = HIGHEST_HZ if event.follows_drive else 1.5 * shake.shaking.end_hz
        event.reply.value = []
        for recording in recordings:
            self._note_losses(recording)
            spectrum = self._log.in_background(partial(spectrum_of, recording, drive_hz))
            event.reply.value.append(Swept(spectrum.up_to(highest_hz), recording.lost_samples))

    def _write_spectra(self, event: WriteSpectra) -> None:
        path = self._write(event.file_name, lambda path: write_spectra(path, event.spectra))
        self._inform(f"Resonances data written to {path} file")

    def _choose_shaper(self, event: ChooseShaper) -> None:
        responses = {name: spectrum.response() for name, spectrum in event.spectra.items()}
        measurements = [Measurement(name, event.axis, response) for name, response in responses.items()]
        result = self._log.in_background(
            lambda: analyse(measurements, event.corner_mm_s, event.max_smoothing_mm)
        )
        for each in result.alternatives:
            self._inform(
                f"Fitted shaper '{each.type}' frequency = {each.frequency_hz:.1f} Hz "
                f"(vibrations = {each.vibration:.1%}, smoothing ~= {each.smoothing_mm:.3f})\n"
                f"To avoid too much smoothing with '{each.type}', suggested max_accel <= "
                f"{each.max_accel_mm_s2:.0f} mm/sec^2"
            )
        path = self._write(event.file_name, lambda path: write_spectra(path, responses, result.alternatives))
        self._inform(f"Shaper calibration data written to {path} file")
        self._log.keep(
            f"resonances {event.axis}", replace(result, title=f"Resonances along {event.axis.upper()}")
        )
        event.reply.value = result.shaper

    def _note_losses(self, recording: Recording) -> None:
        share = recording.lost_samples / (recording.lost_samples + len(recording.times_s))
        news = f"{recording.lost_samples:,} samples ({share:.1%}) were lost."
        if share > _HARMLESS_LOSS:
            self._inform(f"Warning: {news} A higher spi_speed or a lower rate helps.")
        elif share:
            self._inform(news)

    def _write_raw(self, file_name: str, recording: Recording) -> None:
        path = self._write(file_name, lambda path: write_recording(path, recording))
        self._inform(f"Writing raw accelerometer data to {path} file")

    def _write(self, file_name: str, write: Callable[[Path], None]) -> Path:
        """Where Klipper's guides look for it. Anyone may have put a link there."""
        path = Path(tempfile.gettempdir()) / file_name.replace("/", "_")
        if path.is_symlink() or (path.exists() and not path.is_file()):
            raise HostError(f"{path} is in the way, and is not a plain file. Give another NAME.")
        self._log.in_background(lambda: write(path))
        return path
