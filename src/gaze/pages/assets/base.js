"use strict";

const all = (selector, within = document) => [...within.querySelectorAll(selector)];

// A table's link names the table's state in its query, and the way back restores it.
const cameFrom = new URLSearchParams(location.search);
for (const link of all("a[data-back]")) {
  if (cameFrom.has(link.dataset.back)) link.hash = cameFrom.get(link.dataset.back);
}
for (const link of all("a[data-onward]")) link.search = location.search;

// A print preview may change the medium with no event for printing, or fire both.
function whenPrinting(change) {
  let printing = false;
  const set = (now) => now !== printing && change((printing = now));
  window.addEventListener("beforeprint", () => set(true));
  window.addEventListener("afterprint", () => set(false));
  matchMedia("print").addEventListener("change", (event) => set(event.matches));
}

let folded = [];
whenPrinting((printing) => {
  if (printing) folded = all("details:not([open])");
  folded.forEach((each) => (each.open = printing));
});
