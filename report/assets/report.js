// Starts the report, and keeps its parts on one process and one moment.

function startReport() {
  const [flame, table] = [new Flame(), new Table()];
  const timeline = new Timeline(() => {
    if (chosen("measure") === "moment") showFlame();
    if (byId("table-filter").value === "moment" && table.content) table.select();
  });

  function showFlame() {
    const [{ series, moment }, measure] = [timeline, chosen("measure")];
    const { holdings, leftOut } = measure === "moment" ? moment : series.profile(measure);
    const empty = measure === "allocated" ? "Nothing was allocated." : "Nothing was live then.";
    flame.show({ holdings, leftOut, empty, colourOf: series.colourOf });
  }

  function showTable() {
    table.show(TABLES[chosen("which-table")](timeline.series, () => timeline.moment));
  }

  function show({ id, viewLabel }) {
    const process = data.processes.find((process) => process.id === id) ?? data.processes[0];
    const view = process.views.find(({ label }) => label === viewLabel) ?? process.views[0];
    byId("process").value = process.id;
    byId("view").replaceChildren(...process.views.map(({ label }) => new Option(label, label, false, label === view.label)));
    for (const heading of document.querySelectorAll(".of-view")) heading.textContent = view.label;
    timeline.show(new Series(process, view));
    showFlame();
    showTable();
    for (const part of document.querySelectorAll("[data-only-for]")) part.hidden = part.dataset.onlyFor !== process.id;
    for (const link of document.querySelectorAll("[data-process]")) link.ariaCurrent = link.dataset.process === process.id;
  }

  /** The choice is stored in the browser's history, so that a reload or the Back button restores it. */
  function choose(id, viewLabel) {
    unlessSandboxed(() => history.replaceState({ id, viewLabel }, ""));
    show({ id, viewLabel });
  }

  let wasAddress = false;
  function search() {
    const isAddress = isAddressSearched();
    // The table of call sites has no addresses, so look among the allocations.
    if (isAddress && chosen("which-table") === "sites") document.querySelector("#which-table [value=allocations]").checked = true;
    if (isAddress || wasAddress) showTable();
    else table.select();
    wasAddress = isAddress;
  }

  const inOrder = data.processes.toSorted((first, second) => first.label.localeCompare(second.label, "en", { numeric: true }));
  byId("process").append(...inOrder.map(({ label, id }) => new Option(label, id)));
  byId("process").onchange = ({ target }) => choose(target.value);
  byId("view").onchange = ({ target }) => choose(byId("process").value, target.value);
  for (const link of document.querySelectorAll("[data-process]")) link.onclick = () => choose(link.dataset.process);
  byId("measure").onchange = showFlame;
  byId("which-table").onchange = showTable;
  byId("table-search").oninput = search;
  show(history.state ?? {});
}

/** For the table of processes, which is plain HTML. A cell with a size has its bytes in a `data` element. */
function makeSortable(table) {
  const [headings, body] = [[...table.tHead.rows[0].cells], table.tBodies[0]];
  const collator = new Intl.Collator("en", { numeric: true });
  for (const heading of headings.filter(({ cellIndex }) => !body.rows[0].cells[cellIndex].querySelector("svg, .bar"))) {
    const value = ({ cells }) => cells[heading.cellIndex].querySelector("data")?.value ?? cells[heading.cellIndex].textContent;
    const sort = () => {
      const isDescending = heading.ariaSort ? heading.ariaSort === "ascending" : heading.classList.contains("number");
      for (const other of headings) other.ariaSort = null;
      heading.ariaSort = isDescending ? "descending" : "ascending";
      body.append(...[...body.rows].sort((first, second) => (isDescending ? -1 : 1) * collator.compare(value(first), value(second))));
    };
    heading.replaceChildren(button("button", sort, heading.textContent));
  }
}

for (const table of document.querySelectorAll("#processes table")) makeSortable(table);
if (data.processes.length) startReport();
performance.mark("ready");
