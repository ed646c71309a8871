"""A sort plan as Gating-ML 2.0, the exchange format of cytometry software."""

from __future__ import annotations

import re
from io import StringIO
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

import numpy as np
import pandas as pd

from panelsmith.assays.facs.channels import DUMP, Channel
from panelsmith.assays.facs.gates import strategy
from panelsmith.assays.facs.plan import SortPlan
from panelsmith.errors import PanelsmithError
from panelsmith.parameters import public
from panelsmith.reference.join import parts_of

UNMIXED = "Unmixed "
NAMESPACES = {
    f"xmlns:{prefix}": f"http://www.isac-net.org/std/Gating-ML/v2.0/{name}"
    for prefix, name in (
        ("gating", "gating"),
        ("transforms", "transformations"),
        ("data-type", "datatypes"),
    )
}


def is_cytometry(plan: SortPlan) -> bool:
    """Whether the plan's thresholds are those of a cytometer's channels."""
    reference = plan.reference
    return reference.transform.kind == "intensity" or "channel" in reference.reading.stored.features


@public()
def gating_ml(plan: SortPlan) -> str:
    """The gates of a plan from cytometry data, as a Gating-ML 2.0 document.

    Each plot is a rectangle on the file's channels, and one that collects a target has its name.
    Samples with different thresholds or channels each get their own tree.

    Parameters
    ----------
    plan
        From `plan_sort`, with any thresholds that you moved.
    """
    if not is_cytometry(plan):
        raise PanelsmithError(
            f"Gating-ML needs a plan from FCS data. This one's thresholds are in {plan.unit}, "
            "which no cytometer measures."
        )
    cells, donors = plan.candidates.cells, plan.reference.donors
    first_rows = cells.rows[np.unique(cells.donors, return_index=True)[1]]
    features = [_features(plan, file) for file in donors.file[donors.codes[first_rows]]]
    alike = not plan.is_placed and all(table.equals(features[0]) for table in features)
    root = Element("gating:Gating-ML", NAMESPACES)
    for donor, name in enumerate([""] if alike else cells.donor_names):
        _add_tree(root, plan, features[donor], donor, name)
    ElementTree.indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{ElementTree.tostring(root, "unicode")}\n'


def _features(plan: SortPlan, file: int) -> pd.DataFrame:
    """The `channel` of each of the plan's markers in one file, and the `spillover` applied."""
    part, layer = parts_of(plan.reference.source)[file], plan.reference.reading.layer
    table = part.layers.get(layer, next(iter(part.layers.values()))).features
    table = table.reindex(plan.markers, columns=["channel", "spillover"]).astype(object)
    return table.where(
        table.notna(), pd.DataFrame({"channel": plan.markers, "spillover": ""}, plan.markers)
    )


def _add_tree(root: Element, plan: SortPlan, features: pd.DataFrame, donor: int, name: str) -> None:
    ids = {}
    for node in plan.tree:
        label = " ".join(node.ends) or strategy(node.gates).replace("+", "pos").replace("−", "neg")
        ids[node.number] = _new_id(root, f"{name} {label}")
        parent = {"gating:parent_id": ids[node.parent]} if node.parent else {}
        box = SubElement(root, "gating:RectangleGate", {"gating:id": ids[node.number], **parent})
        markers = list(dict.fromkeys(gate.marker for gate in node.gates))
        compensation = "FCS" if features["spillover"].iloc[0] else "uncompensated"
        names = dict(features["channel"])
        if DUMP in markers:
            compensation = _add_summing_matrix(root, features, plan.channels[DUMP], f"{name} sum")
            names = {key: f"{UNMIXED}{value}" for key, value in names.items()} | {DUMP: DUMP}
        for marker in markers:
            channel = plan.channels[marker]
            # The standard keeps min <= x < max, and a plan keeps min < x <= max.
            limits = {
                "gating:min" if gate.sign == "+" else "gating:max": repr(
                    float(np.nextafter(channel.by_donor(gate.threshold)[donor], np.inf))
                )
                for gate in node.gates
                if gate.marker == marker
            }
            side = SubElement(
                box, "gating:dimension", {"gating:compensation-ref": compensation, **limits}
            )
            _add_channel(side, names[marker])


def _add_summing_matrix(root: Element, features: pd.DataFrame, dump: Channel, name: str) -> str:
    """The standard has no sums. But compensation is linear, so this matrix compensates as the
    file's does, and then gives the members' sum in place of the first member."""
    if dump.scale.kind == "log":
        raise PanelsmithError(
            "Gating-ML cannot pool transformed values in a dump channel. Plan from the "
            "untransformed file, or without a dump channel."
        )
    text, pooled = features["spillover"].iloc[0], list(features["channel"][list(dump.features)])
    known = pd.read_csv(StringIO(text)) if text else pd.DataFrame()
    detectors = list(dict.fromkeys([*known.columns, *features["channel"]]))
    spillover, first = np.eye(len(detectors)), detectors.index(pooled[0])
    spillover[: len(known), : len(known)] = known
    spillover[[detectors.index(other) for other in pooled[1:]]] -= spillover[first]
    dyes = [DUMP if k == first else UNMIXED + each for k, each in enumerate(detectors)]
    matrix = Element("transforms:spectrumMatrix", {"transforms:id": _new_id(root, name)})
    for tag, names in (("fluorochromes", dyes), ("detectors", detectors)):
        group = SubElement(matrix, f"transforms:{tag}")
        for each in names:
            _add_channel(group, each)
    for row in spillover.tolist():
        spectrum = SubElement(matrix, "transforms:spectrum")
        for value in row:
            SubElement(spectrum, "transforms:coefficient", {"transforms:value": repr(value)})
    root.insert(0, matrix)
    return matrix.attrib["transforms:id"]


def _add_channel(parent: Element, name: str) -> None:
    SubElement(parent, "data-type:fcs-dimension", {"data-type:name": name})


def _new_id(root: Element, text: str) -> str:
    """An XML name that no gate or matrix has yet."""
    name = re.sub(r"^(?![A-Za-z])", "Gate_", re.sub(r"(?a)\W+", "_", text).strip("_"))
    taken = {value for element in root for value in element.attrib.values()}
    return next(
        x for x in (name, *(f"{name}_{k}" for k in range(2, len(root) + 3))) if x not in taken
    )
