"""Flow and mass cytometry's FCS files, versions 2.0 to 3.2."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

import numpy as np
import pandas as pd

from panelsmith.errors import PanelsmithError, name_some
from panelsmith.files.archives import File
from panelsmith.io.dataset import LOAD_LIMIT, Dataset, Layer
from panelsmith.io.matrix import MemoryMatrix

NOT_A_MARKER = re.compile(
    r"(hdr-?)?time(stamp)?|hdr-t|(event|cell).?(length|#|number|count|id)?|center|offset|width"
    r"|residual|file.?(number|id)|sample.?id",
    re.IGNORECASE,
)
# A spectral cytometer numbers the detectors of each laser: V7-A, YG3 (610)-A, 405CH12-A.
DETECTOR = re.compile(r"(UV|V|B|YG|R|\d{3}[- ]?CH|CH)[- ]?(\d\d?)(?: ?\(\d+\))?(?:[-_.][AHW])?")
MIN_SPECTRAL_DETECTORS = 10  # On one laser. Conventional cytometers have up to eight.
UNMIX = "Unmix it in your cytometer's software, and export the unmixed file."
COMPENSATED = re.compile(r"(?:FJ)?Comp-(.+)|<(.+)>")
EXPORT = "Export it as FCS 3.1 from your cytometry software."
CHECKSUM_BYTES = 8
USUAL_RANGE = 2**18
# A range is taken to be this many times the typical negative value, as on a well set instrument.
RANGE_PER_NOISE = 5000
MAX_TRANSFORMED = 40  # Arcsinh and logicle values stay far below this.
MAX_DISPLAY_SCALE = 4096  # FlowJo's biexponential scale ends here.
EVENTS_AT_ONCE = 20_000


def read_fcs(file: File, name: str) -> Dataset:
    """Compensated intensities, one column a marker. An event has no id but its number."""
    content = LOAD_LIMIT.read(file, name)
    keywords = _read_keywords(content, name)
    channels = pd.DataFrame(_channel(keywords, n + 1, name) for n in range(int(keywords["par"])))
    events = _unpack(content, keywords, channels, name)
    del content
    spillover, note = _spillover(events, channels, keywords, name)
    notes, names = [note], channels["channel"]
    if spillover is not None:  # Measured = true @ spillover.
        columns, inverse = spillover.index.to_numpy(), np.linalg.inv(spillover)
        for start in range(0, len(events), EVENTS_AT_ONCE):
            block = events[start : start + EVENTS_AT_ONCE]
            block[:, columns] = block[:, columns] @ inverse
    if keywords.get("nextdata", "").strip("0"):
        notes.append("The file holds several data sets. The first was read.")
    superseded = [found[1] or found[2] for c in names if (found := COMPENSATED.fullmatch(c))]
    if clocks := [*filter(NOT_A_MARKER.fullmatch, names)]:
        notes.append(f"Left out for being no marker: {name_some(clocks)}.")
    kept = channels[~names.isin(clocks + superseded)]
    if len(kept) < len(channels):
        events = events[:, kept.index]
    features = _features(kept["channel"].tolist(), kept["marker"].tolist()).assign(
        range=_ranges(kept, events),
        is_clock=kept["is_clock"].to_numpy() | [_only_rises(column) for column in events.T],
        spillover="" if spillover is None else spillover.to_csv(index=False),
    )
    layer = Layer(MemoryMatrix(events), features, "intensity")
    obs = pd.DataFrame(index=pd.RangeIndex(len(events)).astype(str))
    return Dataset(name, obs, {"X": layer}, tuple(notes), has_cell_ids=False)


def raw_detectors(names: Iterable[str]) -> list[str]:
    """The channels that are a spectral cytometer's detectors, each of which sees every dye."""
    found = [match for name in names if (match := DETECTOR.fullmatch(name))]
    per_laser = Counter(laser for laser, _ in {match.groups() for match in found})
    is_spectral = max(per_laser.values(), default=0) >= MIN_SPECTRAL_DETECTORS
    return [match[0] for match in found] if is_spectral else []


def _read_keywords(content: bytes, name: str) -> dict[str, str]:
    """Those of the TEXT segment and of its supplement, in lower case and without their $."""
    first, last = int(content[10:18]), int(content[18:26])
    if last > len(content):
        raise PanelsmithError(f"{name} is cut short, within its keywords. Copy or export it again.")
    keywords = _pairs(content[first : last + 1])
    start, stop = (int(keywords.get(key, 0)) for key in ("beginstext", "endstext"))
    if 0 < start < stop <= len(content) and content[start] == content[first]:
        keywords = _pairs(content[start : stop + 1]) | keywords
    if keywords.get("mode", "L").upper() != "L":
        raise PanelsmithError(f"{name} holds histograms, not single events. Export list-mode data.")
    widths = [f"p{n + 1}b" for n in range(min(int(keywords.get("par", 0)), len(keywords)))]
    if missing := [key for key in ("par", "datatype", "byteord", *widths) if key not in keywords]:
        raise PanelsmithError(f"{name} lacks the keyword ${missing[0].upper()}. {EXPORT}")
    return keywords


def _pairs(segment: bytes) -> dict[str, str]:
    """A segment starts with its delimiter, which is doubled within a value. An empty value looks
    the same, and so joins its keyword to the next."""
    mark = re.escape(segment[:1])
    parts = re.split(b"(?<!%b)%b(?!%b)" % (mark, mark, mark), segment[1:])
    pairs = {
        _decoded(key.split(segment[:1])[-1]): _decoded(value.replace(segment[:1] * 2, segment[:1]))
        for key, value in zip(parts[::2], parts[1::2], strict=False)
    }
    return {key.lower().lstrip("$"): value for key, value in pairs.items() if value}


def _decoded(text: bytes) -> str:
    try:
        return text.decode().strip()
    except UnicodeDecodeError:  # Before FCS 3.1.
        return text.decode("latin-1").strip()


def _channel(keywords: Mapping[str, str], number: int, name: str) -> dict[str, object]:
    """How a channel is stored. Only integers have a logarithmic amplifier, which has no gain."""

    def stated(key: str, default: object = "") -> str:
        return keywords.get(f"p{number}{key}", str(default))

    kind, bits = stated("datatype", keywords["datatype"]).upper(), stated("b")
    if kind not in ("I", "F", "D") or not bits.isdigit() or int(bits) not in range(8, 65, 8):
        form = "text" if kind == "A" else f"numbers of type {kind} with {bits} bits"
        raise PanelsmithError(f"{name} stores its events as {form}, which is rare. {EXPORT}")
    decades, lowest = map(float, stated("e", "0,0").split(",")) if kind == "I" else (0, 0)
    return {
        "channel": stated("n", stated("s", f"P{number}")),
        "marker": stated("s"),
        "is_clock": stated("type").lower() in ("time", "index"),
        "is_integer": kind == "I",
        "width": {"F": 4, "D": 8}.get(kind, int(bits) // 8),
        "range": float(stated("r", 2 ** int(bits) if kind == "I" else USUAL_RANGE)),
        "decades": decades,
        "lowest": lowest or 1,
        "gain": 1 if decades else float(stated("g", 1)) or 1,
    }


def _unpack(
    content: bytes, keywords: Mapping[str, str], channels: pd.DataFrame, name: str
) -> np.ndarray:
    """Events by channels, with logarithmic amplifiers and gains undone."""
    order = [int(place) for place in keywords["byteord"].split(",")]
    if sorted(order) not in (order, order[::-1]):
        raise PanelsmithError(
            f"{name} has the rare byte order {keywords['byteord']}, which cannot be read. {EXPORT}"
        )
    rows = _data_segment(content, keywords, int(channels["width"].sum()), name)
    events, ends = np.empty((len(rows), len(channels)), np.float32), channels["width"].cumsum()
    for k, channel in enumerate(channels.to_dict("records")):
        width, decades, top = channel["width"], channel["decades"], channel["range"]
        little = np.zeros((len(rows), 8 if channel["is_integer"] else width), np.uint8)
        little[:, :width] = rows[:, ends[k] - width : ends[k]][:, :: 1 if order[0] == 1 else -1]
        values = little.view("<u8" if channel["is_integer"] else f"<f{width}").ravel()
        if channel["is_integer"]:  # Bits above the range are flags of the instrument.
            values = values & np.uint64(2 ** min((int(top) - 1).bit_length(), 64) - 1)
        linear = channel["lowest"] * 10 ** (decades * values / top) if decades else values
        events[:, k] = linear / channel["gain"]
    return events


def _data_segment(content: bytes, keywords: Mapping[str, str], width: int, name: str) -> np.ndarray:
    """Events by bytes. Header and keywords both say where they lie, and either can be wrong."""
    stated = [
        (int(content[26:34].strip() or 0), int(content[34:42].strip() or 0)),
        (int(keywords.get("begindata", 0)), int(keywords.get("enddata", 0))),
    ]
    stated = [(first, last) for first, last in stated if 0 < first <= last]
    count = int(keywords.get("tot", -1))
    if count < 0 and stated:
        count = (stated[0][1] - stated[0][0] + 2) // width
    if count == 0:
        raise PanelsmithError(f"{name} holds no events. Export a gate that has some.")
    size = count * width
    # Many cytometers state the last byte one off, and some pad the events with blanks.
    fitting = {
        first
        for first, last in stated
        if last - first + 2 >= size and not content[first + size + 2 : last + 1].strip(b"\0 ")
    }
    if not fitting:
        raise PanelsmithError(
            f"{name} states {max(count, 0):,} events, which do not fit the place that it gives for "
            f"them. {EXPORT}"
        )
    starts = {first for first in fitting if first + size <= len(content)}
    if not starts:
        raise PanelsmithError(f"{name} is cut short: events are missing. Copy or export it again.")
    if len(starts) > 1:
        starts = {first for first in starts if len(content) - first - size in (0, CHECKSUM_BYTES)}
    if len(starts) != 1:
        raise PanelsmithError(f"{name} gives two different places for its events. {EXPORT}")
    return np.frombuffer(content, np.uint8, size, starts.pop()).reshape(count, width)


def _features(channels: Sequence[str], markers: Sequence[str]) -> pd.DataFrame:
    """Named by marker where the file gives one, and by channel too where that is needed."""
    counts = Counter(markers)
    names = [
        f"{marker} ({channel})" if marker and counts[marker] > 1 else marker or channel
        for channel, marker in zip(channels, markers, strict=True)
    ]
    return pd.DataFrame({"channel": channels}, index=names)


def flowjo_features(features: pd.DataFrame) -> pd.DataFrame:
    """FlowJo heads a table's columns 'Comp-BV421-A :: CD4': the channel, and then its marker."""
    parts = [str(heading).partition("::") for heading in features.index]
    if not any(mark for _, mark, _ in parts):
        return features
    return _features([part[0].strip() for part in parts], [part[2].strip() for part in parts])


def _ranges(channels: pd.DataFrame, values: np.ndarray) -> np.ndarray:
    """The top of each channel's linear scale: as stated, unless the values contradict that."""
    stated, decades, lowest, gains = channels[["range", "decades", "lowest", "gain"]].to_numpy().T
    tops = np.where(decades > 0, lowest * 10**decades, stated / gains)
    highest = np.array([column[np.isfinite(column)].max(initial=0) for column in values.T])
    some = values[:: len(values) // EVENTS_AT_ONCE + 1]
    negative = some[np.isfinite(some) & (some < 0)]
    noise = -float(np.median(negative)) if len(negative) else 0.0
    seen = max(float(highest.max(initial=1)), min(RANGE_PER_NOISE * noise, USUAL_RANGE))
    # Programs that rewrite a file often state each channel's largest value as its range.
    rewritten = np.abs(stated - highest) <= 1
    rewritten &= len(set(stated[rewritten])) > max(2, len(stated) / 2)
    wrong = (decades == 0) & (rewritten | (highest > 4 * tops) | (seen < tops / 16))
    return np.where(wrong, seen, tops)


def _only_rises(values: np.ndarray) -> bool:
    """Whether a channel counts time or events, under whatever name. A clock may start again."""
    steps = np.diff(values)
    return bool((steps > 0).sum() > 20 * ((steps < 0).sum() + 1))


def _spillover(
    events: np.ndarray, table: pd.DataFrame, keywords: Mapping[str, str], name: str
) -> tuple[pd.DataFrame | None, str]:
    """The matrix that is still to be applied, and a note. Its rows are the channels' positions,
    and its columns their names."""
    channels, markers = table["channel"].tolist(), table["marker"].tolist()
    as_is = "so its values are taken as they are."
    stated = [keywords[key] for key in ("spillover", "spill") if keywords.get(key, "0") != "0"]
    if raw := raw_detectors(channels):
        return None, (
            f"The file holds {len(raw)} raw spectral detectors, which are no stains. If it has no "
            f"unmixed channels beside them, it cannot be gated. {UNMIX}"
        )
    if any(map(COMPENSATED.fullmatch, channels)):
        return None, f"The file's channels are marked as compensated already, {as_is}"
    if not stated and any(re.fullmatch(r"comp|dfc\d+to\d+", key) for key in keywords):
        return None, (
            f"The file has a compensation matrix (${'COMP' if 'comp' in keywords else 'DFC'}) "
            f"that, by the standard, the instrument has already applied, {as_is} If it has not, "
            "export compensated values."
        )
    if not stated:
        return None, f"The file has no spillover matrix, {as_is}"
    places = {str(k + 1): k for k in range(len(channels))}
    places |= {text: k for names in (markers, channels) for k, text in enumerate(names) if text}
    instead = "Export the compensated values from your cytometry software instead."
    try:
        count, *fields = (field.strip() for field in stated[0].rstrip(",").split(","))
        size = int(count)
        if len(fields) == size:
            return None, f"The file's spillover matrix has names but no numbers, {as_is}"
        matrix = np.asarray_chkfinite(fields[size:], dtype=float).reshape(size, size)
        np.linalg.inv(matrix)
    except ValueError as error:
        raise PanelsmithError(
            f"The spillover matrix of {name} is incomplete, or cannot be inverted. {instead}"
        ) from error
    if np.allclose(matrix, np.eye(size)):
        return None, f"The file's spillover matrix changes nothing, {as_is}"
    columns = [places[field] for field in fields[:size] if field in places]
    if _is_transformed(events, columns, keywords):
        return None, f"The file was already transformed, which follows compensation, {as_is}"
    if absent := [field for field in fields[:size] if field not in places]:
        raise PanelsmithError(
            f"The spillover matrix of {name} needs {name_some(absent)}, which the file lacks. "
            f"{instead}"
        )
    note = f"The file's spillover matrix was applied once, to {size} channels."
    return pd.DataFrame(matrix, columns, [channels[k] for k in columns]), note


def _is_transformed(events: np.ndarray, columns: list[int], keywords: Mapping[str, str]) -> bool:
    """Programs keep the matrix when they save compensated and transformed values. flowCore marks
    such a file, but also others; a linear scale would reach beyond any display scale."""
    marked = keywords.get("transformation") == "custom"
    limit = MAX_DISPLAY_SCALE if marked else MAX_TRANSFORMED
    tops = np.array([np.nanmax(events[:, k]) for k in columns])
    fractions = any((events[:EVENTS_AT_ONCE, k] % 1).any() for k in columns)
    return fractions and bool((tops <= limit).mean() > 0.5)
