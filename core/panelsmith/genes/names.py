"""The forms that a gene's name takes on its way through R, Excel and antibody catalogues."""

from __future__ import annotations

import re
from datetime import date, timedelta

ENSEMBL_ID = re.compile(  # With whatever is joined to it, before or after.
    r"(?:(.*?)[_|:]+)?(ENS[A-Z]{0,4}G\d{11})(?:[._]\d+)*(?:_PAR_Y)?(?:[_|:]+(.+))?", re.IGNORECASE
)
BARE_ID = re.compile(r"ENS[A-Z]{0,4}G\d{11}")
ANTIBODY_TAG = re.compile(
    r"^(?:(?:adt|ab|prot|cite|anti|hu|ms|humsrt|hums|human|mouse)[-_. ]+)+"
    r"|[-_. |:(]+(?:total.?seq|abseq|adt\b|ab\b|prot(?:ein)?\b|pabo).*$",
    re.IGNORECASE,
)
CD_NAME = re.compile(r"CD(\d+)(R[A-CO]|[A-Z]\d?)?(?![A-Z\d])(?!/)", re.IGNORECASE)
GREEK = str.maketrans({"α": "alpha", "β": "beta", "γ": "gamma", "δ": "delta", "ε": "epsilon"})
MONTHS = {"mar": 3, "mrz": 3, "mär": 3, "sep": 9, "oct": 10, "okt": 10, "dec": 12, "dez": 12}
LIKE_A_DATE = re.compile(r"X?\d|[^\W\d]{3}[-./ ]")
DAY_FIRST = re.compile(r"X?(\d\d?)[-./ ]+([^\W\d]{3})[^\W\d]*\.?(?:[-./ ]\d{1,4})?")
MONTH_FIRST = re.compile(r"([^\W\d]{3})[-./ ]+(\d\d?)")
YEAR_FIRST = re.compile(r"X?(\d{4})[-./](\d\d?)[-./](\d\d?)(?:[ T.]00.00.00)?")
YEAR_LAST = re.compile(r"(\d\d?)[-./](\d\d?)[-./](?:\d\d|\d{4})")
EXCEL_EPOCH = date(1899, 12, 30)
DATED_GENES = {
    **{(3, day): [f"MARCH{day}"] for day in range(3, 12)},
    **{(3, day): [f"MARCH{day}", f"MARC{day}"] for day in (1, 2)},
    **{(9, day): [f"SEPT{day}"] for day in range(1, 15)},
    **{(10, day): [f"OCT{day}"] for day in (1, 2, 3, 4, 6, 7, 9, 11)},
    **{(12, day): [f"DEC{day}"] for day in (1, 2)},
    (9, 15): ["SEP15"],
}


def spelling(name: str) -> str:
    """What HLA-DRA, hla-dra and R's HLA.DRA have in common."""
    return name.upper().replace(".", "-").replace("_", "-").replace(" ", "-")


def squeezed(name: str) -> str:
    """What IFN-gamma, IFN gamma and the same with a Greek letter have in common."""
    return re.sub(r"[\W_]", "", name.casefold().translate(GREEK))


def ensembl_id(text: str) -> str:
    """The Ensembl gene id that `text` is, without its version or genome prefix; else ''."""
    if BARE_ID.fullmatch(text):
        return text
    found = ENSEMBL_ID.fullmatch(text) if len(text) >= 15 else None
    return found[2].upper() if found else ""


def antibody_target(name: str) -> str:
    """'CD56' from CD56_TotalSeqB, adt-CD56 or CD56(NCAM); other names come back as they are."""
    bare = ANTIBODY_TAG.sub("", name)
    found = CD_NAME.match(bare)
    return found[0] if found else bare


def cd_name(name: str) -> str:
    """The CD name in an antibody's name, as it is usually written; else ''."""
    found = CD_NAME.fullmatch(antibody_target(name))
    return f"CD{found[0][2:]}" if found else ""


def undo_date(text: str, *, serial: bool = False) -> list[str]:
    """The symbols that Excel turns into this date: SEPT2 for 2-Sep, or none if it is no such date.

    With `serial`, a five-digit number counts as a date too, as Excel shows one formatted as text.
    """
    if not LIKE_A_DATE.match(text):
        return []
    days: list[tuple[int, int]] = []
    if found := DAY_FIRST.fullmatch(text):
        days = [(MONTHS.get(found[2].lower(), 0), int(found[1]))]
    elif found := MONTH_FIRST.fullmatch(text):
        days = [(MONTHS.get(found[1].lower(), 0), int(found[2]))]
    elif found := YEAR_FIRST.fullmatch(text):
        days = _readings(*map(int, found.groups()))
    elif found := YEAR_LAST.fullmatch(text):
        days = [(int(found[1]), int(found[2])), (int(found[2]), int(found[1]))]
    elif serial and re.fullmatch(r"[34]\d{4}", text):
        day = EXCEL_EPOCH + timedelta(int(text))
        days = _readings(day.year, day.month, day.day)
    return list(dict.fromkeys(symbol for key in days for symbol in DATED_GENES.get(key, [])))


def _readings(year: int, month: int, day: int) -> list[tuple[int, int]]:
    """In some languages Excel takes SEPT2 for September 2002, which it stores as the 1st."""
    return [(month, day), *([(month, year - 2000)] if day == 1 else [])]
