// The gene table. Searching, sorting and grouping happen here, and every edit goes to Python.
// Users' text only ever enters the page as textContent, value or title.

const COLUMNS = [
  ["rank", "#", "1 is the most useful gene."],
  ["gene", "Gene", "Click one to see it in every type and on the map, with its stand-ins."],
  ["marks", "Marks here", "What it marks in this reference."],
  ["known_for", "Known for", "From a model-labelled table of known markers."],
  ["detected", "Seen there", "The share of the cells that it marks best in which it is detected."],
  ["elsewhere", "Elsewhere", "The share of all other cells in which it is detected."],
  ["goal", "Goal", "What it is in the panel for."],
  ["decision", "Decision", "Keep requires a gene. Veto excludes it, and refills its place."],
  ["comment", "Comment", "Kept in the project, the workbook and the report."],
];

// This outlives a redraw and a change of page. Edits are sent again until Python has seen them.
const view = (window.panelsmithGeneTable ??= {
  search: "", sort: null, descending: false, grouped: true, closed: new Set(), scroll: 0,
  pending: [], lastId: 0,
});

function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

function button(label, name, onclick, properties = {}) {
  const made = element("button", { textContent: label, ariaLabel: name, ...properties });
  // The rows move after a veto, so the second half of a double click would hit another gene.
  made.onclick = (event) => event.detail > 1 || onclick();
  return made;
}

function onEnter(input, act) {
  input.onkeydown = (event) => {
    // Streamlit cannot see that this is a text box, and would take R and C for its shortcuts.
    event.stopPropagation();
    if (event.key === "Enter" && !event.isComposing) act();
  };
}

function textCell(text, title = text) {
  return element("td", { title }, element("div", { className: "clamp", textContent: text }));
}

function shareCell(share, className) {
  const cell = element("td", { className: `share ${className}` });
  if (share === null) return cell;
  cell.textContent = `${Math.round(100 * share)}%`;
  cell.style.setProperty("--share", cell.textContent);
  return cell;
}

function geneRow(row, send) {
  const tell = (kind, text) => send({ kind, gene: row.key, text });
  const decide = (label, kind) => {
    const isOn = row.decision === kind;
    const choose = () => (tr.classList.add("waiting"), tell(isOn ? "release" : kind));
    return button(label, `${label} ${row.gene}`, choose, { ariaPressed: isOn, className: kind });
  };
  const comment = element("input", { ariaLabel: `Comment on ${row.gene}`, placeholder: "Add…" });
  comment.onchange = () => tell("comment", comment.value);
  onEnter(comment, () => comment.blur());
  const open = button(row.gene, `Show ${row.gene}`, () => {}, { className: "symbol" });
  const flag = element("span", { className: "flag", textContent: row.ambient ? "ambient?" : "" });
  const name = element("div", { className: "name", textContent: row.name, title: row.name });
  const swap = row.rank ? [button("Swap", `Swap ${row.gene}`, () => tell("open"))] : [];
  const tr = element(
    "tr", { className: row.rank ? "" : "outside" },
    element("td", { className: "rank", textContent: row.rank ?? "" }),
    element("td", { className: "gene" }, open, flag, name),
    textCell(row.marks ?? "", row.reason), textCell(row.known_for),
    shareCell(row.detected, "there"), shareCell(row.elsewhere, ""), textCell(row.goal ?? "", row.reason),
    element("td", { className: "decision" }, decide("Keep", "keep"), decide("Veto", "veto"), ...swap),
    element("td", {}, comment),
  );
  tr.onclick = (event) => event.target.closest(".decision, input") || tell("open");
  return tr;
}

function groupRow(title, count, toggle) {
  const isOpen = !view.closed.has(title) || view.search !== "";
  const label = `${isOpen ? "▾" : "▸"} ${title} · ${count}`;
  const heading = button(label, title, toggle, { ariaExpanded: isOpen });
  return element("tr", { className: "group" }, element("th", { colSpan: COLUMNS.length }, heading));
}

function visibleRows(rows) {
  const words = view.search.toLowerCase().split(/\s+/).filter(Boolean);
  const text = (row) => Object.values(row).filter((x) => typeof x === "string").join(" ").toLowerCase();
  const found = rows.filter((row) => words.every((word) => text(row).includes(word)));
  const key = view.sort ?? (view.grouped ? null : "rank");
  if (!key) return found;
  const isEmpty = (row) => row[key] === null || row[key] === "";
  const order = (a, b) => (typeof a === "number" ? a - b : a.localeCompare(b, "en", { numeric: true }));
  const sorted = found.filter((row) => !isEmpty(row));
  sorted.sort((a, b) => (view.descending ? -1 : 1) * order(a[key], b[key]));
  return [...sorted, ...found.filter(isEmpty)];
}

/** Put these rows in order without touching one that stays, since someone may be typing in it. */
function arrange(body, wanted) {
  const staying = new Set(wanted);
  for (const row of [...body.children]) if (!staying.has(row)) row.remove();
  wanted.forEach((row, place) => body.children[place] === row || body.insertBefore(row, body.children[place] ?? null));
}

export default function ({ data, parentElement: root, setTriggerValue }) {
  const [search, grouped, lookUp, count, scroller, head, body] =
    ["#search", "#grouped", "#look-up", "#count", "#scroller", "thead tr", "tbody"].map((x) => root.querySelector(x));
  const isNew = !root.drawn;
  const drawn = (root.drawn ??= new Map());
  root.trigger = () => setTriggerValue("edits", view.pending);
  view.pending = view.pending.filter((edit) => edit.id > data.seen && edit.reference === data.reference);

  function send(edit) {
    view.lastId = Math.max(Date.now(), view.lastId + 1, data.seen + 1);
    view.pending = [...view.pending, { ...edit, id: view.lastId, reference: data.reference }];
    root.trigger();
  }

  function rowOf(row) {
    const { comment, rank, ...look } = row;
    const signature = JSON.stringify([look, !rank, data.reference]);
    if (drawn.get(row.key)?.signature !== signature) drawn.set(row.key, { signature, tr: geneRow(row, send) });
    const { tr } = drawn.get(row.key);
    const input = tr.querySelector("input");
    const isWaiting = view.pending.some((edit) => edit.gene === row.key && edit.kind !== "open");
    if (!isWaiting && root.activeElement !== input) input.value = input.title = comment;
    if (!isWaiting) tr.classList.remove("waiting");
    tr.firstChild.textContent = rank ?? "";
    tr.classList.toggle("selected", row.key === data.selected);
    return tr;
  }

  function sortBy(key) {
    [view.sort, view.descending] = view.sort !== key ? [key, false] : view.descending ? [null, false] : [key, true];
    draw();
  }

  function draw() {
    const rows = visibleRows(data.rows);
    const inGroup = (title) => {
      const members = rows.filter((row) => row.group === title);
      const toggle = () => (view.closed.delete(title) || view.closed.add(title), draw());
      const shown = view.closed.has(title) && !view.search ? [] : members.map(rowOf);
      return members.length ? [groupRow(title, members.length, toggle), ...shown] : [];
    };
    const titles = [...new Set(data.rows.map((row) => row.group))];
    arrange(body, view.grouped ? titles.flatMap(inGroup) : rows.map(rowOf));
    head.replaceChildren(...COLUMNS.map(([key, label, title]) => {
      const arrow = view.sort === key ? (view.descending ? " ↓" : " ↑") : "";
      const sort = element("button", { textContent: label + arrow, title, onclick: () => sortBy(key) });
      return element("th", { className: key }, sort);
    }));
    const inPanel = (some) => some.filter((row) => row.rank).length;
    count.textContent = `${view.search ? `${inPanel(rows)} of ` : ""}${inPanel(data.rows)} genes`;
    lookUp.hidden = !view.search;
    lookUp.textContent = `Look up ${view.search}`;
  }

  search.oninput = () => ((view.search = search.value.trim()), draw());
  onEnter(search, () => view.search && lookUp.click());
  lookUp.onclick = () => send({ kind: "open", gene: view.search });
  grouped.onchange = () => ((view.grouped = grouped.checked), draw());
  scroller.onscroll = () => scroller.isConnected && (view.scroll = scroller.scrollTop);
  if (isNew) [search.value, grouped.checked] = [view.search, view.grouped];
  draw();
  if (isNew) scroller.scrollTop = view.scroll;
  if (isNew && view.pending.length) root.trigger();
}
