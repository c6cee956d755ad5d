// Numbers for people. Sizes are spelt as in the terminal.

const UNITS = ["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"];

function size(bytes) {
  let unit = 0;
  for (; bytes >= 1024; unit++) bytes /= 1024;
  return `${Number.isInteger(bytes) ? bytes : bytes.toFixed(1)} ${UNITS[unit]}`;
}

const number = new Intl.NumberFormat("en").format;
const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
const sum = (numbers) => numbers.reduce((total, next) => total + next, 0);

function percent(part, whole) {
  const share = (100 * part) / (whole || 1);
  return share > 0 && share < 1 ? "<1%" : `${share.toFixed(0)}%`;
}

/** With enough digits to tell apart times that are `step` microseconds from each other. */
function time(micros, step) {
  const digits = Math.min(6, Math.max(0, Math.ceil(6 - Math.log10(step || 1))));
  const seconds = Number((micros / 1e6).toFixed(digits));
  if (seconds < 600) return `${seconds.toFixed(digits)} s`;
  const [hours, minutes] = [Math.floor(seconds / 3600), Math.floor(seconds / 60) % 60];
  return [hours && `${hours}h`, `${minutes}m`, step < 60e6 && `${(seconds % 60).toFixed(digits)}s`].filter(Boolean).join(" ");
}

/** Something that lasted this long. */
function span(micros) {
  if (micros < 1e3) return `${micros} µs`;
  return micros < 1e6 ? `${(micros / 1e3).toFixed(1)} ms` : time(micros, 1e5);
}

