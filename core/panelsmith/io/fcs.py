"""Flow and mass cytometry's FCS files."""

from __future__ import annotations

import re
import warnings
from collections import Counter
from collections.abc import Mapping

import numpy as np
import pandas as pd

from panelsmith.errors import PanelsmithError, name_some
from panelsmith.files.archives import File, as_stream
from panelsmith.io import dataset as limits
from panelsmith.io.dataset import Dataset, Layer
from panelsmith.io.matrix import MemoryMatrix

NOT_A_MARKER = re.compile(
    r"(hdr-?)?time(stamp)?|hdr-t|(event|cell).?(length|#|number|count|id)?|center|offset|width"
    r"|residual|file.?(number|id)|sample.?id",
    re.IGNORECASE,
)
COMPENSATED = re.compile(r"(?:FJ)?Comp-(.+)|<(.+)>")


def read_fcs(file: File, name: str) -> Dataset:
    """Compensated intensities, one column a marker. An event has no id but its number."""
    import flowio

    limits.check_file(file, name)
    with as_stream(file) as stream, warnings.catch_warnings(action="ignore"):
        # Many cytometers state the end of the data one byte too far.
        data = flowio.FlowData(stream, ignore_offset_error=True, nextdata_offset=0)
    events = data.as_array()
    if len(events) != data.event_count:
        raise PanelsmithError(f"{name} is cut short: events are missing. Copy or export it again.")
    if not len(events):
        raise PanelsmithError(f"{name} holds no events. Export a gate that has some.")
    channels = [channel.strip() for channel in data.pnn_labels]
    markers = [marker.strip() for marker in data.pns_labels]
    events, note = _compensate(events, channels, data.text, name)
    notes = [note]
    if int(data.text.get("nextdata", 0)):
        notes.append("The file holds several data sets. The first was read.")
    superseded = {found[1] or found[2] for c in channels if (found := COMPENSATED.fullmatch(c))}
    if clocks := [channel for channel in channels if NOT_A_MARKER.fullmatch(channel)]:
        notes.append(f"Left out for being no marker: {name_some(clocks)}.")
    kept = [k for k, channel in enumerate(channels) if channel not in {*clocks, *superseded}]
    features = _features([channels[k] for k in kept], [markers[k] for k in kept])
    layer = Layer(MemoryMatrix(events[:, kept].astype(np.float32)), features, "intensity")
    obs = pd.DataFrame(index=pd.RangeIndex(len(events)).astype(str))
    return Dataset(name, obs, {"X": layer}, tuple(notes), has_cell_ids=False)


def _features(channels: list[str], markers: list[str]) -> pd.DataFrame:
    """Named by marker where the file gives one, and by channel too where that is needed."""
    counts = Counter(markers)
    names = [
        f"{marker} ({channel})" if marker and counts[marker] > 1 else marker or channel
        for channel, marker in zip(channels, markers, strict=True)
    ]
    return pd.DataFrame({"channel": channels}, index=names)


def _compensate(
    events: np.ndarray, channels: list[str], keywords: Mapping[str, str], name: str
) -> tuple[np.ndarray, str]:
    """Measured = true @ spillover, so the true signal is the solution of that system."""
    as_is = "so its values are taken as they are."
    stated = next(
        (keywords[key] for key in ("spillover", "spill") if keywords.get(key, "").strip()), ""
    )
    if any(map(COMPENSATED.fullmatch, channels)):
        return events, f"The file's channels are marked as compensated already, {as_is}"
    if stated.strip() in ("", "0"):
        return events, f"The file has no spillover matrix, {as_is}"
    try:
        count, *fields = (field.strip() for field in stated.split(","))
        size = int(count)
        columns = [channels.index(c) if c in channels else int(c) - 1 for c in fields[:size]]
        spillover = np.array(fields[size:], dtype=float).reshape(size, size)
        if np.allclose(spillover, np.eye(size)):
            return events, f"The file's spillover matrix changes nothing, {as_is}"
        compensated = events.copy()
        compensated[:, columns] = np.linalg.solve(spillover.T, events[:, columns].T).T
    except (ValueError, IndexError) as error:
        raise PanelsmithError(
            f"The spillover matrix of {name} does not fit its channels, or cannot be inverted. "
            "Export the compensated values from your cytometry software instead."
        ) from error
    return compensated, f"The file's spillover matrix was applied once, to {size} channels."
