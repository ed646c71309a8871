"""Write S4 objects in R's serialisation format, which rdata can read but not write."""

import gzip
import struct
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from scipy import sparse

SYMBOL, PAIR, CHARS, LOGICAL, INTEGER, REAL, STRINGS, LIST, RAW, S4, NULL = (
    1, 2, 9, 10, 13, 14, 16, 19, 24, 25, 254,
)  # fmt: skip
HAS_ATTRIBUTES, HAS_TAG, UTF8 = 1 << 9, 1 << 10, 8 << 12


@dataclass
class R:
    """A value with attributes. Without a value it is an S4 object, and they are its slots."""

    value: object = None
    attributes: dict = field(default_factory=dict)


def ints(*numbers):
    return struct.pack(f">{len(numbers)}i", *numbers)


def chars(text):
    if text is None:
        return ints(CHARS, -1)
    return ints(CHARS | UTF8, len(text.encode())) + text.encode()


def pairs(named):
    links = (ints(PAIR | HAS_TAG, SYMBOL) + chars(k) + encode(v) for k, v in named.items())
    return b"".join(links) + ints(NULL)


def encode(item):
    if item is None:
        return ints(NULL)
    value, attributes = (item.value, item.attributes) if isinstance(item, R) else (item, {})
    if isinstance(value, dict):
        value, attributes = tuple(value.values()), {"names": list(value), **attributes}
    if value is None:
        kind, body = S4, b""
    elif isinstance(value, bytes):
        kind, body = RAW, ints(len(value)) + value
    elif isinstance(value, tuple):
        kind, body = LIST, ints(len(value)) + b"".join(map(encode, value))
    elif isinstance(value, list):
        kind, body = STRINGS, ints(len(value)) + b"".join(map(chars, value))
    else:
        kind = {"b": LOGICAL, "i": INTEGER, "f": REAL}[value.dtype.kind]
        body = ints(value.size) + value.astype(">f8" if kind == REAL else ">i4").tobytes("F")
    flags = kind | (HAS_ATTRIBUTES if attributes else 0)
    return ints(flags) + body + (pairs(attributes) if attributes else b"")


def rds(item):
    return gzip.compress(b"X\n" + ints(2, 0x40200, 0x20300) + encode(item))


def rda(**items):
    return gzip.compress(b"RDX2\nX\n" + ints(2, 0x40200, 0x20300) + pairs(items))


def s4(name, slots):
    return R(None, {**slots, "class": [name]})


def factor(values, **attributes):
    labels = pd.Categorical(values)
    codes = np.where(labels.codes < 0, np.iinfo(np.int32).min, labels.codes.astype(np.int32) + 1)
    return R(codes, {"levels": list(labels.categories), "class": ["factor"], **attributes})


def data_frame(table):
    columns = {key: factor(column) for key, column in table.items()}
    return R(columns, {"row.names": list(table.index), "class": ["data.frame"]})


def dgc_matrix(data, named=True):
    matrix = sparse.csc_matrix(data.X.T, dtype=float)
    names = (list(data.var_names), list(data.obs_names)) if named else (None, None)
    slots = {"i": matrix.indices, "p": matrix.indptr, "Dim": np.array(matrix.shape)}
    return s4("dgCMatrix", {**slots, "Dimnames": names, "x": matrix.data})


def dense_matrix(values, rows, columns):
    return R(values, {"dim": np.array(values.shape), "dimnames": (list(rows), list(columns))})


def assay3(data):
    return s4("Assay", {"counts": dgc_matrix(data), "data": dgc_matrix(data)})


def assay5(data, layers):
    """`layers` maps names to parts of `data`."""

    def log_map(axis):
        names = getattr(data, axis)
        held = [names.isin(getattr(part, axis)) for part in layers.values()]
        return dense_matrix(np.column_stack(held), names, layers)

    matrices = {key: dgc_matrix(part, named=False) for key, part in layers.items()}
    return s4(
        "Assay5",
        {"layers": matrices, "cells": log_map("obs_names"), "features": log_map("var_names")},
    )


def seurat(obs, **assays):
    idents = factor(["project"] * len(obs), names=list(obs.index))
    return s4("Seurat", {"assays": assays, "meta.data": data_frame(obs), "active.ident": idents})


def experiment(data, **alternatives):
    def frame(columns, **slots):
        return s4("DFrame", {"listData": columns, "nrows": np.array([data.n_obs]), **slots})

    others = {k: s4("SummarizedExperimentByColumn", {"se": v}) for k, v in alternatives.items()}
    assays = s4("SimpleList", {"listData": {"counts": dgc_matrix(data, named=False)}})
    partitioning = s4("PartitioningByEnd", {"NAMES": list(data.var_names)})
    columns = {key: list(column) for key, column in data.obs.items()}
    slots = {
        "int_colData": frame({"altExps": frame(others)}),
        "rowRanges": s4("CompressedGRangesList", {"partitioning": partitioning}),
        "colData": frame(columns, rownames=list(data.obs_names)),
        "assays": s4("SimpleAssays", {"data": assays}),
    }
    return s4("SingleCellExperiment", slots)
