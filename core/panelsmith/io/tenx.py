"""Cell Ranger's output: one .h5 file, or a matrix.mtx with its features and barcodes."""

from __future__ import annotations

import re
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from io import BytesIO
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory

import h5py
import pandas as pd
from scipy import io, sparse

from panelsmith.errors import PanelsmithError, name_some
from panelsmith.files.archives import File, as_stream, unpacked
from panelsmith.files.tables import read_rows
from panelsmith.io import dataset as limits
from panelsmith.io.bundles import Members
from panelsmith.io.dataset import Dataset
from panelsmith.io.label_file import join_labels
from panelsmith.io.matrix import MemoryMatrix
from panelsmith.io.modalities import split_by_kind

MATRIX_FILE = re.compile(r"(.*?)(?:matrix|counts?)?\.mtx(?:\.gz)?", re.IGNORECASE)
BYTES_PER_ENTRY = 16


def read_10x_h5(file: File, name: str, genomes: list[str]) -> Dataset:
    """Genes and antibodies. Cell Ranger 2 keeps each genome apart, and each becomes a matrix."""
    import scanpy

    with as_stream(file) as stream, h5py.File(stream, "r") as root:
        limits.check_loaded_size(limits.declared_size(root), name)
    with _on_disk(file) as path, warnings.catch_warnings(action="ignore"):  # Of repeated symbols.
        if "matrix" in genomes:
            tables = {"X": scanpy.read_10x_h5(path, gex_only=False)}
        else:
            tables = {genome: scanpy.read_10x_h5(path, genome=genome) for genome in genomes}
    obs = next(iter(tables.values())).obs
    if not all(table.obs_names.equals(obs.index) for table in tables.values()):
        raise PanelsmithError(
            f"{name} holds different cells for each of the genomes {name_some(tables)}. Use the "
            "mtx folder of the one that you need."
        )
    layers, notes = split_by_kind({key: (MemoryMatrix(t.X), t.var) for key, t in tables.items()})
    if len(tables) > 1:
        notes.append(f"The file has one matrix for each of the genomes {name_some(tables)}.")
    return Dataset(name, obs, layers, tuple(notes))


@contextmanager
def _on_disk(file: File) -> Iterator[Path]:
    """scanpy reads only from a path, so an upload gets a private one for that moment."""
    if isinstance(file, Path):
        yield file
        return
    with TemporaryDirectory(prefix="panelsmith-") as folder:
        path = Path(folder) / "upload.h5"
        path.write_bytes(file)
        yield path


def find_matrix(paths: Iterable[str], name: str) -> str | None:
    """The .mtx file among `paths`; of a whole run's output, the filtered one."""
    found = sorted(path for path in paths if MATRIX_FILE.fullmatch(path))
    found = [path for path in found if f"{path}.gz" not in found]
    found = [path for path in found if re.search(r"(?<!un)filtered", path)] or found
    if len(found) > 1:
        raise PanelsmithError(
            f"{name} holds several matrices ({name_some(found, 4)}). Open one of them by its path, "
            "or zip it with only its own features and barcodes."
        )
    return found[0] if found else None


def read_mtx(members: Members, matrix: str, name: str) -> Dataset:
    """The matrix at `matrix`, either way round, named by the files beside it."""
    genes = _rows_beside(members, matrix, "features|genes", "features.tsv or genes.tsv", name)
    cells = _rows_beside(members, matrix, "barcodes|cells", "barcodes.tsv", name)
    values = _read_values(members[matrix](), name)
    for oriented in (values.T, values):
        headers = (len(cells) - oriented.shape[0], len(genes) - oriented.shape[1])
        if headers in ((0, 0), (1, 1)):
            break
    else:
        raise PanelsmithError(
            f"The files of {name} do not belong together: the matrix is {values.shape[0]:,} by "
            f"{values.shape[1]:,}, but there are {len(genes):,} features and {len(cells):,} "
            "barcodes. Take all three from the same run."
        )
    obs = pd.DataFrame(index=[row[0] for row in cells[headers[0] :]])
    features = pd.DataFrame(genes[headers[1] :]).iloc[:, :3]
    features.columns = ["gene_ids", "symbol", "feature_types"][: features.shape[1]]
    features.index = features.iloc[:, min(1, features.shape[1] - 1)].to_numpy()
    layers, notes = split_by_kind({"X": (MemoryMatrix(sparse.csr_matrix(oriented)), features)})
    source = Dataset(name, obs, layers, tuple(notes))
    return _with_labels_beside(source, members, matrix)


def _read_values(file: File, name: str) -> sparse.coo_matrix:
    limits.check_file(file, name)
    with unpacked(file) as stream:
        entries = io.mminfo(BytesIO(stream.read(1 << 16)))[2]
    limits.check_loaded_size(entries * BYTES_PER_ENTRY, name)
    with unpacked(file) as stream:
        return sparse.coo_matrix(io.mmread(stream, spmatrix=False))


def _beside(members: Members, matrix: str, words: str) -> str | None:
    """The table in the matrix's folder that has one of `words` and the same prefix in its name."""
    found = MATRIX_FILE.fullmatch(matrix)
    folder = matrix.removesuffix(PurePosixPath(matrix).name)
    for prefix in (found[1] if found else folder, folder):
        pattern = rf"{re.escape(prefix)}[._-]?({words})\.(tsv|csv|txt)(\.gz)?"
        if paths := [path for path in members if re.fullmatch(pattern, path, re.IGNORECASE)]:
            return min(paths)
    return None


def _content(members: Members, path: str) -> bytes:
    with as_stream(members[path]()) as stream:
        return stream.read()


def _rows_beside(
    members: Members, matrix: str, words: str, usual_name: str, name: str
) -> list[list[str]]:
    path = _beside(members, matrix, words)
    if path is None:
        raise PanelsmithError(
            f"{name} has no {usual_name} beside {PurePosixPath(matrix).name}. Put the three files "
            "of the run together."
        )
    return [row for row in read_rows(_content(members, path), path) if any(row)]


def _with_labels_beside(source: Dataset, members: Members, matrix: str) -> Dataset:
    """A reference packed for Xenium's panel designer has its labels in a fourth file."""
    path = _beside(members, matrix, "annotations?|labels|cell_?types|metadata")
    try:
        return join_labels(source, _content(members, path), path) if path else source
    except PanelsmithError as error:
        return replace(source, notes=(*source.notes, f"No labels were taken from {path}. {error}"))
