"""Klipper's CSV files: raw samples, spectra, and spectra with shapers."""

import csv
import re
import warnings
from collections.abc import Iterator, Mapping, Sequence
from itertools import takewhile
from pathlib import Path
from typing import TextIO

import numpy as np

from gcode_host.errors import InputError
from gcode_host.replacing import replacing
from gcode_host.tuning.shapers import Shaper, passed_share
from gcode_host.tuning.spectra import HIGHEST_HZ, Floats, Recording, Spectrum, spectrum_of

MAX_FILE_BYTES = 256 << 20  # half an hour of samples
MAX_SPECTRA = 100
_MAX_BINS = 10_000
_LARGEST_VALUE = 1e30
_RAW_COLUMNS = ["time", "accel_x", "accel_y", "accel_z"]
_AXIS_COLUMNS = ["psd_x", "psd_y", "psd_z", "psd_xyz"]
_SHAPER_COLUMN = re.compile(r"shapers:|\w+(\(.*\))?\([\d.]+\)")
_MOST_LINES_ABOVE_HEADER = 100


def read_responses(path: Path) -> dict[str, Spectrum]:
    """The responses in any of Klipper's files, by name."""
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise InputError(f"it is over {MAX_FILE_BYTES >> 20} MB, the limit")
        with path.open(encoding="utf-8-sig", errors="replace") as file:
            responses = {name or path.name: each.up_to(HIGHEST_HZ) for name, each in _responses(file)}
        for response in responses.values():
            if not 3 <= len(response.density) <= _MAX_BINS:
                raise InputError(f"a spectrum needs 3 to {_MAX_BINS:,} frequencies up to {HIGHEST_HZ:g} Hz")
            if not response.density.max() > 0:
                raise InputError("it holds no vibration at all: was the accelerometer connected?")
    except (InputError, csv.Error) as error:
        raise InputError(f"{path}: {error}") from None
    return responses


def _responses(file: TextIO) -> Iterator[tuple[str, Spectrum]]:
    names, delimiter = _header(file)
    keys = [_key(name) for name in names]
    if set(_RAW_COLUMNS) <= set(keys):
        table = _numbers(file, delimiter, [keys.index(name) for name in _RAW_COLUMNS])
        yield "", spectrum_of(Recording(table[:, 0], table[:, 1:])).response()
        return
    measured = list(takewhile(lambda name: name and not _SHAPER_COLUMN.fullmatch(name), names))
    if "psd_xyz" in keys:
        columns = {"": keys.index("psd_xyz")}
    elif keys[0] == "freq" and 1 < len(measured) <= MAX_SPECTRA + 1 and not set(_AXIS_COLUMNS) & set(keys):
        columns = {f"{name} ({column})": column for column, name in enumerate(measured) if column}
    else:
        raise InputError(f"after freq it needs the column psd_xyz, or 1 to {MAX_SPECTRA} named spectra")
    frequencies_hz, *densities = _numbers(file, delimiter, [keys.index("freq"), *columns.values()]).T
    if (np.diff(frequencies_hz) <= 0).any() or frequencies_hz[0] < 0 or np.min(densities) < 0:
        raise InputError("its frequencies must rise from row to row, and no value may be negative")
    has_shapers = any(map(_SHAPER_COLUMN.fullmatch, names))  # Such a file holds responses already.
    for name, density in zip(columns, densities, strict=True):
        spectrum = Spectrum(frequencies_hz, density)
        yield name, spectrum if has_shapers else spectrum.response()


def _key(name: str) -> str:
    return name.lower().replace(" ", "_")


def _header(file: TextIO) -> tuple[list[str], str]:
    """The columns' names, and what separates them: a spreadsheet may have changed that."""
    for _ in range(_MOST_LINES_ABOVE_HEADER):
        line = file.readline(1 << 16)
        delimiter = max(",;\t", key=line.count)
        names = [name.strip("# \t") for name in next(csv.reader([line], delimiter=delimiter), [])]
        keys = set(map(_key, names))
        if "freq" in keys or keys.issuperset(_RAW_COLUMNS):
            return names, delimiter
    raise InputError(
        f"it has no header such as '#{','.join(_RAW_COLUMNS)}' or 'freq,{','.join(_AXIS_COLUMNS)}'. "
        "It must be UTF-8 text, as Klipper writes it"
    )


def _numbers(file: TextIO, delimiter: str, columns: list[int]) -> Floats:
    rows = (line for line in file if line.strip(",; \t\n"))
    try:
        with warnings.catch_warnings(action="ignore"):  # NumPy's, of an empty table
            table = np.loadtxt(rows, delimiter=delimiter, quotechar='"', usecols=columns, ndmin=2)
    except ValueError as error:
        raise InputError(f"below the header: {str(error)[:200]}") from None
    if not len(table) or not (np.abs(table) < _LARGEST_VALUE).all():
        raise InputError("it needs rows of finite numbers below its header")
    return table


def write_recording(path: Path, recording: Recording) -> None:
    with replacing(path) as file:
        table = np.column_stack([recording.times_s, recording.accel_mm_s2])
        np.savetxt(file, table, "%.6f", ",", header=",".join(_RAW_COLUMNS), comments="#")


def write_spectra(path: Path, spectra: Mapping[str, Spectrum], shapers: Sequence[Shaper] = ()) -> None:
    """With shapers, the spectra must be responses: that is what readers then expect."""
    frequencies_hz, density, by_axis = next(iter(spectra.values()))
    if len(spectra) == 1 and by_axis is not None:
        names, columns = _AXIS_COLUMNS, [*by_axis.T, density]
    else:
        names = [re.sub(r'[,"]', "_", name) for name in spectra]
        columns = [np.interp(frequencies_hz, each.frequencies_hz, each.density) for each in spectra.values()]
    row_format = "%.1f" + ",%.3e" * len(columns)
    if shapers:
        names = [*names, "shapers:", *(f"{shaper.type}({shaper.frequency_hz:.1f})" for shaper in shapers)]
        columns += [passed_share(shaper, frequencies_hz) for shaper in shapers]
        row_format += "," + ",%.3f" * len(shapers)
    with replacing(path) as file:
        table = np.column_stack([frequencies_hz, *columns])
        np.savetxt(file, table, row_format, header=",".join(["freq", *names]), comments="", encoding="utf-8")
