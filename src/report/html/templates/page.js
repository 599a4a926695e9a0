"use strict";
// Searching and sorting. Without this script each list is shown whole.
const FIRST_ROWS = 20;
const collator = new Intl.Collator(undefined, { numeric: true });

function enhance(listing) {
  const table = listing.querySelector("table");
  const search = listing.querySelector("input");
  const showAll = listing.querySelector(".note button");
  const rows = [...table.tBodies];
  // Headings are the same in every row, so only cells are searched; amounts are found with or without commas.
  const plain = text => text.toLowerCase().replaceAll(",", "").replaceAll("\u00a0", " ");
  const cells = row => [...row.querySelectorAll("tr:not(.more) > td")].map(cell => cell.textContent);
  const texts = new Map(rows.map(row => [row, plain(cells(row).join("\n"))]));
  let most = FIRST_ROWS;

  function show() {
    const wanted = plain(search.value.trim());
    const found = rows.filter(row => texts.get(row).includes(wanted));
    const shown = new Set(found.slice(0, most));
    rows.forEach(row => { row.hidden = !shown.has(row); });
    showAll.hidden = shown.size === found.length;
    const among = wanted ? `${found.length} found among the ${rows.length}` : `the ${rows.length}`;
    listing.querySelector("output").value =
      wanted || shown.size < rows.length ? `Showing ${shown.size} of ${among} in this list.` : "";
  }

  function sort(heading) {
    const isNumber = heading.classList.contains("number");
    const order = heading.ariaSort ? (heading.ariaSort === "ascending" ? -1 : 1) : (isNumber ? -1 : 1);
    [...heading.parentNode.cells].forEach(other => { other.ariaSort = null; });
    heading.ariaSort = order > 0 ? "ascending" : "descending";
    rows.sort((...pair) => {
      const [a, b] = pair.map(row => row.rows[0].cells[heading.cellIndex]);
      if (!isNumber) return order * collator.compare(a.textContent, b.textContent);
      // Amounts in different currencies have no order, so each currency stays together.
      return collator.compare(a.dataset.group, b.dataset.group) || order * (a.dataset.number - b.dataset.number);
    });
    table.append(...rows);
    show();
  }

  for (const heading of table.querySelectorAll("[data-sorts]")) {
    const button = document.createElement("button");
    button.append(...heading.childNodes);
    button.addEventListener("click", () => sort(heading));
    heading.append(button);
  }
  search.addEventListener("input", show);
  showAll.addEventListener("click", () => { most = Infinity; show(); });
  search.hidden = false;
  show();
}

document.querySelectorAll(".listing").forEach(enhance);
addEventListener("beforeprint", () => document.querySelectorAll(".folded").forEach(fold => { fold.open = true; }));
