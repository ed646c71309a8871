"""AnnData in memory, as .h5ad or as a zarr store, and MuData, which holds several."""

from __future__ import annotations

import re
import warnings
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Any, cast

import h5py
import numpy as np
import pandas as pd

from panelsmith.errors import PanelsmithError, name_some
from panelsmith.files.archives import File, Members, as_stream
from panelsmith.genes.identify import is_unnamed
from panelsmith.io.container import (
    Container,
    FileContainer,
    OpenContainer,
    UploadContainer,
    declared_size,
    open_zarr,
    reading,
    stamp_of,
)
from panelsmith.io.dataset import LOAD_LIMIT, Dataset, Layer
from panelsmith.io.embedding import with_embedding
from panelsmith.io.features import (
    ANTIBODY_ASSAY,
    SET_ASIDE,
    Part,
    are_antibodies,
    assemble,
    is_control,
    side_by_side,
)
from panelsmith.io.finish import finished
from panelsmith.io.matrix import Matrix, MemoryMatrix
from panelsmith.io.positions import OBSM_KEYS
from panelsmith.io.streamed import as_text, describe

if TYPE_CHECKING:
    import anndata as ad

# A file with no more values than this is loaded at once, and may then change or go.
LOADED_VALUES = 10_000_000
FRAMES = ("obs", "var", "raw/var", "raw.var")
ANTIBODY_WORD = re.compile(r"protein|antibod|abseq|citeseq|(?<![a-z])(prot|adts?|cite|ab)(?![a-z])")
CONTROL_WORD = re.compile(r"(?i)blank|neg(ative|prb|.?probe|.?control)|false.?code|control.?probe")

# A matrix, and the names of its columns if it is a data frame.
NamedMatrix = tuple[Matrix, list[str] | None]


def from_anndata(data: ad.AnnData, name: str = "The data") -> Dataset:
    """The matrices of an AnnData: X, its layers, raw and any antibodies. Nothing is copied."""
    entries = {"obs": data.obs, "var": data.var, "X": data.X}
    entries |= {f"uns/{key}": value for key, value in data.uns.items()}
    if data.raw is not None:
        entries |= {"raw/X": data.raw.X, "raw/var": data.raw.var}
    for group in ("layers", "obsm"):
        for key, values in getattr(data, group).items():
            # Newer versions of anndata list X among the layers, under None.
            if key is not None and (_is_numbers(values) or isinstance(values, pd.DataFrame)):
                entries[f"{group}/{key}"] = values
    keys = [key for key, value in entries.items() if value is not None]
    return _dataset(name, keys, entries.get, lambda key: _held(name, key, entries[key]))


def _held(name: str, key: str, values: Any) -> NamedMatrix:
    import anndata as ad

    if isinstance(values, ad.abc.CSRDataset | ad.abc.CSCDataset | h5py.Dataset):
        node = getattr(values, "group", values)
        return describe(OpenContainer(name, {key: node}), key, node), None
    if isinstance(values, pd.DataFrame):
        table = values.select_dtypes("number")
        return MemoryMatrix(table.to_numpy(dtype=float, na_value=np.nan)), list(map(str, table))
    try:
        values = values if values.dtype.kind in "biuf" else values.astype(float)
    except (TypeError, ValueError) as error:
        raise PanelsmithError(
            f"{name} holds something other than numbers in '{key}'. Remove the text from it."
        ) from error
    return MemoryMatrix(values), None


def read_anndata(file: File, name: str) -> Dataset:
    """Open an .h5ad file, an upload or a zarr store. Large matrices stay where they are."""
    if isinstance(file, bytes):
        return _read_container(UploadContainer(name, file))
    container = FileContainer(name, file.resolve(), stamp_of(file.resolve()))
    return replace(_read_container(container), path=file)


def read_packed_zarr(members: Members, root: str, name: str) -> Dataset:
    """A zarr store out of an archive, loaded whole."""
    import anndata as ad
    from zarr.core.buffer.cpu import Buffer
    from zarr.storage import MemoryStore

    chunks: dict[str, Any] = {
        path.removeprefix(root): Buffer.from_bytes(cast(bytes, read()))
        for path, read in members.items()
        if path.startswith(root)
    }
    group = open_zarr(MemoryStore(chunks), name)
    if "obs" not in group or "var" not in group:
        raise PanelsmithError(
            f"{name} is a zarr store, but not one of AnnData. Save it with anndata's write_zarr; "
            "for Xenium output, use cell_feature_matrix.h5."
        )
    LOAD_LIMIT.check(declared_size(group), name)
    return from_anndata(ad.read_zarr(group), name)


def _read_container(container: Container) -> Dataset:
    name = container.name
    with container.opened() as root, reading(name, "/"):
        if "obs" not in root or "var" not in root:
            raise PanelsmithError(
                f"{name} is not an AnnData file: it holds {name_some(root) or 'nothing'}, "
                "where obs and var should be. Give it the ending of its true format, or save it "
                "again with anndata."
            )
        sizes = []

        def read(key: str) -> Any:
            LOAD_LIMIT.check(declared_size(root[key]), name)
            return (_frame if key in FRAMES else _element)(name, root, key)

        def stored(key: str) -> NamedMatrix:
            with reading(name, key):
                sizes.append((matrix := describe(container, key, root[key])).size)
            return matrix, list(matrix.fields) if matrix.layout == "table" else None

        keys = [key for key in ("X", "raw/X", "raw.X") if _is_set(root, key)]
        keys += [*_numeric(root, "layers"), *_numeric(root, "obsm"), *_members(root, "uns")]
        source = _dataset(name, keys, read, stored)
    if not source.layers:
        raise PanelsmithError(f"{name} holds no expression matrix. Save it with its counts.")
    return source if sum(sizes) > LOADED_VALUES else source.only(slice(None))


def _dataset(
    name: str, keys: list[str], read: Callable[[str], Any], matrix: Callable[[str], NamedMatrix]
) -> Dataset:
    """From the `keys` that are there, such as layers/counts, and two ways to get what they hold."""
    obs, var = read("obs"), read("var")
    if not len(obs):
        raise PanelsmithError(f"{name} holds no cells. Check the filter that it was saved after.")
    main = [key for key in keys if key == "X" or key.startswith("layers/")]
    layers = {key: Layer(matrix(key)[0], var) for key in main if len(var)}
    notes, controls = [], []
    for key in {"raw/X", "raw.X"}.intersection(keys):  # The second is from before anndata 0.7.
        features = read(key.replace("X", "var"))
        if "X" in layers and is_unnamed(features) and not is_unnamed(var):
            notes.append("Left out, because its genes have numbers and no names: raw.")
        elif len(features):
            layers["raw"] = Layer(matrix(key)[0], features)
    obsm = [key.removeprefix("obsm/") for key in keys if key.startswith("obsm/")]
    for key in obsm:
        if not (ANTIBODY_WORD.search(key.casefold()) or CONTROL_WORD.search(key)):
            continue
        values, names = matrix(f"obsm/{key}")
        if names is None:
            names = _names_in_uns(key, values.shape[1], keys, read)
        if CONTROL_WORD.search(key):
            names = names or [""] * values.shape[1]
            titles = [one if is_control(one) else f"{key} {one}" for one in names]
            controls.append(Layer(values, pd.DataFrame(index=titles)))
            notes.append(f"{SET_ASIDE['control']}: obsm/{key}.")
        elif names and are_antibodies(key, names):
            layers[f"obsm/{key}"] = Layer(values, pd.DataFrame(index=names), "antibody")
        elif names is None and ANTIBODY_ASSAY.fullmatch(key):
            notes.append(
                f"Left out, because nothing names its columns: obsm/{key}. To use it, save it as "
                "a table with one named column for each antibody."
            )
    for key, layer in layers.items():
        if (shape := layer.matrix.shape) != (len(obs), len(layer.features)):
            raise PanelsmithError(
                f"{name} lists {len(obs):,} cells and {len(layer.features):,} features, but its "
                f"table '{key}' is {shape[0]:,} by {shape[1]:,}. Save it again."
            )
    obs = with_embedding(obs, obsm, lambda key: read(f"obsm/{key}"))
    xy = next((np.asarray(read(f"obsm/{key}")) for key in OBSM_KEYS if key in obsm), None)
    # AnnData numbers its cells from "0" when it is given no names.
    has_ids = any(str(cell) != str(number) for number, cell in enumerate(obs.index))
    source = Dataset(name, obs, layers, tuple(notes), has_ids, controls=side_by_side(controls))
    return finished(source, xy)


def _names_in_uns(
    key: str, width: int, keys: list[str], read: Callable[[str], Any]
) -> list[str] | None:
    """Names for the columns of a bare array in obsm, which scvi-tools and others keep in uns."""
    usual = ["protein_names", "adt_names", "ADT_names"] if ANTIBODY_ASSAY.fullmatch(key) else []
    for entry in (f"{key}_names", f"{key}_features", *usual):
        if f"uns/{entry}" in keys and np.shape(names := read(f"uns/{entry}")) == (width,):
            return list(map(as_text, names))
    return None


def _members(root: Any, key: str) -> list[str]:
    is_group = key in root and not hasattr(root[key], "dtype")
    return [f"{key}/{member}" for member in sorted(root[key])] if is_group else []


def _numeric(root: Any, group: str) -> list[str]:
    """The members that can be matrices. Text, ragged lists and the like are no fault of a file."""
    return [
        key
        for key in _members(root, group)
        if _is_numbers(node := root[key])
        or "h5sparse_format" in node.attrs
        or as_text(node.attrs.get("encoding-type")) in ("csr_matrix", "csc_matrix", "dataframe")
    ]


def _is_numbers(values: Any) -> bool:
    return hasattr(values, "dtype") and values.dtype.kind in "biuf" and len(values.shape) == 2


def _is_set(root: Any, key: str) -> bool:
    return key in root and as_text(root[key].attrs.get("encoding-type")) != "null"


def _element(name: str, root: Any, key: str) -> Any:
    with suppress(Exception):  # anndata reads all the rest, and says what is damaged.
        return _usual_element(root[key])
    import anndata as ad

    with reading(name, key), warnings.catch_warnings():
        warnings.simplefilter("ignore", ad.OldFormatWarning)
        return ad.io.read_elem(root[key])


def _usual_element(node: Any) -> Any:
    """What most .h5ad files hold. To import anndata takes longer than to read a small file."""
    kind, version = node.attrs["encoding-type"], node.attrs["encoding-version"]
    if version == "0.2.0" and isinstance(node, h5py.HLObject):
        if kind in ("array", "string-array"):
            return node[()] if kind == "array" else node.asstr()[()]
        if kind == "categorical":
            codes, names = _usual_element(node["codes"]), _usual_element(node["categories"])
            return pd.Categorical.from_codes(codes, names, bool(node.attrs["ordered"]))
        if kind == "dataframe":
            columns = {key: _usual_element(node[key]) for key in node.attrs["column-order"]}
            name = node.attrs["_index"]
            index = pd.Index(_usual_element(node[name]), name=None if name == "_index" else name)
            return pd.DataFrame(columns, index, list(columns))
    raise NotImplementedError(kind)


def _frame(name: str, root: Any, key: str) -> pd.DataFrame:
    try:
        table = _element(name, root, key)
    except PanelsmithError:
        for column in _members(root, key):  # The one at fault raises, by its own name.
            _element(name, root, column)
        raise
    if isinstance(table, pd.DataFrame):
        return table
    with reading(name, key):
        if not isinstance(table, np.ndarray) or not table.dtype.names:
            raise ValueError("it is not a table")
        # Before anndata 0.7 a table was an array of records, with its categories in uns.
        frame = pd.DataFrame({column: _decoded(table[column]) for column in table.dtype.names})
        frame = frame.set_index(table.dtype.names[0])
        for column in frame.select_dtypes("integer"):
            if (entry := f"uns/{column}_categories") in root:
                names = _decoded(_element(name, root, entry))
                frame[column] = pd.Categorical.from_codes(frame[column], names)
        return frame


def _decoded(values: Any) -> np.ndarray:
    values = np.atleast_1d(values)
    if values.dtype.kind not in "SO":
        return values
    return np.array([as_text(value) for value in values], dtype=object)


def read_h5mu(file: File, name: str) -> Dataset:
    """The RNA and antibody matrices, with the annotations of the whole and of each modality."""
    import mudata

    with as_stream(file) as stream, warnings.catch_warnings(action="ignore"):
        data = mudata.read_h5mu(stream)
    if data.axis == 1:
        raise PanelsmithError(
            f"{name} holds several samples, not several assays of the same cells. Join them with "
            "anndata.concat and save the result as .h5ad."
        )
    obs, assays, notes = data.obs.copy(), {}, list[str]()
    for assay in sorted(data.mod, key=lambda assay: assay.casefold() != "rna"):
        source = from_anndata(data.mod[assay], name)
        notes += source.notes
        cells = data.mod[assay].obs_names
        assays[assay] = [Part(f"{assay}/{key}", one, cells) for key, one in source.layers.items()]
        for column, values in source.obs.set_axis(cells).items():
            # Its own name is more familiar than MuData's "rna:cell_type".
            if column not in obs:
                obs = obs.drop(columns=f"{assay}:{column}", errors="ignore")
                obs[column] = values
    return assemble(name, obs, assays, notes)
