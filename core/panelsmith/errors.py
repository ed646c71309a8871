"""The errors that a user can cause."""

from __future__ import annotations

import sys
from collections.abc import Iterable


class PanelsmithError(ValueError):
    """A mistake of the user's. The message names the cause and the remedy."""


class NeedsAnswer(PanelsmithError):
    """The input can be read in more than one way, and only the user knows which is right."""


def gist(error: Exception) -> str:
    """Another library's error on one short line, to quote in a message of ours."""
    return " ".join(str(error).split())[:120] or type(error).__name__


def name_some(names: Iterable[object], limit: int = 8) -> str:
    """Join names for a sentence: 'A, B and C', or 'A, B and 5 more' past the limit."""
    words = [str(name) for name in names]
    if len(words) > limit:
        words = [*words[:limit], f"{len(words) - limit:,} more"]
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def name_all(names: Iterable[object]) -> str:
    """As `name_some`, but whole: for files, and for what a user must be able to check."""
    return name_some(names, sys.maxsize)


def counted(number: int, noun: str) -> str:
    """'1 gene', '2,000 genes'."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
