"""AnnData in memory, as .h5ad or as a zarr store, and MuData, which holds several."""

from __future__ import annotations

import re
import warnings
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Any, cast

import h5py
import numpy as np
import pandas as pd

from panelsmith.errors import PanelsmithError, name_some
from panelsmith.files.archives import File, Members, as_stream
from panelsmith.genes.identify import is_unnamed
from panelsmith.io import dataset as limits
from panelsmith.io.container import (
    Container,
    FileContainer,
    OpenContainer,
    UploadContainer,
    open_zarr,
    reading,
    stamp_of,
)
from panelsmith.io.dataset import Dataset, Layer
from panelsmith.io.embedding import with_embedding
from panelsmith.io.features import (
    ANTIBODY_ASSAY,
    ASIDE,
    Part,
    are_antibodies,
    assemble,
    is_control,
    side_by_side,
)
from panelsmith.io.finish import finished
from panelsmith.io.matrix import Matrix, MemoryMatrix
from panelsmith.io.positions import OBSM_KEYS
from panelsmith.io.streamed import StreamedMatrix, as_text, describe

if TYPE_CHECKING:
    import anndata as ad

# A file with no more values than this is loaded at once, and may then change or go.
LOADED_VALUES = 10_000_000

ANTIBODY_WORD = re.compile(r"protein|antibod|abseq|citeseq|(?<![a-z])(prot|adts?|cite|ab)(?![a-z])")
CONTROL_WORD = re.compile(r"(?i)blank|neg(ative|prb|.?probe|.?control)|false.?code|control.?probe")

AnyMatrix = MemoryMatrix | StreamedMatrix


def from_anndata(data: ad.AnnData, name: str = "The data") -> Dataset:
    """The matrices of an AnnData: X, its layers, raw and any antibodies. Nothing is copied."""
    # Newer versions of anndata list X among the layers, under None.
    layers = {f"layers/{key}": data.layers[key] for key in data.layers if key is not None}
    arrays = {"X": data.X} | {
        key: values
        for key, values in layers.items()
        if _is_numbers(values) or isinstance(values, pd.DataFrame)
    }
    matrices = {
        key: (_held(name, key, values), data.var)
        for key, values in arrays.items()
        if values is not None
    }
    if data.raw is not None:
        matrices["raw"] = (_held(name, "raw", data.raw.X), data.raw.var)
    in_obsm: dict[str, tuple[Matrix, list[str] | None]] = {}
    for key in _antibody_keys(data.obsm):
        values = data.obsm[key]
        if isinstance(values, pd.DataFrame):
            table = values.select_dtypes("number")
            numbers = table.to_numpy(dtype=float, na_value=np.nan)
            in_obsm[key] = (MemoryMatrix(numbers), [str(column) for column in table.columns])
        elif _is_numbers(values):
            names = _antibody_names(key, values.shape[1], data.uns.get)
            in_obsm[key] = (_held(name, key, values), names)
    obs = with_embedding(data.obs, data.obsm, data.obsm.get)
    xy = next((np.asarray(data.obsm[key]) for key in OBSM_KEYS if key in data.obsm), None)
    return _assemble(name, obs, matrices, in_obsm, xy)


def _held(name: str, key: str, values: Any) -> AnyMatrix:
    import anndata as ad

    if isinstance(values, ad.abc.CSRDataset | ad.abc.CSCDataset):
        return describe(OpenContainer(name, {key: values.group}), key, values.group)
    if isinstance(values, h5py.Dataset):
        return describe(OpenContainer(name, {key: values}), key, values)
    if isinstance(values, pd.DataFrame):
        values = values.to_numpy()
    if values.dtype.kind not in "biuf":
        try:
            values = values.astype(float)
        except (TypeError, ValueError) as error:
            raise PanelsmithError(
                f"{name} holds something other than numbers in '{key}'. Remove the text from it."
            ) from error
    return MemoryMatrix(values)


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
    limits.check_loaded_size(limits.declared_size(group), name)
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
        tables = sum(limits.declared_size(root[key]) for key in ("obs", "var"))
        limits.check_loaded_size(tables, name)
        obs, var = _frame(container, root, "obs"), _frame(container, root, "var")
        keys = ["X"] * _is_set(root, "X") + [f"layers/{key}" for key in _numeric(root, "layers")]
        matrices = {key: (_matrix(container, root, key), var) for key in keys}
        for prefix in ("raw/", "raw."):  # The second is from before anndata 0.7.
            if _is_set(root, f"{prefix}X"):
                features = _frame(container, root, f"{prefix}var")
                matrices["raw"] = (_matrix(container, root, f"{prefix}X"), features)
        in_obsm = {}
        for key in _antibody_keys(_numeric(root, "obsm")):
            matrix = _matrix(container, root, f"obsm/{key}")
            names = _antibody_names(
                key, matrix.shape[1], lambda entry: _uns(container, root, entry)
            )
            in_obsm[key] = (matrix, list(matrix.fields) if matrix.layout == "table" else names)

        def reduction(key: str) -> Any:
            limits.check_loaded_size(limits.declared_size(root["obsm"][key]), name)
            return _element(container, root, f"obsm/{key}")

        obs = with_embedding(obs, _numeric(root, "obsm"), reduction)
        key = next((key for key in OBSM_KEYS if key in _numeric(root, "obsm")), "")
        xy = np.asarray(reduction(key)) if key else None
    source = _assemble(name, obs, matrices, in_obsm, xy)
    if not source.layers:
        raise PanelsmithError(f"{name} holds no expression matrix. Save it with its counts.")
    if sum(matrix.size for matrix, _ in (*matrices.values(), *in_obsm.values())) > LOADED_VALUES:
        return source
    return source.only(slice(None))


def _assemble(
    name: str,
    obs: pd.DataFrame,
    matrices: Mapping[str, tuple[AnyMatrix, pd.DataFrame]],
    in_obsm: Mapping[str, tuple[Matrix, list[str] | None]],
    xy: np.ndarray | None,
) -> Dataset:
    if not len(obs):
        raise PanelsmithError(f"{name} holds no cells. Check the filter that it was saved after.")
    layers = {key: Layer(matrix, var) for key, (matrix, var) in matrices.items() if len(var)}
    notes, controls = [], []
    for key, (matrix, names) in in_obsm.items():
        if CONTROL_WORD.search(key):
            names = names or [""] * matrix.shape[1]
            titles = [one if is_control(one) else f"{key} {one}" for one in names]
            controls.append(Layer(matrix, pd.DataFrame(index=titles)))
            notes.append(f"{ASIDE['control']}: obsm/{key}.")
        elif names and are_antibodies(key, names):
            layers[f"obsm/{key}"] = Layer(matrix, pd.DataFrame(index=names), "antibody")
        elif names is None and ANTIBODY_ASSAY.fullmatch(key):
            notes.append(
                f"Left out, because nothing names its columns: obsm/{key}. To use it, save it as "
                "a table with one named column for each antibody."
            )
    unnamed = [key for key in ("X", "raw") if key not in layers or is_unnamed(layers[key].features)]
    if unnamed == ["raw"] and "raw" in layers:
        del layers["raw"]
        notes.append("Left out, because its genes have numbers and no names: raw.")
    shapes = {key: (layer.matrix.shape, len(layer.features)) for key, layer in layers.items()}
    for key, (shape, features) in shapes.items():
        if shape != (len(obs), features):
            raise PanelsmithError(
                f"{name} lists {len(obs):,} cells and {features:,} features, but its table "
                f"'{key}' is {shape[0]:,} by {shape[1]:,}. Save it again."
            )
    source = Dataset(name, obs, layers, tuple(notes), _has_ids(obs.index))
    return finished(replace(source, controls=side_by_side(controls)), xy)


def _antibody_keys(obsm: Iterable[str]) -> list[str]:
    """The entries of obsm that are worth a look."""
    return [key for key in obsm if ANTIBODY_WORD.search(key.casefold()) or CONTROL_WORD.search(key)]


def _antibody_names(key: str, width: int, from_uns: Callable[[str], Any]) -> list[str] | None:
    """Names for the columns of a bare array in obsm, which scvi-tools and others keep in uns."""
    usual = ["protein_names", "adt_names", "ADT_names"] if ANTIBODY_ASSAY.fullmatch(key) else []
    for names in map(from_uns, (f"{key}_names", f"{key}_features", *usual)):
        if names is not None and np.shape(names) == (width,):
            return [as_text(name) for name in names]
    return None


def _has_ids(index: pd.Index) -> bool:
    """AnnData numbers its cells from "0" when it is given no names."""
    return any(str(name) != str(number) for number, name in enumerate(index))


def _members(root: Any, key: str) -> list[str]:
    return sorted(root[key]) if key in root and not hasattr(root[key], "dtype") else []


def _numeric(root: Any, group: str) -> list[str]:
    """The members that can be matrices. Text, ragged lists and the like are no fault of a file."""
    nodes = {key: root[group][key] for key in _members(root, group)}
    return [
        key
        for key, node in nodes.items()
        if _is_numbers(node)
        or "h5sparse_format" in node.attrs
        or as_text(node.attrs.get("encoding-type")) in ("csr_matrix", "csc_matrix", "dataframe")
    ]


def _is_numbers(values: Any) -> bool:
    return hasattr(values, "dtype") and values.dtype.kind in "biuf" and len(values.shape) == 2


def _is_set(root: Any, key: str) -> bool:
    return key in root and as_text(root[key].attrs.get("encoding-type")) != "null"


def _matrix(container: Container, root: Any, key: str) -> StreamedMatrix:
    with reading(container.name, key):
        return describe(container, key, root[key])


def _element(container: Container, root: Any, key: str) -> Any:
    with suppress(Exception):  # anndata reads all the rest, and says what is damaged.
        return _usual_element(root[key])
    import anndata as ad

    with reading(container.name, key), warnings.catch_warnings():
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
            index = pd.Index(_usual_element(node[name := node.attrs["_index"]]))
            return pd.DataFrame(
                columns, index.rename(None if name == "_index" else name), list(columns)
            )
    raise NotImplementedError(kind)


def _uns(container: Container, root: Any, entry: str) -> Any:
    return _element(container, root, f"uns/{entry}") if f"uns/{entry}" in root else None


def _frame(container: Container, root: Any, key: str) -> pd.DataFrame:
    try:
        table = _element(container, root, key)
    except PanelsmithError:
        for column in _members(root, key):  # The one at fault raises, by its own name.
            _element(container, root, f"{key}/{column}")
        raise
    if isinstance(table, pd.DataFrame):
        return table
    with reading(container.name, key):
        if not isinstance(table, np.ndarray) or not table.dtype.names:
            raise ValueError("it is not a table")
        # Before anndata 0.7 a table was an array of records, with its categories in uns.
        frame = pd.DataFrame({name: _decoded(table[name]) for name in table.dtype.names})
        frame = frame.set_index(table.dtype.names[0])
        for column in frame.select_dtypes("integer"):
            if (names := _uns(container, root, f"{column}_categories")) is not None:
                frame[column] = pd.Categorical.from_codes(frame[column], _decoded(names))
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
