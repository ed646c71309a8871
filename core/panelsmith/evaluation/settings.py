"""The user's choices about how a panel is scored."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Literal

from panelsmith.options import CommandLine, option, options

Scheme = Literal["subsample", "perturb"]
FIND_DONOR = "auto"
SPLIT = ("seed", "donor", "folds", "cells")
NOT_SPLIT = ("runs", "target", "largest_m")


@options
class EvaluationSettings:
    """How a panel is scored."""

    seed: int = option(
        0, "The seed. Another number gives other random draws of the cells.", ge=0, lt=2**32
    )
    donor: str | None = option(
        FIND_DONOR,
        "The column whose groups are held out whole: auto looks for a donor or batch, and none "
        "holds out single cells.",
        CommandLine(words="COLUMN"),
    )
    folds: int = option(
        5, "The cells are cut into this many parts (folds), and each is tested once.", ge=2, le=10
    )
    cells: int = option(6_000, "The most cells to score. Rare types stay whole.", ge=200, le=20_000)
    runs: int = option(5, "How often the genes are chosen again from other cells.", ge=2, le=100)
    target: float = option(
        0.9, "The score (macro F1, 0 to 1) that the smallest panel must reach.", gt=0, le=1
    )
    largest_m: int | None = option(
        None,
        "Where the search over sizes ends; else 100 or more, or 25 for proteins.",
        ge=1,
        le=1_000,
    )

    @property
    def split(self) -> dict[str, Any]:
        """The settings that decide which cells are held out together, as keyword options."""
        return {name: getattr(self, name) for name in SPLIT}


def take_settings(options: dict[str, Any], names: Sequence[str] = SPLIT) -> EvaluationSettings:
    """Move these keyword options out of `options`, which leaves those of the design."""
    return EvaluationSettings(**{name: options.pop(name) for name in names if name in options})
