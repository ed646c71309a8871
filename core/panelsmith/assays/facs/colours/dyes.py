"""Fluorophores, and what a cytometer's detectors see of each."""

from __future__ import annotations

import re
from dataclasses import dataclass
from functools import cache, cached_property
from importlib.resources import files

import numpy as np
import pandas as pd
from scipy.special import erfc

from panelsmith.assays.facs.colours.cytometers import nearest_laser
from panelsmith.assays.facs.reagents import colour_key

MOYAL_WIDTH = 3.59  # The full width at half height of a Moyal curve of scale 1.
MOYAL_HEIGHT = 0.242
SHOULDER = 0.25  # The share of light in the second, redder and broader band.
MIN_MATCH = 0.33  # A detector reads a dye if it sees this share of the dye's best light.
INSEPARABLE = 0.98  # The similarity from which spectra cannot be unmixed.
VIABILITY = ("fixable", "live")


@cache
def dye_table() -> pd.DataFrame:
    """The model-labelled table, by name. dyes.csv explains its columns."""
    with files(__package__).joinpath("dyes.csv").open(encoding="utf-8") as stream:
        return pd.read_csv(stream, comment="#", index_col="name", keep_default_na=False)


def dye_named(text: str) -> str:
    """The table's name for any spelling of a dye; empty if the table lacks it."""
    return _spellings().get(_key(text), "")


@cache
def _spellings() -> dict[str, str]:
    others = dye_table()["also"].items()
    return {_key(one): name for name, also in others for one in (name, *also.split("|")) if one}


def _key(text: str) -> str:
    text = re.sub(r"(?i)fixable|viability|dye|stain|dead cell", "", text)
    return colour_key(re.sub(r"(?i)^\W*L[/ -]?D\b", "LIVE/DEAD", text))


@dataclass(frozen=True, eq=False)
class Optics:
    """Every dye of the table on one cytometer. Rows are dyes, and columns `detectors`."""

    detectors: pd.DataFrame
    spectral: bool

    @cached_property
    def excitation(self) -> np.ndarray:
        """By each detector's laser, relative to the dye's best laser."""
        by_laser = dye_table().loc[:, "uv":"red"].assign(infrared=0).to_numpy()
        return np.asarray(by_laser[:, nearest_laser(self.detectors["laser"].to_numpy())])

    @cached_property
    def light(self) -> np.ndarray:
        """The share of a dye's emission that passes each filter, times its excitation."""
        dyes, detectors = dye_table(), self.detectors
        centre, width = detectors["centre"].to_numpy(), detectors["width"].to_numpy()
        peak, spread = dyes[["emission"]].to_numpy(), dyes[["width"]].to_numpy()

        def passing(peak: np.ndarray, spread: np.ndarray) -> np.ndarray:
            """A band rises steeply and has a long red tail, as the Moyal distribution does."""
            low, high = (
                erfc(np.exp((peak - edge) * MOYAL_WIDTH / spread / 2) / np.sqrt(2))
                for edge in (centre - width / 2, centre + width / 2)
            )
            return np.asarray(high - low)

        main, shoulder = passing(peak, spread), passing(peak + spread, 2 * spread)
        own = self.excitation * ((1 - SHOULDER) * main + SHOULDER * shoulder)
        return own + dyes[["leak"]].to_numpy() * own[dyes.index.get_indexer(dyes["donor"])]

    @cached_property
    def signatures(self) -> np.ndarray:
        """Scaled to length 1, so that a product of two is their similarity."""
        return self.light / np.maximum(np.linalg.norm(self.light, axis=1, keepdims=True), 1e-12)

    @cached_property
    def _match(self) -> np.ndarray:
        """1 for a narrow filter on the emission peak, under the best laser."""
        height = (1 - SHOULDER) * MOYAL_HEIGHT * MOYAL_WIDTH / dye_table()[["width"]].to_numpy()
        return np.asarray(self.light / self.detectors["width"].to_numpy() / height)

    @cached_property
    def detector(self) -> np.ndarray:
        """The position of the detector that reads each dye, or -1 if none does."""
        return np.where(self._match.max(axis=1) >= MIN_MATCH, self._match.argmax(axis=1), -1)

    @cached_property
    def brightness(self) -> np.ndarray:
        """From 1 to 16 by the dye's class, less where the laser or filter suits it badly."""
        suits = np.minimum(self._match.max(axis=1) / (2 * MIN_MATCH), 1)
        return np.asarray(2.0 ** (dye_table()["brightness"].to_numpy() - 1) * suits)

    @cached_property
    def similarity(self) -> np.ndarray:
        return self.signatures @ self.signatures.T

    def clashes(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """Whether the cytometer cannot tell these dyes apart."""
        if self.spectral:
            return np.asarray(self.similarity[first, second] >= INSEPARABLE)
        return np.asarray(self.detector[first] == self.detector[second])
