"""The single-cell reference as the Xenium panel designer takes it."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from io import BytesIO
from zipfile import ZipFile, ZipInfo

import numpy as np
import pandas as pd
from isal.igzip import IGzipFile
from scipy import sparse

from panelsmith.assays.fish.platforms import FishSettings
from panelsmith.errors import PanelsmithError, counted, name_all
from panelsmith.files.write import defuse, to_csv
from panelsmith.progress import Progress, part, silent
from panelsmith.reference.cells import sample_per_type
from panelsmith.reference.reference import Reference

CHUNK_CELLS = 2_000
TRIAL_CELLS = 1_000
MARGIN = 0.95  # Of the size limit, as the size of a sample is only estimated.
COMPRESSION = 3  # ISA-L's best is as small as zlib's level 4, and six times as fast.


class NoCounts(PanelsmithError):
    """The reference has no whole-number counts to give to the vendor."""


def reference_zip(
    reference: Reference, ids: np.ndarray, fish: FishSettings, progress: Progress = silent
) -> tuple[bytes, list[str]]:
    """The counts, under these Ensembl `ids`, for as many cells as fit; and notes.

    Only the commonest types are sampled, all down to the same number, so rarer ones stay whole.
    """
    if reference.transform.kind != "counts":
        raise NoCounts("the reference holds no counts")
    max_cells, max_bytes = fish.max_cells, fish.max_megabytes * 1e6
    labels, drop = reference.labels, reference.settings.drop
    labelled = ~(labels.isna() | labels.isin(drop) | reference.reading.labels.isin(drop))
    donors = reference.donors
    kept = np.flatnonzero(labelled & _shared(reference)[0][donors.file[donors.codes]])

    def sample(cells: int) -> np.ndarray:
        return kept[sample_per_type(labels.codes[kept], reference.source.obs.index[kept], cells)]

    rows = sample(int(max_cells))
    if len(rows) > 5 * TRIAL_CELLS:
        # A trial spares writing gigabytes only to find that they are too many.
        trial = rows[:: len(rows) // TRIAL_CELLS]
        per_cell = len(_write(reference, ids, trial, part(progress, 0, 0.05))) / len(trial)
        if per_cell * len(rows) > max_bytes:
            rows = sample(int(MARGIN * max_bytes / per_cell))
    while True:
        content = _write(reference, ids, rows, part(progress, 0.05, 1))
        if len(content) <= max_bytes and len(rows) <= max_cells:
            return content, list(_notes(reference, labelled, kept, rows, len(content)))
        fewer = sample(int(MARGIN * len(rows) * min(1, max_bytes / len(content))))
        if len(fewer) >= len(rows):
            raise PanelsmithError(
                f"Even two cells of each type do not fit in {max_cells:,} cells and "
                f"{max_bytes / 1e6:g} MB. Raise the limits of the reference for the vendor."
            )
        rows = fewer


def _shared(reference: Reference) -> tuple[np.ndarray, np.ndarray]:
    """A mask of the files to write, and the columns that all of them measured.

    The format cannot say "not measured". A file of a few genes would leave the vendor only those.
    """
    measured = reference.donors.measured
    files = measured.sum(axis=1) >= measured.sum(axis=1).max() / 3
    return files, np.flatnonzero(measured[files].all(axis=0))


def written_genes(reference: Reference) -> np.ndarray:
    """The columns that the reference for the vendor holds."""
    return _shared(reference)[1]


def _notes(
    reference: Reference, labelled: np.ndarray, kept: np.ndarray, rows: np.ndarray, size: int
) -> Iterator[str]:
    written, available = (reference.labels[cells].value_counts() for cells in (rows, kept))
    types, (files, columns) = written.index[written > 0], _shared(reference)
    yield (
        f"Your reference for the vendor holds {counted(len(rows), 'cell')} of "
        f"{counted(len(types), 'type')}, in {size / 1e6:,.1f} MB."
    )
    if len(rows) < len(kept):
        yield (
            f"To stay within the limits, these were sampled down to {written.max():,} cells each: "
            f"{name_all(written.index[written < available])}. Any rarer type is whole."
        )
    if left_out := int((~labelled).sum()):
        yield f"Left out as unlabelled or dropped: {counted(left_out, 'cell')}."
    if marked := name_all(name for name in types if defuse(name) != name):
        yield f"These labels get an apostrophe, so that no spreadsheet runs them: {marked}."
    if small := name_all(np.array(reference.donors.files)[~files]):
        yield f"Left out for holding too few genes: {small}."
    if len(columns) < len(reference.genes):
        yield f"It holds only the {len(columns):,} genes that all of its files measured."


def _write(reference: Reference, ids: np.ndarray, rows: np.ndarray, progress: Progress) -> bytes:
    genes, at = reference.genes, written_genes(reference)
    barcodes = pd.Index([_field(cell) for cell in reference.source.obs.index[rows]], dtype=object)
    if not barcodes.is_unique:
        from anndata.utils import make_index_unique  # Slow to import.

        barcodes = make_index_unique(barcodes)
    features = (
        f"{gene or _field(name)}\t{_field(symbol)}\tGene Expression\n"
        for gene, name, symbol in zip(ids[at], genes.names[at], genes.symbols[at], strict=True)
    )
    annotations = pd.DataFrame({"barcode": barcodes, "annotation": reference.labels[rows]})
    content = BytesIO()
    with ZipFile(content, "w") as archive:
        with _gzipped(archive, "matrix.mtx.gz") as stream:
            _write_matrix(stream, reference, rows, progress)
        with _gzipped(archive, "features.tsv.gz") as stream:
            stream.write("".join(features).encode())
        with _gzipped(archive, "barcodes.tsv.gz") as stream:
            stream.write("".join(f"{barcode}\n" for barcode in barcodes).encode())
        archive.writestr(zip_entry("annotations.csv"), to_csv(annotations))
    return content.getvalue()


def zip_entry(name: str) -> ZipInfo:
    """An ordinary readable file with a fixed date, so that the same order gives the same bytes."""
    entry = ZipInfo(name)
    entry.external_attr = 0o100644 << 16
    return entry


def _field(text: object) -> str:
    """Text that stays one field of a TSV file, which has no quoting."""
    return defuse(" ".join(str(text).replace('"', " ").split()) or "unnamed")


@contextmanager
def _gzipped(archive: ZipFile, name: str) -> Iterator[IGzipFile]:
    with (
        archive.open(zip_entry(name), "w") as member,
        IGzipFile("", "wb", COMPRESSION, member, mtime=0) as stream,
    ):
        yield stream


def _write_matrix(
    stream: IGzipFile, reference: Reference, rows: np.ndarray, progress: Progress
) -> None:
    """Genes by cells, a chunk at a time. The header needs the number of entries: two passes."""
    from pyarrow import csv, table  # Slow to import.

    shape = (len(written_genes(reference)), len(rows))
    entries = sum(chunk.nnz for _, chunk in _chunks(reference, rows, part(progress, 0, 0.2)))
    stream.write(b"%%MatrixMarket matrix coordinate integer general\n%\n")
    stream.write(f"{shape[0]} {shape[1]} {entries}\n".encode())
    for start, chunk in _chunks(reference, rows, part(progress, 0.2, 1)):
        lines = table({"gene": chunk.col + 1, "cell": chunk.row + start + 1, "count": chunk.data})
        csv.write_csv(
            lines, stream, csv.WriteOptions(include_header=False, batch_size=65_536, delimiter=" ")
        )


def _chunks(
    reference: Reference, rows: np.ndarray, progress: Progress
) -> Iterator[tuple[int, sparse.coo_matrix]]:
    matrix, columns = reference.reading.stored.matrix, written_genes(reference)
    for start in range(0, len(rows), CHUNK_CELLS):
        progress(start / len(rows), "Writing the reference for the vendor")
        chunk = matrix.rows(rows[start : start + CHUNK_CELLS])
        chunk = (chunk if len(columns) == chunk.shape[1] else chunk[:, columns]).tocoo()
        whole = np.rint(chunk.data)
        if (np.abs(chunk.data - whole) > 1e-3).any():
            raise NoCounts("the reference's counts are not whole numbers")
        chunk.data = whole.astype(np.int64)
        chunk.eliminate_zeros()
        yield start, chunk
