// The largest allocations as bars over the timeline's stretch, with their uses, so that a late free is plain to see.

const MOST_BARS = 20;
/** So that one line's many allocations do not hide the other lines. */
const BARS_OF_A_HOLDER = 3;

/**
 * Rows of the largest allocations that are live in the stretch, oldest first. One holder's allocations share a row if
 * they are of about one size and never live at the same time.
 */
function barRows(series, [from, to]) {
  const rows = new Map();
  for (const allocation of series.allocations.toSorted((first, second) => second.bytes - first.bytes || first.since - second.since)) {
    const { site, bytes, since, until } = allocation;
    if (since > to || (until ?? Infinity) < from) continue;
    const alike = rows.get(site) ?? rows.set(site, []).get(site);
    const isApart = (other) => (other.until ?? Infinity) <= since || other.since >= (until ?? Infinity);
    const row = alike.find((row) => row[0].bytes <= 2 * bytes && row.every(isApart));
    if (row) row.push(allocation);
    else if (alike.length < BARS_OF_A_HOLDER) alike.push([allocation]);
  }
  const largest = [...rows.values()].flat().sort((first, second) => second[0].bytes - first[0].bytes).slice(0, MOST_BARS);
  const begins = (row) => Math.min(...row.map(({ since }) => since));
  return largest.sort((first, second) => begins(first) - begins(second));
}

function showBars(series, stretch) {
  const [[from, to], { hasUses }] = [stretch, series.view];
  const piece = (tag, start, end) => {
    if (start > to || end < from) return null;
    const [left, right] = [Math.max(from, start), Math.min(to, end)].map((micros) => (100 * (micros - from)) / (to - from));
    const made = element(tag);
    Object.assign(made.style, { left: `${left}%`, width: `${right - left}%` });
    return made;
  };
  // The host can use shared and pinned memory without our seeing it, so that is never drawn as unused.
  const hasKnownUses = ({ uses, kind }) => hasUses && uses.length > 0 && !["host", "shared"].includes(kind);
  const end = ({ until }) => until ?? series.end;
  const pieces = (allocation) => [
    piece(hasKnownUses(allocation) ? "i.unused" : "i", allocation.since, end(allocation)),
    hasKnownUses(allocation) && piece("i", allocation.uses[0][0], allocation.uses.at(-1)[1]),
    ...allocation.uses.map(([start, stop]) => piece("i.use", start, stop)),
  ];
  const remark = (row) => {
    const [largest] = row;
    if (!hasKnownUses(largest)) return hasUses && !largest.uses.length ? "no use seen" : "";
    const [early, late] = [largest.uses[0][0] - largest.since, end(largest) - largest.uses.at(-1)[1]];
    if (Math.max(early, late) < (end(largest) - largest.since) / 4) return "";
    return early > late ? `made ${span(early)} before its first use` : `kept ${span(late)} after its last use`;
  };
  const line = (row) => {
    const [{ site, bytes }] = row;
    const track = element(`div.track.${series.colourOf(site) ?? "plain"}`, row.flatMap(pieces));
    const each = `${row.every((other) => other.bytes === bytes) ? "" : "up to "}${size(bytes)}`;
    const amount = element("b", row.length > 1 ? `${number(row.length)} × ${each}` : each);
    return element("div.lifetime", track, element("div.about", amount, siteLabel(site), element("span.remark", remark(row))));
  };
  const rows = barRows(series, stretch);
  byId("bars").replaceChildren(...(rows.length ? rows.map(line) : [element("p.note", "None of the largest allocations is live here.")]));
  byId("bars-note").textContent = [
    hasUses
      ? "Dark marks are uses by kernels, copies and fills. A bar is hatched before its first use and after its last."
      : "Uses are not shown: the recording lacks some, or is too long. A report of a shorter stretch may have them.",
    `The bars show ${number(sum(rows.map((row) => row.length)))} of the run's ${counted(series.view.allocationCount, "allocation")}: the largest, with up to ${BARS_OF_A_HOLDER} rows for a holder.`,
  ].join(" ");
}
