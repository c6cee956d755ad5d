// Who held memory at the chosen moment. It is the timeline's legend too.

const LISTED_HOLDERS = 40;

const swatch = (colour) => element(colour ? `i.swatch.${colour}` : "i.swatch");

function showHolders(series, moment, timeText) {
  const held = bySite(moment.holdings);
  const idle = series.bands.filter((band) => !held.some(({ site }) => site === band.site));
  const row = ({ site, bytes, holdings }) => {
    const amounts = [element("b", size(bytes)), element("span.share", percent(bytes, moment.bytes))];
    const details = element("details", element("summary", swatch(series.colourOf(site)), siteLabel(site), amounts));
    details.addEventListener("toggle", () => details.append(...stackLists(holdings)), { once: true });
    return details;
  };
  const rest = held.slice(LISTED_HOLDERS);
  const { reserved } = moment;
  const panel = element(
    "div",
    element("h3", element("b", size(moment.bytes)), ` live at ${timeText}`, moment.name ? element("span.badge", moment.name) : null),
    held.slice(0, LISTED_HOLDERS).map(row),
    rest.length > 0 && element("p.note", `${size(sum(rest.map(({ bytes }) => bytes)))} at ${counted(rest.length, "more holder")}`),
    idle.map(({ site, colour }) => element("p.key.idle", swatch(colour), siteLabel(site))),
    reserved > 0 && element("p.key", swatch("reserved"), `${size(reserved)} reserved, in use or idle`),
  );
  byId("holders").replaceChildren(panel);
}

