"""Small simulated references with known markers."""

import anndata as ad
import numpy as np
import pandas as pd
from scipy import sparse

import panelsmith as ps


def simulate_counts(types=4, cells=60, genes=80, markers=3, fold=8.0, seed=0):
    """Poisson counts. Genes g{k*markers} onwards are `fold` times higher in type k.

    `types` is a number or a list of names, and `cells` a number or one for each type.
    """
    rng = np.random.default_rng(seed)
    names = [f"type{k}" for k in range(types)] if isinstance(types, int) else list(types)
    rates = np.tile(rng.lognormal(0, 0.5, genes), (len(names), 1))
    for k in range(len(names)):
        rates[k, k * markers : (k + 1) * markers] *= fold
    codes = np.repeat(np.arange(len(names)), cells)
    counts = rng.poisson(rates[codes] * rng.lognormal(0, 0.3, (len(codes), 1)))
    obs = pd.DataFrame(
        {"cell_type": pd.Categorical(np.array(names)[codes])},
        index=[f"cell{i}" for i in range(len(codes))],
    )
    var = pd.DataFrame(index=[f"g{g}" for g in range(genes)])
    return ad.AnnData(sparse.csr_matrix(counts, dtype=np.float32), obs=obs, var=var)


def log_normalised(data):
    """Dense log1p of counts per 10,000, computed the obvious way."""
    counts = data.X.toarray().astype(float)
    return np.log1p(1e4 * counts / np.maximum(counts.sum(axis=1, keepdims=True), 1))


def simulate_tissue(seed=0, cells=900):
    """Two types. Genes by their first letter: type, state, donor, batch, response, one donor's."""
    rng = np.random.default_rng(seed)
    obs = pd.DataFrame(
        {
            "cell_type": rng.choice(["A", "B"], cells),
            "donor": rng.choice(list("uvwxyz"), cells),
            "batch": rng.choice(["1", "2"], cells),
            "treatment": rng.choice(["none", "drug"], cells, p=[0.6, 0.4]),
        },
        index=[f"c{n}" for n in range(cells)],
    )
    treated = obs["treatment"] == "drug"
    high = {
        "t": obs["cell_type"] == "A",
        "s": (obs["cell_type"] == "B") & (rng.random(cells) < 0.3),
        "d": obs["donor"].isin(["u", "v", "w"]),
        "b": obs["batch"] == "1",
        "r": treated & (obs["cell_type"] == "A"),
        "o": treated & (obs["donor"] == "z"),
    }
    rates = {f"{kind}{n}": 1 + 7 * on for kind, on in high.items() for n in range(6)}
    rates |= {f"n{n}": np.full(cells, rng.uniform(0.3, 12)) for n in range(200)}
    rates["off"] = np.where(np.arange(cells) < 5, 1.0, 0)
    depth = rng.lognormal(0, 0.6, (cells, 1))
    counts = rng.poisson(np.column_stack([*rates.values()]) * depth)
    return ad.AnnData(counts.astype(np.float32), obs, pd.DataFrame(index=list(rates)))


def reference_of(columns, labels, values="log"):
    table = pd.DataFrame(columns).rename(index=str)
    data = ad.AnnData(table, obs=pd.DataFrame({"cell_type": labels}, index=table.index))
    return ps.load_reference(data, "cell_type", values=values)
