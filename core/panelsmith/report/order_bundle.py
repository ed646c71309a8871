"""The files with which a FISH panel is ordered."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import dataclass
from io import BytesIO
from zipfile import ZipFile

import pandas as pd

from panelsmith.assays.fish.assay import fish_of
from panelsmith.assays.fish.checklist import Checklist
from panelsmith.assays.fish.crowding import PanelLoad
from panelsmith.assays.fish.imaging import plan_imaging
from panelsmith.assays.fish.reference_zip import NoCounts, reference_zip, zip_entry
from panelsmith.assays.fish.vendor_names import OrderNames, panel_names, vendor_names
from panelsmith.errors import PanelsmithError, name_all
from panelsmith.files.write import save, to_csv, to_lines
from panelsmith.options import check_whole
from panelsmith.parameters import public
from panelsmith.progress import Progress, part, silent
from panelsmith.reference.load import Data, load_reference
from panelsmith.reference.reference import Reference
from panelsmith.reference.values import Values
from panelsmith.report.bench_sheet import plan_files, plan_headline, plan_warnings
from panelsmith.selection.alternatives import find_replacements
from panelsmith.selection.panel import Panel

XENIUM_LIST = "xenium_gene_list.csv"
CONTENTS = {
    XENIUM_LIST: "The genes to order, in order of priority; required ones are forced. 'Probe sets' "
    "is empty where the vendor's usual number will do.",
    "genes.txt": "A plain list of the genes to order, most useful first. It is no upload format.",
    "probes.csv": "Each probe as it is sold, with its round and channel, and the controls. Look "
    "each up in the vendor's catalogue, which may sell the controls ready-mixed.",
    "bench_sheet.html": "The plan, the slides and what to expect. Open it in a browser to print.",
    "hcr_probe_designer.csv": "The genes with their amplifiers, for HCRProbeForge.",
    "backups.csv": "Each gene's best replacements, should the vendor turn it down. 'recovered' is "
    "the share of its work that a backup does. Each swap was checked alone.",
    "reference.zip": "The labelled counts, for the Xenium panel designer. Upload it as it is.",
    "checklist.csv": "Each check and its result.",
    "genes_to_review.csv": "Every gene that fails a check, and why.",
    "load.csv": "How many of each cell type's transcripts the panel lights up, per 10,000.",
}
UNCONFIRMED = (
    "The formats follow public descriptions, and no vendor has confirmed that it accepts them. "
    "Read the panel designer's own report before you order."
)


@dataclass(frozen=True, eq=False)
class OrderBundle:
    """The `files` of an order by name, its `checklist`, and what was sampled or left out."""

    files: Mapping[str, bytes]
    checklist: Checklist
    notes: tuple[str, ...]

    def to_zip(self) -> bytes:
        """All files in one zip."""
        content = BytesIO()
        with ZipFile(content, "w") as archive:
            for name, file in self.files.items():
                archive.writestr(zip_entry(name), file)
        return content.getvalue()

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write that zip."""
        save(path, self.to_zip())


@public()
def order_bundle(
    data: Data,
    label: str | None,
    panel: Panel,
    *,
    backups: int = 5,
    values: Values = "auto",
    progress: Progress = silent,
) -> OrderBundle:
    """The files with which to order a FISH panel.

    They are the gene list, backups and checklist; for Xenium the reference; and for RNAscope and
    HCR the probes with their controls, and a sheet for the bench.

    Parameters
    ----------
    backups
        The most replacements to list for each gene.
    """
    check_whole("backups", backups, 0)
    reference, fish = load_reference(data, label, values=values), fish_of(panel)
    checklist, names = fish.check(reference, panel), vendor_names(reference, fish.designable)
    files, notes = {"genes.txt": to_lines(panel.table["symbol"]).encode()}, list[str]()
    if fish.preset.has_designer:
        files = {XENIUM_LIST: xenium_list(reference, panel, checklist.load)}
    if fish.by_eye:
        try:
            plan = plan_imaging(reference, panel)
            files |= plan_files(plan)
            notes += [plan_headline(plan), *plan_warnings(plan)]
        except PanelsmithError as reason:
            notes.append(f"The order has no plan of rounds and channels. {reason}")
    if backups:
        progress(0, "Ranking backups")
        found = find_replacements(reference, panel, count=backups)
        files["backups.csv"] = to_csv(_backup_table(names, found)).encode()
        if len(alone := names.of(panel.genes)["symbol"].drop(found["gene"])):
            notes.append(f"No backup was found for {name_all(alone)}.")
    if fish.preset.has_designer:
        try:
            content, held = reference_zip(reference, names.ids, fish, part(progress, 0.3, 1))
            files["reference.zip"] = content
            notes += held
        except NoCounts as reason:
            notes.append(
                f"The order has no reference.zip, because {reason}. Load a file with raw "
                "counts, or choose one of the vendor's own references."
            )
        notes.append(UNCONFIRMED)
    tables = {
        "checklist.csv": checklist.table,
        "genes_to_review.csv": checklist.genes,
        "load.csv": checklist.load.table,
    }
    files |= {name: to_csv(t).encode("utf-8-sig") for name, t in tables.items() if len(t)}
    paragraphs = [
        f"An order from Panelsmith. Platform: {fish.preset.title}.",
        checklist.verdict,
        *(f"{name}\n    {CONTENTS[name]}" for name in files),
        *(" ".join(note.split()) for note in (*panel.notes, *notes)),
    ]
    readme = "\n\n".join(paragraphs) + "\n"
    return OrderBundle({"README.txt": readme.encode(), **files}, checklist, tuple(notes))


def xenium_list(reference: Reference, panel: Panel, load: PanelLoad) -> bytes:
    """The genes to order. A vendor that runs out of room cuts from the bottom."""
    genes = panel.table.sort_values("required", ascending=False, kind="stable")
    labels = panel_names(reference, panel.design).labels(panel.measured)
    sets = [str(load.probe_sets.get(labels.get(gene, ""), "")) for gene in genes.index]
    columns = {"Gene": genes["symbol"], "Ensembl ID": genes["ensembl_id"], "Probe sets": sets}
    force = genes["required"].map({True: "forced", False: ""})
    return to_csv(pd.DataFrame(columns).assign(Force=force)).encode()


def _backup_table(names: OrderNames, found: pd.DataFrame) -> pd.DataFrame:
    genes, backups = (names.of(found[key]).reset_index() for key in ("gene", "replacement"))
    return pd.DataFrame(
        {
            "gene": genes["symbol"],
            "ensembl_id": genes["id"],
            "rank": found["rank"].to_numpy(),
            "backup": backups["symbol"],
            "backup_ensembl_id": backups["id"],
            "recovered": found["recovered"].to_numpy().round(3),
            "backup_now_called": backups["todays"],
        }
    )
