"""Antibodies as labs write them: an antigen and a fluorophore, in any order, with any separator."""

from __future__ import annotations

import re
import unicodedata
from collections import Counter
from typing import NamedTuple

from panelsmith.errors import PanelsmithError
from panelsmith.files.archives import File
from panelsmith.files.tables import MOST_TITLE_ROWS, Rows, read_rows, split_rows
from panelsmith.genes.lists import from_argument
from panelsmith.genes.table import gene_of_protein, is_known_gene

_GAP = r"[-_ /.]*"
# Each family of dyes: its short name, and how it is spelt before the wavelength.
_FAMILIES = {
    "BUV": r"BUV|Brilliant Ultra Violet",
    "BV": r"BV|Brilliant Violet",
    "BB": r"BB|Brilliant Blue",
    "AF": r"AF|Alexa Fluor|Alexa|Ax|A(?=(?:488|594|647|700|750)\b)",
    "EF": r"eFluor|eF|e(?=(?:450|506|610|660|710|780)\b)",
    "SB": r"SB|Super Bright",
    "R": r"R(?=7[01][08])",
    "V": r"V(?=450|500)",
    "RB": r"RB|Real Blue",
    "RY": r"RY|Real Yellow",
}
_OTHER_FAMILIES = (
    r"CF|Fire|Dazzle|Vio|Qdot|QD|Q(?=[5-8]\d[05])|DyLight|ATTO|iFluor|SB[VBYR]|SBUV"
    r"|Star Bright [a-z]+|Spark [a-z]+|Nova Fluor [a-z]+|cFluor [a-z]{1,3}|Vio Bright [a-z]?"
    r"|KIRAVIA Blue|(?:violet|red|m)Fluor|Coralite|Janelia Fluor|SNv|AA(?=7[05]0)"
)
_NUMBERED = "|".join([*_FAMILIES.values(), _OTHER_FAMILIES]).replace(" ", _GAP)
_SINGLE = (
    r"FITC|Per CP|R?PE|APC|Cy(?:anine)? [2357](?:[.,_-]?5)?|Pac(?:ific)? (?:Blue|Orange|Green)"
    r"|(?:Texas|Tx) Red|Am Cyan|Vio (?:Blue|Green|Bright)|Krome Orange|KrO|ECD|PC[57](?:\.5)?"
    r"|TRITC|Phycoerythrin|Allophycocyanin|Fluorescein|PB|Pac[BO]|KO|Biotin(?:ylated)?"
).replace(" ", _GAP)
_DYE = rf"(?:(?:{_NUMBERED}){_GAP}[3-8]\d\d|{_SINGLE})"
_METALS = "Y|Cd|In|La|Pr|Nd|Sm|Eu|Gd|Tb|Dy|Ho|Er|Tm|Yb|Lu|Pt|Bi"
_METAL = rf"(?-i:(?:89|1\d\d|209)(?:{_METALS})|(?!Cd)(?:{_METALS})(?:89|1\d\d|209))(?:Di)?"
# A dye may follow a CD number without a gap, as in CD4PE. "-A" is the detector's pulse area.
FLUOROPHORE = re.compile(
    r"(?:(?<![^\W_])|(?<=CD\d)|(?<=CD\d\d)|(?<=CD\d\d\d))"
    rf"({_DYE}(?:{_GAP}(?:{_DYE}|H7|Dazzle|Fire|TR))?|{_METAL})(?:-[AH])?(?![^\W_])",
    re.IGNORECASE,
)
_FILLER = re.compile(
    r"(?<![^\W_])(?:anti(?:body|bodies)?|mAb|human|mouse|rat|hu|ms|monoclonal|purified|conjugated?"
    r"|chain|BioLegend|BD|Horizon|Pharmingen|OptiBuild|eBioscience|Invitrogen|Miltenyi|REAfinity"
    r"|clone:? *[\w./-]+|1:\d+|[\d.]+ ?[uμ][lg])(?![^\W_])|^[aα][- ]?(?=CD\d)",
    re.IGNORECASE,
)
_ANTIGEN_WORDS = "antigen|marker|target|specificity|antibody|antibodie|reagent|gene|symbol|name"
_ANTIGEN_HEADING = re.compile(f"({_ANTIGEN_WORDS})s?(name)?")  # Of several, the first listed wins.
_DYE_HEADING = re.compile(r"(fluor(o(ph|chr)[a-z]+)?|conjugat[a-z]+|dye|colou?r|format|label)s?")
# CD45.1 and CD90.2 are alleles, but CD28.2 is a clone.
_LIKE_ANTIGEN = re.compile(
    r"(?i:CD(?:45|90)|CD\d+(?![.\d])|HLA-|TCR|MHC|Ly-?6|Granzyme|Siglec|Ig[ADEGM]|B220|F4/80|NK1"
    r"|Ter-?119|Fc[eε]R|NKp|NKG2|PD-?L?\d)|[A-Z][A-Za-z]+-L?\d\d?$"
)


class Reagent(NamedTuple):
    """Either part may be empty."""

    antigen: str
    fluorophore: str


def read_reagent(entry: str) -> Reagent:
    """('HLA-DR', 'APC') from 'HLA-DR-APC', 'APC anti-human HLA-DR' or 'HLA-DR (APC)'.

    A fluorophore that is not known here stands last, in square brackets.
    """
    text = _without_commas(_tidy(entry))
    dyes = list(FLUOROPHORE.finditer(text)) or list(re.finditer(r" \[([^]]+)]$", text))
    if dyes:
        before, after = text[: dyes[-1].start()], text[dyes[-1].end() :]
        is_clone = re.search(r"\s.*\d", after) and _is_antigen(before)
        text = before.rstrip(" ([") if is_clone else f"{before} {after}"
    text = re.sub(r"[(\[][\W_]*[)\]]", " ", _FILLER.sub(" ", text))
    return Reagent(" ".join(text.split()).strip(" -_/:|,.;@"), dyes[-1][1] if dyes else "")


def colour_key(fluorophore: str) -> str:
    """The same for 'PE-Cy7', 'PE/Cyanine7' and 'PC7', or for 'AF647' and 'Alexa Fluor 647'."""
    key = re.sub(r"[\W_]", "", fluorophore).upper()
    for short, spelt in _FAMILIES.items():
        family = rf"(?i)^(PE|APC|PERCP|)(?:{spelt.replace(' ', '')})(?=\d{{3}}$)"
        key = re.sub(family, rf"\1{short}", key)
    for spelt, short in (
        ("CYANINE", "CY"),
        (r"^PC(?=\d)", "PECY"),
        ("^(RPE|PHYCOERYTHRIN)", "PE"),
        ("ALLOPHYCOCYANIN", "APC"),
        ("FLUORESCEIN", "FITC"),
        ("^PAC(IFIC)?B(LUE)?$", "PB"),
        ("^(KROMEORANGE|KRO)$", "KO"),
        (r"^AA(?=\d)", "APCAF"),
        ("^PE(TEXASRED|TXRED|TR)", "ECD"),
    ):
        key = re.sub(spelt, short, key)
    return key


def _tidy(text: str) -> str:
    text = unicodedata.normalize("NFKC", re.sub("[™®]", "", text))
    return re.sub("[‐-―−]", "-", text).strip()


def parse_antibodies(text: str) -> list[str]:
    """The entries of a pasted list or table, each once and with its fluorophore."""
    return _entries(split_rows(_without_commas(text.strip()), "The list"))


def _without_commas(text: str) -> str:
    """HLA-A,B,C and CD66a,c,e are one antibody each."""
    names = r"(?i)(?:HLA-(?:[ABC]|D[PQR])|CD\d+[a-e])(?:, ?(?:[A-E]|D[PQR])(?![\w-]))+"
    return re.sub(names, lambda name: re.sub(", ?", "/", name[0]), text)


def read_antibodies(file: File, name: str) -> list[str]:
    """The same, from a text, CSV or Excel file."""
    if not (entries := _entries(read_rows(file, name))):
        raise PanelsmithError(f"{name} lists no antibodies. Put one in each row.")
    return entries


def antibodies_from(text: str) -> list[str]:
    """A list that is given in place, or as a file."""
    return from_argument(text, "list of antibodies", read_antibodies, parse_antibodies)


def _entries(rows: Rows) -> list[str]:
    rows = [row for row in rows if any(row) and not row[0].startswith("#")]
    cells = _under_headings(rows)
    if cells is None:
        cells = _without_headings(rows) or [cell for row in rows for cell in _row_entries(row)]
    entries = (re.sub(r"^(?:[-*•]|\d+[.)])\s+", "", cell).strip("'\" ") for cell in cells)
    return list(dict.fromkeys(part for entry in entries if entry for part in _split_list(entry)))


def _under_headings(rows: Rows) -> list[str] | None:
    """Each row's antigen with its fluorophore; None if no heading names a column of antigens."""
    for number, row in enumerate(rows[:MOST_TITLE_ROWS]):
        headings = [re.sub(r"[\W_]", "", cell.lower()) for cell in row]
        named = [k for k, heading in enumerate(headings) if _ANTIGEN_HEADING.fullmatch(heading)]
        dyes = [k for k, heading in enumerate(headings) if _DYE_HEADING.fullmatch(heading)]
        if dyes and not named and sum(map(bool, row)) > 1 and not row[0].endswith(":"):
            raise PanelsmithError(
                "The table has fluorophores, but no column headed Antigen, Marker or Antibody. "
                "Give the column of antigens one of those headings."
            )
        if not named:
            continue
        body = [cells for cells in rows[number + 1 :] if cells != row]
        if sum(map(bool, row)) == 1 and not named[0]:
            return _entries(body)
        antigen = min(named, key=lambda k: _ANTIGEN_WORDS.index(headings[k][:4]))
        return _of_columns(body, antigen, next(iter(dyes), None))
    return None


def _without_headings(rows: Rows) -> list[str]:
    """The entries of a table with one antibody a row, whatever its other columns, such as clones,
    hold. Nothing if the rows are no such table."""
    antigens = Counter(k for row in rows for k, cell in enumerate(row) if _is_antigen(cell))
    dyes = Counter(k for row in rows for k, cell in enumerate(row) if _is_dye(cell))
    counts = [sum(bool(FLUOROPHORE.search(cell)) for cell in row) for row in rows]
    if len(rows) < 2 or max(counts) > 1 or 2 * sum(counts) < len(rows) or max(map(len, rows)) < 2:
        return []
    dye = max(dyes, key=dyes.__getitem__, default=None)
    named = [k for k in range(max(map(len, rows))) if k != dye]
    antigen = max(named, key=antigens.__getitem__)
    # Beside a column of dyes, a second one of antigens holds aliases, or clones such as DREG-56.
    if any(dyes[k] or (not dyes and 2 * antigens[k] > len(rows)) for k in named if k != antigen):
        return []
    return _of_columns(rows, antigen, dye)


def _of_columns(rows: Rows, antigen: int, fluorophore: int | None) -> list[str]:
    entries = []
    for cells in (dict[int | None, str](enumerate(row)) for row in rows):
        name, dye = cells.get(antigen, ""), cells.get(fluorophore, "")
        if name and name.lower() != "total":
            dye = dye if not dye or _is_dye(read_reagent(dye).fluorophore) else f"[{dye}]"
            entries.append(name if read_reagent(name).fluorophore else f"{name} {dye}".strip())
    return entries


def _is_antigen(text: str) -> bool:
    name = read_reagent(text).antigen
    return bool(
        name and (_LIKE_ANTIGEN.match(name) or gene_of_protein(name) or is_known_gene(name))
    )


def _row_entries(row: list[str]) -> list[str]:
    """The entries of one row. A cell with a fluorophore alone belongs to the antigen beside it."""
    row = [_without_commas(cell) for cell in row]
    parts = [part.strip() for cell in row for part in re.split(r"[,;\t\n，、](?![^(]*\))", cell)]
    return _with_their_dyes([part for part in parts if part])


def _is_dye(text: str) -> bool:
    return bool(FLUOROPHORE.fullmatch(_tidy(text)))


def _without_clones(parts: list[str]) -> list[str]:
    """Where each antigen has a fluorophore of its own beside it, the rest are clones and makers."""
    if not 0 < sum(map(_is_dye, parts)) == sum(map(_is_antigen, parts)):
        return parts
    # A word without a digit is no clone, and may be an antigen that we do not know.
    words = [re.fullmatch(r"\D+", read_reagent(part).antigen) for part in parts]
    pairs = zip(parts, words, strict=True)
    return [part for part, word in pairs if word or _is_antigen(part) or FLUOROPHORE.search(part)]


def _with_their_dyes(parts: list[str]) -> list[str]:
    parts = _without_clones(parts)
    lone = [_is_dye(part) for part in parts]
    step = -1 if lone[:1] == [True] else 1  # The fluorophore comes first.
    entries: list[list[str]] = []
    for part, is_dye in list(zip(parts, lone, strict=True))[::step]:
        if is_dye and entries and not read_reagent(" ".join(entries[-1])).fluorophore:
            entries[-1].append(part)
        else:
            entries.append([part])
    return [" ".join(entry[::step]) for entry in entries[::step]]


def _split_list(entry: str) -> list[str]:
    """'CD3 FITC CD4 PE' and 'CD3 CD4 CD8' are lists; 'Granzyme B' and 'CD197 CCR7 PE' are not."""
    glued = FLUOROPHORE.sub(lambda dye: dye[0].replace(" ", "\0"), _tidy(entry))
    glued = re.sub(r" (?=(?:[A-Z]|II|alpha|beta|[α-ω/]+)(?: |$))", "\0", glued)
    parts = _with_their_dyes([word.replace("\0", " ") for word in glued.split()])
    antigens = [read_reagent(part).antigen for part in parts]
    known = [name for name in antigens if _LIKE_ANTIGEN.match(name) or is_known_gene(name)]
    dyes = len(FLUOROPHORE.findall(entry))
    several = dyes > 1 or len(known) > 2 or (len(known) == len(parts) and not dyes)
    numbers = sum(bool(re.match(r"CD\d", name, re.I)) for name in known)
    return parts if len(known) > 1 and (several or numbers > 1) else [entry]
