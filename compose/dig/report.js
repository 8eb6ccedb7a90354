// Sorts and filters all of `rows`, and draws a page of them: a browser cannot lay out 100,000.
const table = document.getElementById("anomalies");
const search = document.getElementById("search");
const more = document.getElementById("more");
const headings = [...table.tHead.rows[0].cells];
const collator = new Intl.Collator(undefined, { numeric: true });
let limit = pageSize;

function draw() {
  const wanted = search.value.toLowerCase();
  const matching = wanted ? rows.filter((row) => row.join(" ").toLowerCase().includes(wanted)) : rows;
  const body = document.createElement("tbody");
  for (const row of matching.slice(0, limit)) {
    const line = body.appendChild(document.createElement("tr"));
    for (const value of row) {
      const cell = line.appendChild(document.createElement("td"));
      cell.textContent = value ?? "";
      if (typeof value === "number") cell.className = "number";
    }
  }
  table.tBodies[0].replaceWith(body);
  more.hidden = matching.length <= limit;
  document.getElementById("shown").textContent =
    `${body.rows.length.toLocaleString()} of ${rows.length.toLocaleString()} shown`;
}

headings.forEach((heading, column) => {
  heading.addEventListener("click", () => {
    const sign = heading.ariaSort === "ascending" ? -1 : 1;
    headings.forEach((other) => (other.ariaSort = null));
    heading.ariaSort = sign > 0 ? "ascending" : "descending";
    rows.sort(({ [column]: a }, { [column]: b }) => {
      if (a === null || b === null) return (a === null) - (b === null);
      return sign * (typeof a === "number" && typeof b === "number" ? a - b : collator.compare(a, b));
    });
    draw();
  });
});
search.addEventListener("input", draw);
// Paper gets everything: every row, whatever the filter, and every folded part.
let onScreen;
addEventListener("beforeprint", () => {
  onScreen = { limit, filter: search.value, folded: [...document.querySelectorAll("details:not([open])")] };
  onScreen.folded.forEach((part) => (part.open = true));
  [limit, search.value] = [rows.length, ""];
  draw();
});
addEventListener("afterprint", () => {
  onScreen.folded.forEach((part) => (part.open = false));
  [limit, search.value] = [onScreen.limit, onScreen.filter];
  draw();
});
more.addEventListener("click", () => {
  limit += pageSize;
  draw();
});
draw();
