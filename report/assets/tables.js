// The contents of the three tables. Each is made from a process's series, and a function that gives the chosen moment.

const column = (name, value, show) => ({ name, value, show });
const figure = (name, value, show) => ({ name, value, show, isNumber: true });
const address = (text) => element("span.address", text);
const siteColumn = (series) =>
  column("Call site", (row) => row.site.words, (_, row) => [swatch(series.colourOf(row.site)), siteLabel(row.site)]);
const halves = (...parts) => element("div.halves", parts.map((part) => element("div", part)));

/** What allocations and buffers have in common: `bytes`, `site`, `since`, and `until`, which is null while they live. */
function lifetimes(series, moment, rows, total, noun) {
  const step = (series.whole[1] - series.whole[0]) / 1000;
  const lived = (micros) => (micros === Infinity ? element("span.badge", "live") : span(micros));
  return {
    rows: rows.sort((first, second) => (second.until === null) - (first.until === null) || second.bytes - first.bytes),
    columns: [
      siteColumn(series),
      figure("Size", (row) => row.bytes, size),
      figure("Since", (row) => row.since, (micros) => time(micros, step)),
      figure("Lived", (row) => (row.until ?? Infinity) - row.since, lived),
    ],
    isLive: ({ since, until }, when) => (when === "live" ? until === null : since <= moment().time && (until ?? Infinity) >= moment().time),
    note: rows.length < total ? `The file lacks ${counted(total - rows.length, noun)}: it has the largest live ones, and the largest others.` : "",
  };
}

function siteTable(series, moment) {
  const [rows, measures] = [new Map(), ["allocated", "peak", "end"]];
  for (const measure of measures) {
    for (const group of bySite(series.profile(measure).holdings)) {
      rows.set(group.site, { site: group.site, holdings: group.holdings, ...rows.get(group.site), [measure]: group });
    }
  }
  const bytes = (measure) => (row) => row[measure]?.bytes ?? 0;
  const unlessZero = (show) => (value) => (value ? show(value) : "–");
  const leftOut = Math.max(...measures.map((measure) => series.view.profiles[measure].leftOut));
  return {
    rows: [...rows.values()].sort((first, second) => bytes("peak")(second) - bytes("peak")(first)),
    columns: [
      siteColumn(series),
      figure("At the peak", bytes("peak"), unlessZero(size)),
      figure("At the end", bytes("end"), unlessZero(size)),
      figure("Allocated in total", bytes("allocated"), unlessZero(size)),
      figure("Allocations", (row) => row.allocated?.count ?? 0, unlessZero(number)),
    ],
    matches: (row, word) => row.holdings.some(({ stack }) => stackWords(stack).includes(word)),
    isLive: (row, when) => (when === "live" ? row.end : moment().holdings.some(({ stack }) => stack.site === row.site)),
    open: (row) => stackLists(row.holdings),
    note: leftOut ? `Up to ${counted(leftOut, "small stack")} count only under “smaller stacks”.` : "",
  };
}

/** The address that `word` spells, or null. The kernel's messages write an address with no `0x`, and some split it with `_`. */
function addressIn(word) {
  const digits = word.replaceAll("_", "").match(/^(?:0x([0-9a-f]+)|([0-9a-f]{8,16}))$/);
  return digits && BigInt(`0x${digits[1] ?? digits[2]}`);
}

/** Whether `word` is an address within an allocation. */
function pointsInto(start, bytes, word) {
  const address = start ? addressIn(word) : null;
  return address !== null && address >= BigInt(start) && address - BigInt(start) < bytes;
}

const searchedWords = () => byId("table-search").value.toLowerCase().match(/\S+/g) ?? [];
const isAddressSearched = () => searchedWords().some((word) => addressIn(word) !== null);

/** The allocations of all of a process's views, each once, though the views overlap. */
function everyAllocation({ views }) {
  const all = views.flatMap((view) => view.allocations.map(allocationOf));
  return [...new Map(all.map((one) => [[one.start, one.memory, one.since, one.until].join(), one])).values()];
}

function allocationTable(series, moment) {
  // A reader who has only an address does not know its device, so all views are searched.
  const rows = isAddressSearched() ? everyAllocation(series.process) : [...series.allocations];
  const { allocationCount } = series.view;
  const common = lifetimes(series, moment, rows, allocationCount, "allocation");
  return {
    ...common,
    columns: [
      ...common.columns,
      column("Kind", (row) => row.memory),
      figure("Device", (row) => row.device ?? -1, (device) => (device < 0 ? "–" : device)),
      column("Address", (row) => row.start, address),
    ],
    matches: (row, word) => `${row.start} ${row.memory}`.includes(word) || stackWords(row.stack).includes(word) || pointsInto(row.start, row.bytes, word),
    open: (row) =>
      halves(
        [element("h3", `Thread ${row.thread} allocated ${counted(row.bytes, "byte")}`), stackList(row.stack)],
        row.freed && [element("h3", "Freed by"), stackList(row.freed)],
      ),
  };
}

function bufferTable(series, moment) {
  const { buffers, bufferCount } = series.process;
  const rows = buffers.map(([id, shape, bytes, made, since, until, host, viewCount, views, handles]) => {
    const site = frameAt(made);
    const viewWords = views.map(([id, shape, made]) => `#${id} ${shape} ${frameAt(made).words}`);
    const words = [`#${id}`, shape, site.words, host, ...viewWords, ...handles.flatMap((pair) => pair.slice(0, 2))].join(" ").toLowerCase();
    const [handle, native] = handles.find(([, , isStorage]) => isStorage) ?? [];
    return { id, shape, bytes, site, since, until, host, viewCount, views, handles, handle, native, words };
  });
  const common = lifetimes(series, moment, rows, bufferCount, "buffer");
  const view = ([id, shape, made]) => element("li", element("b", `#${id} ${shape}`), " ", frameInFull(frameAt(made)));
  const handle = ([handle, native, isStorage]) =>
    element("li", address(handle), isStorage ? " storage" : " a view's handle, or host memory", native && [" at ", address(native)]);
  return {
    ...common,
    columns: [
      column("Buffer", (row) => row.id, (id, row) => `#${id} ${row.shape}`),
      ...common.columns,
      figure("Views", (row) => row.viewCount, number),
      column("Handle", (row) => row.handle ?? "", address),
      column("Native pointer", (row) => row.native ?? "", address),
    ],
    matches: (row, word) => row.words.includes(word) || pointsInto(row.native, row.bytes, word),
    open: (row) =>
      halves(
        [
          element("h3", "Made by"),
          stackList({ site: row.site, frames: [row.site] }),
          element("h3", row.views.length < row.viewCount ? `The first ${row.views.length} views` : counted(row.viewCount, "view")),
          element("ol.stack", row.views.map(view)),
        ],
        [
          element("h3", row.handles.length ? "Handles" : "It was never used, and so has no handle"),
          element("ol.stack", row.handles.map(handle), row.host && element("li", address(row.host), " the program's host pointer")),
        ],
      ),
  };
}

const TABLES = { sites: siteTable, allocations: allocationTable, buffers: bufferTable };

