// The page's data, and its frames and stacks.

const data = JSON.parse(byId("data").textContent);

function makeFrame(name, place, source) {
  return { name, place, source, shortPlace: place.split("/").pop(), words: `${name} ${place}`.toLowerCase() };
}

const NO_STACK = makeFrame("", "no stack");
/** Stands for the stacks that are too small to be in the data. */
const SMALLER = makeFrame("", "smaller stacks");
const SMALLER_STACK = { site: SMALLER, frames: [SMALLER] };

const allFrames = data.places.frames.map(([[name, place], source]) => makeFrame(name, place, source));
const frameAt = (index) => allFrames[index] ?? NO_STACK;
/** A holder is a line, or one part of a line. It reads like its call site's frame, with the part after it. */
const allHolders = data.places.holders.map(([callSite, label, part, purpose]) => {
  const frame = frameAt(callSite);
  return label || part ? { ...frame, frame, label, part, purpose, words: `${label} ${frame.words} ${part}`.toLowerCase() } : frame;
});
/** A holder's stack with no frames stands for those of its stacks that are too small to be in the data. */
const allStacks = data.places.stacks.map(([holder, frames]) => {
  const site = allHolders[holder];
  const alone = site === NO_STACK ? [NO_STACK] : [site.frame ?? site, SMALLER];
  return { site, frames: frames.length ? frames.map(frameAt) : alone };
});

const stackWords = (stack) => (stack.words ??= stack.frames.map((frame) => frame.words).join(" "));

function siteLabel(frame) {
  const label = element("span.site", element("span.function", frame.name), " ", element("span.place", frame.shortPlace));
  if (frame.label) label.prepend(element("b", `${frame.label}: `));
  if (frame.part) label.append(" ", element("span.place.part", frame.part));
  return Object.assign(label, { title: [frame.name, frame.place, frame.part ?? ""].join(" ").trim() });
}

function frameInFull(frame) {
  const source = frame.source ? element("code", frame.source) : null;
  return [element("span.function", frame.name), " ", element("span.place", frame.place), source];
}

const UNFOLDED_FRAMES = 2;

/** The frames below the call site are folded away, unless they are few. */
function stackList({ site: holder, frames }) {
  const site = holder.frame ?? holder;
  const items = frames.map((frame) => element(frame === site ? "li.call-site" : "li", frameInFull(frame)));
  const within = frames.indexOf(site);
  if (within > UNFOLDED_FRAMES) {
    const summary = element("summary", `${within} frames in libraries and wrappers`);
    items.unshift(element("li", element("details", summary, element("ol", items.splice(0, within)))));
  }
  return element("ol.stack", items);
}

/** A holding is `{stack, bytes, count}`. Gives `{site, bytes, count, holdings}` for each holder, largest first. */
function bySite(holdings) {
  const sites = new Map();
  for (const holding of holdings) {
    const { site } = holding.stack;
    if (!sites.has(site)) sites.set(site, { site, bytes: 0, count: 0, holdings: [] });
    const group = sites.get(site);
    group.bytes += holding.bytes;
    group.count += holding.count ?? 0;
    group.holdings.push(holding);
  }
  return [...sites.values()].sort((first, second) => second.bytes - first.bytes);
}

const STACKS_OF_A_SITE = 5;

/** The ways in which a holder's line was reached. `holdings` are largest first. */
function stackLists(holdings) {
  const heading = ({ bytes, count }) => size(bytes) + (count ? ` in ${counted(count, "allocation")}` : "");
  const lists = holdings.slice(0, STACKS_OF_A_SITE).flatMap((one) => [element("h3", heading(one)), stackList(one.stack)]);
  const rest = holdings.length - STACKS_OF_A_SITE;
  return rest > 0 ? [...lists, element("p.note", `The flame graph has ${counted(rest, "more stack")}.`)] : lists;
}

