"""Widgets that every page shares. They take plain text, and keep it plain."""

from __future__ import annotations

import re
import string
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any
from uuid import uuid4

import pandas as pd
import plotly.graph_objects as go
import streamlit as st

from panelsmith.app.internals import take_upload, uninterrupted
from panelsmith.app.workspace import Workspace
from panelsmith.errors import NeedsAnswer, PanelsmithError
from panelsmith.files.write import to_csv
from panelsmith.options import declared

SHARE_STEP = 0.001
ROW_HEIGHT = 33
_PUNCTUATION = re.compile(f"([{re.escape(string.punctuation)}])")
# Links, emoji and arrows are made after escapes are resolved; an invisible joiner prevents them.
_STILL_LIVE = re.compile(r":(?=//|[\w+/-]+:)|www(?=\.)|@(?=\w)|[-<>~](?=[->=])", re.IGNORECASE)


def plain(text: object) -> str:
    """Text for any place where Streamlit renders Markdown: labels, captions, radio options."""
    one_line = " ".join(str(text).split())
    return _PUNCTUATION.sub(r"\\\1", _STILL_LIVE.sub("\\g<0>\u2060", one_line))


def lead(sentence: str) -> None:
    """The page's answer."""
    st.markdown(f"##### {plain(sentence)}", anchors=False)


def notes(lines: Iterable[str]) -> None:
    """What was dropped, guessed or sampled."""
    if text := "  \n".join(map(plain, lines)):
        st.caption(text)


def statement(text: str, label: str, on_click: Callable[[], None]) -> None:
    """A line of text with a small button beside it, such as "Remove"."""
    with st.container(horizontal=True, vertical_alignment="center"):
        st.markdown(plain(text), width="content")
        st.button(plain(label), key=f"{label}: {text}", type="tertiary", on_click=on_click)


@contextmanager
def errors_shown() -> Iterator[None]:
    """Show a mistake of the user's as one message, and go on after the block."""
    try:
        yield
    except PanelsmithError as error:
        (st.info if isinstance(error, NeedsAnswer) else st.error)(plain(error))


def action(work: Workspace, change: Callable[..., object], *args: Any) -> Callable[[], None]:
    """A callback that is one step of the history. If it fails, the page says why."""

    def run() -> None:
        try:
            with uninterrupted(), work.step():
                change(*args)
        except PanelsmithError as error:
            work.messages.append(str(error))
        work.acted = True

    return run


def _tied(work: Workspace, name: str, value: object, store: Callable[[Any], object]) -> Any:
    """The key and callback of a widget that is to show `value`. If it shows another, it is made
    anew: one that is only updated lags behind, and sends its old value back as if chosen."""
    state, current = st.session_state, f"{name} key"
    if state.get(state.setdefault(current, name), value) != value:
        state[current] = f"{name} {uuid4().hex}"
    key = state[current]

    def take() -> None:
        if state[current] == key:
            store(state[key])

    return {"key": key, "on_change": action(work, take)}


def linked(work: Workspace, key: str, value: object, store: Callable[[Any], object]) -> Any:
    """Keyword arguments for a widget that shows `value` and hands the user's changes to `store`."""
    tied = _tied(work, key, value, store)
    # Set on every run: the browser misses a value that was sent only in an interrupted run.
    st.session_state[tied["key"]] = value
    return tied


def bound(work: Workspace, path: str) -> Any:
    """Keyword arguments that tie a widget to a choice: `st.slider("m", **bound(work, "design.m"))`.

    The value then survives a change of page, is saved with the project, and follows `work.set`.
    """

    def store(value: object) -> None:
        work.set(path, tuple(value) if isinstance(value, list) else value)

    value = work.get(path)
    return linked(work, path, list(value) if isinstance(value, tuple) else value, store)


def steady(work: Workspace, key: str, value: object, store: Callable[[Any], object]) -> Any:
    """As `linked`, for sliders and text boxes. The user's own input is not sent back to the
    browser, where it would arrive late and overwrite the next key presses."""
    return {"value": value, **_tied(work, key, value, store)}


def described(work: Workspace, path: str) -> Any:
    """As `bound`, with the help of the option's declaration."""
    return {"help": _declaration(work, path)["help"], **bound(work, path)}


def slider(work: Workspace, label: str, path: str, *, where: Any = st, **options: Any) -> None:
    """A slider for a choice, with its declared help and bounds unless `options` give others."""
    options = _declaration(work, path, **options)
    where.slider(label, **options, **steady(work, path, work.get(path), partial(work.set, path)))


def number_box(
    work: Workspace, label: str, path: str, *, where: Any = st, scale: float = 1, **options: Any
) -> None:
    """A box for a number, as `slider`. It shows the choice times `scale`: 100 for a percentage.

    Emptying it changes nothing, and says so. With a `placeholder`, empty is allowed and means None.
    """
    value = work.get(path)
    shown = value if value is None or scale == 1 else round(value * scale, 9)
    name = options.pop("key", path)

    def store(typed: float | None) -> None:
        st.session_state[f"{name} typed"] = typed
        if typed is None and "placeholder" not in options:
            raise PanelsmithError(f"An empty box changes nothing: the number stays at {shown:g}.")
        work.set(path, typed if typed is None or scale == 1 else typed / scale)

    tied = _tied(work, name, shown, store)
    if shown is None or st.session_state.pop(f"{name} typed", None) != shown:
        st.session_state[tied["key"]] = shown
    where.number_input(label, value=None, **tied, **_declaration(work, path, scale, **options))


def _declaration(work: Workspace, path: str, scale: float = 1, **given: Any) -> dict[str, Any]:
    """Help and bounds as a widget takes them. Bounds widen to a value that a project brought."""
    owner, _, name = path.rpartition(".")
    field, value = declared(type(work.get(owner)))[name], work.get(path)
    kind = int if field.annotation in (int, int | None) and scale == 1 else float
    options = {"help": plain(field.description), **given}
    for end, rules, widest in (("min_value", ("ge", "gt"), min), ("max_value", ("le", "lt"), max)):
        limits = [getattr(m, r) * scale for m in field.metadata for r in rules if hasattr(m, r)]
        if limits := [given[end]] if end in given else limits:
            options[end] = kind(limits[0] if value is None else widest(limits[0], value * scale))
    return {"step": 1, **options} if kind is int else options


def chart(figure: go.Figure, name: str, help: str, **options: Any) -> Any:
    """A figure with its line of help. `name` is unique on the page, and names the saved image."""
    image = {"format": st.session_state.get("figure format", "PNG").lower(), "filename": name}
    config = {"displaylogo": False, "toImageButtonOptions": {**image, "scale": 2}}
    event = st.plotly_chart(figure, **{"key": name, "config": config, **options})
    st.caption(plain(help))
    return event


def table(frame: pd.DataFrame, name: str, help: str, **options: Any) -> Any:
    """A table without its index, with its line of help and a CSV download called `name`.

    A `height` in pixels is the most that it takes.
    """
    stepped = [
        name
        for name, column in options.get("column_config", {}).items()
        if isinstance(column, dict) and column["type_config"].get("step") == SHARE_STEP
    ]
    if isinstance(height := options.get("height"), int):
        rows = height / options.get("row_height", ROW_HEIGHT) - 1
        options["height"] = height if len(frame) > rows else "content"
    # Streamlit cuts a number off at its column's step, which would show two thirds as 66.6%.
    shown = frame.round(dict.fromkeys(stepped, 3))
    event = st.dataframe(shown, **{"key": name, "hide_index": True, **options})
    with st.container(horizontal=True, wrap=False, vertical_alignment="top"):
        st.caption(plain(help))
        csv_button(frame, name, "CSV", type="tertiary")
    return event


def editor(
    work: Workspace,
    frame: pd.DataFrame,
    key: str,
    store: Callable[[int, str, Any], object],
    **options: Any,
) -> None:
    """A table that hands each edited cell to `store(row, column, value)`.

    The browser keeps the table, and what is being typed in it, for as long as `frame` agrees with
    the edits. Once it does not, as after Undo or a refusal, the table is made anew.
    """
    state = st.session_state
    version = state.setdefault(f"{key} version", 0)

    def unlike_the_frame() -> list[tuple[int, str, Any]]:
        return [
            (int(row), column, value)
            for row, cells in state.get(f"{key} {version}", {}).get("edited_rows", {}).items()
            for column, value in cells.items()
            if int(row) < len(frame) and column in frame
            if _as_typed(frame[column].iloc[int(row)]) != _as_typed(value)
        ]

    def take() -> None:
        for edit in unlike_the_frame():
            store(*edit)

    if unlike_the_frame():
        version = state[f"{key} version"] = version + 1
    options = {"hide_index": True, "placeholder": "", **options}
    st.data_editor(frame, key=f"{key} {version}", on_change=action(work, take), **options)


def _as_typed(value: Any) -> object:
    return "" if pd.isna(value) else value.strip() if isinstance(value, str) else value


def percent_column(title: str, help: str | None = None) -> Any:
    """A column of `table` that shows shares as percentages with one decimal."""
    return st.column_config.NumberColumn(title, format="percent", step=SHARE_STEP, help=help)


def download(label: str, write: Callable[[], bytes | str], name: str, **options: Any) -> None:
    """A file that is written on the click, which starts no run: that would withdraw the file."""
    options = {"icon": ":material/download:", **options}
    st.download_button(label, write, name, on_click="ignore", **options)


def csv_button(frame: pd.DataFrame, name: str, label: str, **options: Any) -> None:
    """Download a table. The byte order mark makes Excel read non-Latin names correctly."""
    options = {"key": f"{name} as CSV", **options}
    download(label, lambda: to_csv(frame).encode("utf-8-sig"), f"{name}.csv", **options)


def upload_once(
    work: Workspace, label: str, take: Callable[[str, bytes], object], *, key: str, **options: Any
) -> None:
    """An uploader that hands each file's name and bytes to `take`, and is then empty again."""
    widget = f"{key} {st.session_state.setdefault(f'{key} uploads', 0)}"

    def receive() -> None:
        if file := take_upload(widget):
            st.session_state[f"{key} uploads"] += 1
            take(*file)

    st.file_uploader(label, key=widget, on_change=action(work, receive), **options)
