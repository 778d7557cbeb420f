"use strict";

// Rows stay as data and only a page of them is drawn, so a table of any length sorts at once.
const PAGE = 100;
const TONES = { answered: "good", better: "good", mixed: "warn" };
const alphabet = new Intl.Collator("en", { numeric: true, sensitivity: "base" });

function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

const toned = (className, text) => element("span", { className }, text);
const CELLS = {
  text: (text) => text,
  link: ([text, href]) => (href ? element("a", { href }, text) : text),
  status: (text) => toned(`badge ${TONES[text] ?? "bad"}`, text.replaceAll("_", " ")),
  number: (value) => value.toLocaleString("en"),
  score: (value) => toned(value === 1 ? "good" : value ? "warn" : "bad", value.toFixed(2)),
  change: (value) =>
    value
      ? toned(value > 0 ? "good" : "bad", (value > 0 ? "+" : "−") + Math.abs(value).toFixed(2))
      : toned("quiet", "0"),
};
const classOf = ({ kind }) => (["number", "score", "change"].includes(kind) ? "figures" : "words");
const plain = (cell) => (Array.isArray(cell) ? cell[0] : cell);

// An empty cell sorts last, whichever the direction.
function compare(one, other, sign) {
  if (one === null || other === null) return (one === null) - (other === null);
  return sign * (typeof one === "number" ? one - other : alphabet.compare(one, other));
}

function setUp(root) {
  const { columns, rows } = JSON.parse(root.querySelector("script").textContent);
  const [search, filter, status, body, more] = ["input", "select", "[role=status]", "tbody", ".more"]
    .map((selector) => root.querySelector(selector));
  let matching = rows;

  function drawMore() {
    const drawn = body.rows.length;
    for (const row of matching.slice(drawn, drawn + PAGE)) {
      const cells = row.cells.map((cell, at) => {
        const content = cell === null ? "" : CELLS[columns[at].kind](cell);
        return element("td", { className: classOf(columns[at]) }, content);
      });
      body.append(element("tr", {}, ...cells));
    }
    more.hidden = body.rows.length === matching.length;
    status.textContent = `${CELLS.number(matching.length)} of ${CELLS.number(rows.length)}`;
  }

  function redraw() {
    const words = search.value.toLowerCase().split(/\s+/);
    matching = rows.filter(
      (row) =>
        (!filter.value || row.tags.includes(filter.value)) &&
        words.every((word) => row.text.includes(word)),
    );
    body.replaceChildren();
    drawMore();
  }

  function sortBy(at) {
    const sign = heads[at].getAttribute("aria-sort") === "ascending" ? -1 : 1;
    heads.forEach((head) => head.removeAttribute("aria-sort"));
    heads[at].setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
    rows.sort((one, other) => compare(plain(one.cells[at]), plain(other.cells[at]), sign));
    redraw();
  }

  const heads = columns.map((column, at) => {
    const button = element("button", { title: column.hint, onclick: () => sortBy(at) }, column.title);
    return element("th", { scope: "col", className: classOf(column) }, button);
  });
  root.querySelector("thead").append(element("tr", {}, ...heads));

  const tags = new Map();
  for (const row of rows) {
    const texts = row.cells.map(plain).filter((cell) => typeof cell === "string");
    row.text = texts.join(" ").toLowerCase();
    for (const tag of row.tags) tags.set(tag, (tags.get(tag) ?? 0) + 1);
  }
  filter.append(new Option("All", ""));
  for (const tag of [...tags.keys()].sort(alphabet.compare)) {
    filter.append(new Option(`${tag} (${CELLS.number(tags.get(tag))})`, tag));
  }

  search.addEventListener("input", redraw);
  filter.addEventListener("change", redraw);
  more.addEventListener("click", drawMore);
  // Coming back from an episode, the browser puts back what was typed only after this has run.
  window.addEventListener("pageshow", (event) => event.persisted || redraw());
  redraw();
}

document.querySelectorAll(".cases").forEach(setUp);
