
// Rows stay as data and only a page of them is drawn, so a table of any length sorts at once.
const PAGE = 100;
const PASSAGE_CHARS = 220;
const TONES = { answered: "good", better: "good", mixed: "warn" };
const alphabet = new Intl.Collator("en", { numeric: true, sensitivity: "base" });

function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

// Long text is cut in the middle, as a long question usually ends with what is asked.
function passage(text) {
  if (text.length <= PASSAGE_CHARS) return text;
  const half = PASSAGE_CHARS / 2;
  const middle = element("span", { className: "middle" }, text.slice(half, -half));
  const gap = element("span", { className: "gap" }, " … ");
  return element("span", { title: text }, text.slice(0, half), gap, middle, text.slice(-half));
}

const toned = (className, text) => element("span", { className }, text);
const CELLS = {
  text: (text) => text,
  passage,
  link: ([text, href]) => (href ? element("a", { href }, text) : text),
  status: (text) => toned(`badge ${TONES[text] ?? "bad"}`, text.replaceAll("_", " ")),
  number: (value) => value.toLocaleString("en"),
  score: (value) => toned(value === 1 ? "good" : value ? "warn" : "bad", value.toFixed(2)),
  change: (value, { better }) =>
    value
      ? toned(value * better > 0 ? "good" : "bad", (value > 0 ? "+" : "−") + Math.abs(value).toFixed(2))
      : toned("quiet", "0"),
};
const isScore = ({ kind }) => kind === "score" || kind === "change";
const classOf = (column) =>
  isScore(column) || column.kind === "number" ? "figures" : `words ${column.kind}-cell`;
const plain = (cell) => (Array.isArray(cell) ? cell[0] : cell);

// An empty cell sorts last, whichever the direction.
function compare(one, other, sign) {
  if (one === null || other === null) return (one === null) - (other === null);
  return sign * (typeof one === "number" ? one - other : alphabet.compare(one, other));
}

// Returns the functions that read and write its state, as names and values of the address.
function setUp(root, number) {
  const { columns, rows } = JSON.parse(root.querySelector("script").textContent);
  const [search, filter, status, body, more] = ["input", "select", "[role=status]", "tbody", ".more"]
    .map((selector) => root.querySelector(selector));
  const suffix = number ? number + 1 : "";
  let [sorted, sign, shown] = [-1, 1, PAGE];

  function line(row) {
    const cells = row.cells.map((cell, at) => {
      const content = cell === null ? "" : CELLS[columns[at].kind](cell, columns[at]);
      const made = element("td", { className: classOf(columns[at]) }, content);
      made.dataset.label = columns[at].title;
      return made;
    });
    return element("tr", {}, ...cells);
  }

  // Cases that tie on a score are ordered by their other scores.
  function order(one, other) {
    const tie = isScore(columns[sorted]) ? sign * (one.total - other.total) : 0;
    return compare(plain(one.cells[sorted]), plain(other.cells[sorted]), sign) || tie;
  }

  function draw(count = shown) {
    const words = search.value.toLowerCase().split(/\s+/);
    const matching = rows.filter(
      (row) =>
        (!filter.value || row.tags.includes(filter.value)) &&
        words.every((word) => row.text.includes(word)),
    );
    if (sorted >= 0) matching.sort(order);
    body.replaceChildren();
    for (const row of matching.slice(0, count)) body.append(line(row));
    heads.forEach((head) => head.removeAttribute("aria-sort"));
    heads[sorted]?.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
    more.hidden = count >= matching.length;
    status.textContent = `${CELLS.number(matching.length)} of ${CELLS.number(rows.length)}`;
  }

  function change(count = PAGE) {
    shown = count;
    draw();
    writeAddress();
  }

  function sortBy(at) {
    [sorted, sign] = [at, at === sorted ? -sign : 1];
    change();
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
    row.total = columns.reduce((sum, column, at) => sum + (isScore(column) ? row.cells[at] * column.better : 0), 0);
    for (const tag of row.tags) tags.set(tag, (tags.get(tag) ?? 0) + 1);
  }
  filter.append(new Option("All", ""));
  for (const tag of [...tags.keys()].sort(alphabet.compare)) {
    filter.append(new Option(`${tag} (${CELLS.number(tags.get(tag))})`, tag));
  }

  search.addEventListener("input", () => change());
  filter.addEventListener("change", () => change());
  more.addEventListener("click", () => change(shown + PAGE));
  whenPrinting((printing) => draw(printing ? Infinity : shown));

  const state = () =>
    Object.entries({
      search: search.value,
      filter: filter.value,
      sort: columns[sorted]?.title,
      order: sorted >= 0 && sign < 0 && "descending",
      rows: shown > PAGE && shown,
    }).flatMap(([name, value]) => (value ? [[name + suffix, value]] : []));

  function restore(address) {
    const given = (name) => address.get(name + suffix) ?? "";
    search.value = given("search");
    filter.value = tags.has(given("filter")) ? given("filter") : "";
    sorted = columns.findIndex((column) => column.title === given("sort"));
    sign = given("order") === "descending" ? -1 : 1;
    shown = Math.max(PAGE, Number(given("rows")) || 0);
    draw();
  }
  return { root, state, restore };
}

const tables = all(".cases").map(setUp);
const tablesState = () => String(new URLSearchParams(tables.flatMap((table) => table.state())));

function tellLinks() {
  const address = new URLSearchParams(cameFrom);
  if (tablesState()) address.set(document.body.dataset.page, tablesState());
  for (const link of all(".cases a, a[data-onward]")) link.search = address;
}

function writeAddress() {
  history.replaceState(null, "", `#${tablesState()}`);
  tellLinks();
}

function followAddress() {
  for (const table of tables) table.restore(new URLSearchParams(location.hash.slice(1)));
  tellLinks();
  tables.find((table) => table.state().length)?.root.scrollIntoView();
}

// A link to a section must not drop the tables' state.
window.addEventListener("hashchange", () => (location.hash.includes("=") ? followAddress() : writeAddress()));
followAddress();
