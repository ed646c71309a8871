"""Everything that goes to a FISH vendor, in one bundle."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from io import BytesIO
from pathlib import Path
from zipfile import ZipFile

import pandas as pd

from panelsmith.assays.fish.assay import Fish
from panelsmith.assays.fish.checklist import Checklist, check_order, fish_of
from panelsmith.assays.fish.reference_zip import NoCounts, reference_zip, zip_entry
from panelsmith.assays.fish.vendor_names import OrderNames, order_names
from panelsmith.errors import name_some
from panelsmith.files.write import to_csv, to_lines
from panelsmith.options import check_whole
from panelsmith.progress import Progress, part, silent
from panelsmith.reference.load import Data, load_reference
from panelsmith.reference.reference import Reference
from panelsmith.reference.values import Values
from panelsmith.selection.alternatives import find_replacements
from panelsmith.selection.panel import Panel

CONTENTS = {
    "xenium_gene_list.csv": "The genes to order, in order of priority; required ones are forced.",
    "genes.txt": "A plain list of the genes to order, most useful first. It is no upload format.",
    "backups.csv": "Each gene's best replacements, should the vendor turn it down. 'recovered' is "
    "the share of its work that a backup does. Each swap was checked alone.",
    "reference.zip": "The labelled counts, for the Xenium panel designer. Upload it as it is.",
    "checklist.csv": "Each check and its result.",
    "genes_to_review.csv": "Every gene that fails a check, and why.",
    "load.csv": "Each cell type's summed counts per 10,000.",
}
XENIUM_CAVEAT = (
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
        Path(path).expanduser().write_bytes(self.to_zip())


def order_bundle(
    data: Data,
    label: str | None,
    panel: Panel,
    *,
    backups: int = 5,
    values: Values = "auto",
    progress: Progress = silent,
) -> OrderBundle:
    """The files with which to order a panel that was chosen with `assay=Fish(...)`.

    Xenium gets its gene list and reference, any other platform a plain list. All get the checklist
    and up to `backups` ranked replacements for each gene.
    """
    fish = fish_of(panel)
    check_whole("backups", backups, 0)
    reference = load_reference(data, label, values=values)
    checklist = check_order(reference, None, panel)
    names = order_names(reference.genes, fish.designable)
    files = dict([gene_list_file(reference, panel)])
    notes: list[str] = []
    if backups:
        progress(0, "Ranking backups")
        found = find_replacements(reference, panel, count=backups)
        files["backups.csv"] = to_csv(_backup_table(reference, names, found)).encode()
        if alone := [gene for gene in panel.genes if gene not in set(found["gene"])]:
            notes.append(f"No backup was found for {name_some(alone)}.")
    if fish.platform == "xenium":
        try:
            vendors = reference_zip(
                reference,
                names.ids,
                max_cells=fish.max_cells,
                max_bytes=fish.max_megabytes * 1e6,
                progress=part(progress, 0.3, 1),
            )
            files["reference.zip"] = vendors.content
            notes += vendors.notes
        except NoCounts as reason:
            notes.append(
                f"The bundle has no reference.zip, because {reason}. Load a file with raw counts, "
                "or choose one of the vendor's own references."
            )
        notes.append(XENIUM_CAVEAT)
    for name, table in (
        ("checklist.csv", checklist.table),
        ("genes_to_review.csv", checklist.genes),
        ("load.csv", checklist.load.table),
    ):
        if len(table):
            files[name] = to_csv(table).encode("utf-8-sig")
    readme = _readme(fish, checklist, list(files), [*panel.notes, *notes])
    return OrderBundle({"README.txt": readme.encode(), **files}, checklist, tuple(notes))


def gene_list_file(reference: Reference, panel: Panel) -> tuple[str, bytes]:
    """The name and content of the list of genes to order. The base panel is not in it."""
    fish = fish_of(panel)
    named = _named(reference, order_names(reference.genes, fish.designable), panel.genes)
    if fish.platform != "xenium":
        return "genes.txt", to_lines(named["symbol"]).encode()
    required = panel.table.loc[panel.genes, "required"].to_numpy()
    listing = pd.DataFrame(
        {
            "Gene": named["symbol"],
            "Ensembl ID": named["id"],
            "Probe sets": "",
            "Force": ["forced" if forced else "" for forced in required],
        }
    )
    # A vendor that runs out of room cuts from the bottom, so must-haves come first.
    by_priority = pd.concat([listing[required], listing[~required]])
    return "xenium_gene_list.csv", to_csv(by_priority).encode()


def _named(reference: Reference, names: OrderNames, genes: Sequence[str]) -> pd.DataFrame:
    """The `symbol` and `id` under which to order each gene; absent genes keep their name."""
    columns = reference.genes.names.get_indexer(list(genes))
    rows = [
        (gene, "") if column < 0 else (names.symbols[column], names.ids[column])
        for gene, column in zip(genes, columns, strict=True)
    ]
    return pd.DataFrame(rows, columns=["symbol", "id"])


def _backup_table(reference: Reference, names: OrderNames, found: pd.DataFrame) -> pd.DataFrame:
    genes, backups = (_named(reference, names, found[key]) for key in ("gene", "replacement"))
    return pd.DataFrame(
        {
            "gene": genes["symbol"],
            "ensembl_id": genes["id"],
            "rank": found["rank"].to_numpy(),
            "backup": backups["symbol"],
            "backup_ensembl_id": backups["id"],
            "recovered": found["recovered"].to_numpy().round(3),
        }
    )


def _readme(fish: Fish, checklist: Checklist, files: Sequence[str], notes: Sequence[str]) -> str:
    platform = "FISH" if fish.platform == "other" else fish.preset.title
    lines = [
        f"A {platform} order from Panelsmith",
        "",
        checklist.verdict,
        "",
        *(f"{name}\n    {CONTENTS[name]}" for name in files),
        "",
        *(" ".join(note.split()) for note in notes),
    ]
    return "\n".join(lines) + "\n"
