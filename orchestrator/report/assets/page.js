// Tabs, sortable tables and downloads.

for (const link of document.querySelectorAll("figcaption a:not([href])")) {
  link.href = link.closest("figure").querySelector("img").src;
}

const tabs = document.querySelectorAll(".tabs button");
for (const tab of tabs) {
  tab.addEventListener("click", () => {
    tab.closest("section").dataset.view = tab.value;
    for (const each of tabs) each.setAttribute("aria-pressed", each === tab);
  });
}

for (const button of document.querySelectorAll("th button")) {
  button.addEventListener("click", () => sortBy(button.parentElement));
}

/** Empty cells stay last, whichever way the column is sorted. */
function sortBy(heading) {
  const table = heading.closest("table");
  const sign = heading.getAttribute("aria-sort") === "descending" ? 1 : -1;
  table.querySelector("[aria-sort]")?.removeAttribute("aria-sort");
  heading.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
  const compare = heading.classList.contains("number")
    ? (a, b) => a.dataset.value - b.dataset.value
    : (a, b) => a.textContent.localeCompare(b.textContent);
  const cell = (row) => row.cells[heading.cellIndex];
  const [body] = table.tBodies;
  const order = (a, b) => !a.textContent - !b.textContent || sign * compare(a, b) || 0;
  body.append(...[...body.rows].sort((a, b) => order(cell(a), cell(b))));
}
