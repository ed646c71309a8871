"""A cytometer's lasers and filters: a usual layout, or the user's own."""

from __future__ import annotations

import os
import re
import tomllib
from collections.abc import Iterator
from functools import cache
from importlib.resources import files
from pathlib import Path

import numpy as np
import pandas as pd

from panelsmith.errors import PanelsmithError, name_all
from panelsmith.files.archives import File
from panelsmith.files.tables import Rows, read_rows, split_rows

LASERS = {"UV": 355, "V": 405, "B": 488, "YG": 561, "R": 640, "IR": 790}
LASER_NAMES = {"uv": 355, "ultra": 355, "violet": 405, "blue": 488, "yel": 561, "red": 640}
LONG_PASS_WIDTH = 60  # What a filter without an upper edge is taken to collect, in nm.
LARGEST_CONVENTIONAL_ARRAY = 10  # A laser with more detectors belongs to a spectral cytometer.
MAX_DETECTORS = 200
USUAL_CYTOMETER = "aria"
EXAMPLE = "488: 530/30 695/40"
_FILTER = re.compile(
    r"(?<![\d/])([3-9]\d\d) ?(?:nm)? ?(?:(?:/|BP|-) ?(\d\d?\d?)(?![\d/])|LP)", re.I
)
_WAVELENGTH = re.compile(r"(?<![\d/])[3-8]\d\d(?![\d/])")


@cache
def presets() -> dict[str, dict[str, str]]:
    """The `title` and `layout` of each usual cytometer."""
    return tomllib.loads(files(__package__).joinpath("cytometers.toml").read_text("utf-8"))


def cytometer_from(given: str | os.PathLike[str]) -> str:
    """A layout file as text, so that a project needs the file no more. Other text is kept."""
    if os.path.isfile(path := os.path.expanduser(given)):  # noqa: PTH111, PTH113
        return read_layout(Path(path), Path(path).name)
    return str(given)


def read_layout(file: File, name: str) -> str:
    """The layout in a text, CSV or Excel file, such as FACSDiva's export of a configuration."""
    return _as_text(read_rows(file, name), name)


def checked_cytometer(text: str) -> str:
    """A preset's key, or a layout with one laser a line."""
    if (key := re.sub(r"[\s_]+", "-", text.strip().lower())) in presets():
        return key
    if not _FILTER.search(text):
        raise PanelsmithError(
            f"'{text:.80}' is no cytometer, layout or file. Choose among {name_all(presets())}, "
            f"give a layout file, or write one laser a line, such as '{EXAMPLE}'."
        )
    return _as_text(split_rows(text, "The layout"), "The layout")


def layout_of(cytometer: str) -> str:
    return presets()[cytometer]["layout"] if cytometer in presets() else cytometer


def detectors_of(cytometer: str, spectral: bool | None = None) -> tuple[pd.DataFrame, bool]:
    """Each detector's `laser`, `filter`, `centre` and `width`, and whether they are unmixed."""
    table = _detectors([[line] for line in layout_of(cytometer).splitlines()], "The layout")
    arrays = table.groupby("laser")
    if spectral is None:
        spectral = bool(arrays.size().max() > LARGEST_CONVENTIONAL_ARRAY)
    colour = pd.Series(np.array(list(LASERS))[nearest_laser(table["laser"].to_numpy())])
    shared = table["laser"].groupby(colour).transform("nunique") > 1
    prefix = colour.where(~shared, table["laser"].astype(str) + " nm ")
    numbered = prefix + (arrays.cumcount() + 1).astype(str)
    names = numbered if spectral else prefix.str.strip() + " " + table["filter"]
    return table.set_index(pd.Index(names, name="detector")), spectral


def nearest_laser(wavelengths: np.ndarray) -> np.ndarray:
    """Positions in `LASERS`. A green laser of 532 nm counts as yellow-green."""
    return np.asarray(np.abs(wavelengths[:, None] - [*LASERS.values()]).argmin(axis=1))


def _as_text(rows: Rows, name: str) -> str:
    arrays = _detectors(rows, name).groupby("laser")["filter"]
    return "\n".join(f"{laser}: {' '.join(filters)}" for laser, filters in arrays)


def _detectors(rows: Rows, name: str) -> pd.DataFrame:
    found, laser = [], 0
    for about_laser, filters in _laser_and_filters(rows, name):
        laser = _laser_in(about_laser) or laser  # An export names a laser on its first row only.
        for match in _FILTER.finditer(filters):
            if not laser or (match[2] and not int(match[2])):
                raise PanelsmithError(
                    f"{name} has the filter {match[0]} without a laser or a width. Write one laser "
                    f"a line, such as '{EXAMPLE}', or head two columns Laser and Filter."
                )
            width = int(match[2] or LONG_PASS_WIDTH)
            centre = int(match[1]) + (0 if match[2] else width / 2)
            if width > centre:  # Its two edges, as in 515-545.
                centre, width = (centre + width) / 2, width - int(centre)
            if centre - width / 2 > laser:  # A filter that passes the laser measures scatter.
                label = f"{centre:.0f}/{width}" if match[2] else f"{match[1]}LP"
                found.append((laser, label, centre, width))
    table = pd.DataFrame(found, columns=["laser", "filter", "centre", "width"]).drop_duplicates()
    if not 0 < len(table) <= MAX_DETECTORS:
        raise PanelsmithError(
            f"{name} has {len(table):,} fluorescence filters, and needs 1 to {MAX_DETECTORS}. Give "
            f"FACSDiva's export, columns headed Laser and Filter, or lines such as '{EXAMPLE}'."
        )
    return table.sort_values(["laser", "centre"], ignore_index=True)


def _laser_and_filters(rows: Rows, name: str) -> Iterator[tuple[str, str]]:
    """Of each row, the text that names its laser and that which holds its filters."""
    for number, row in enumerate(rows):
        lasers = [k for k, cell in enumerate(row) if re.match("(?i)laser|wavel|excit", cell)]
        filters = [k for k, cell in enumerate(row) if re.search("(?i)filter|band|^BP|emis", cell)]
        filters.sort(key=lambda k: bool(re.search("(?i)long|LP|mirror|dichroic", row[k])))
        if lasers and filters and not _FILTER.search(" ".join(row)):
            for cells in map(dict, map(enumerate, rows[number + 1 :])):
                laser, band = " ".join(cells.get(k, "") for k in lasers), cells.get(filters[0], "")
                is_clear = _FILTER.search(band) and (_laser_in(laser) or not laser.strip())
                if re.search(r"\d{3}", band) and not is_clear:
                    raise PanelsmithError(
                        f"{name} has the filter '{band}' on the laser '{laser.strip()}'. Write a "
                        "laser as 488, and a filter as 530/30 or 750LP."
                    )
                yield laser, band
            return
    for line in map(" ".join, rows):
        for part in re.split(r"(?<![\d/])(?=\d{3} ?(?:nm)?:)", line):
            yield _FILTER.split(part)[0], part


def _laser_in(text: str) -> int:
    if number := _WAVELENGTH.search(text):
        return int(number[0])
    return next((nm for word, nm in LASER_NAMES.items() if re.search(rf"(?i)\b{word}", text)), 0)
