// One process's history: its samples, and the holders that get a band of their own.

const COLOURS = Array.from({ length: 10 }, (_, index) => `c${index}`);

const holdingOf = ([stack, bytes, count]) => ({ stack: allStacks[stack], bytes, count });

/** Adds what the listed stacks leave of `total`. */
function withRest(holdings, total) {
  const rest = total - sum(holdings.map((holding) => holding.bytes));
  return rest > 0 ? [...holdings, { stack: SMALLER_STACK, bytes: rest }] : holdings;
}

const sampleOf = ([time, live, reserved, held]) => ({ time, live, reserved, held: held.map(holdingOf) });

function allocationOf([start, bytes, kind, device, buffer, thread, since, made, until, freed, useTimes]) {
  const uses = Array.from({ length: useTimes.length / 2 }, (_, index) => useTimes.slice(2 * index, 2 * index + 2));
  const [stack, memory] = [allStacks[made], `${kind}${buffer === null ? "" : ` #${buffer}`}`];
  return { start: start ?? "", bytes, kind, memory, device, thread, since, until, stack, site: stack.site, freed: allStacks[freed], uses };
}

class Series {
  /** `view` is the device, or the kind of memory, that it follows. */
  constructor(process, view) {
    Object.assign(this, { process, view });
    this.samples = view.samples.map(sampleOf);
    if (!this.samples.length) this.samples.push({ time: 0, live: 0, reserved: 0, held: [] });
    this.end = Math.max(process.until ?? process.duration, this.samples.at(-1).time, 1);
    // Each of these is `[time, what, sample]`, with the sample of just that moment.
    [this.marks, this.failures] = [view.marks, view.failures].map((all) => all.map(([what, sample]) => [sample[0], what, sampleOf(sample)]));
    // The profiles are of the whole run, so a report of a stretch goes by its samples.
    this.isWhole = process.since === null && process.until === null;
    this.peakBytes = this.isWhole ? view.profiles.peak.bytes : this.samples.reduce((most, { live }) => Math.max(most, live), 0);
    this.peakIndex = this.samples.findIndex(({ live }) => live === this.peakBytes);
    this.peakTime = this.samples[Math.max(0, this.peakIndex)].time;
    this.allocations = view.allocations.map(allocationOf);
    // Starting the runtime can take longer than all the rest, so the chart begins where something happens.
    const busy = this.samples.find(({ live, reserved }) => live || reserved)?.time ?? 0;
    const first = Math.min(busy, ...[this.marks, this.failures, process.gaps].map((list) => list[0]?.[0] ?? busy));
    const margin = Math.max(10, (this.end - first) / 40);
    this.whole = [Math.max(process.since ?? 0, first - margin), this.end + margin];
    this.bands = this.findBands();
    this.colours = new Map(this.bands.map(({ site, colour }) => [site, colour]));
  }

  colourOf = (site) => this.colours.get(site);

  /** The holders that get a colour, from the bottom up. The steadiest are lowest, so that the others do not make them wave. */
  findBands() {
    const sites = new Map();
    this.samples.forEach(({ held }, index) => {
      for (const { stack, bytes } of held) {
        if (!sites.has(stack.site)) sites.set(stack.site, new Float64Array(this.samples.length));
        sites.get(stack.site)[index] += bytes;
      }
    });
    const blamed = this.process.blamed.map((holder) => allHolders[holder]);
    const bands = [...sites]
      .map(([site, bytes]) => ({ site, bytes, most: bytes.reduce((most, next) => Math.max(most, next)) }))
      .sort((first, second) => blamed.includes(second.site) - blamed.includes(first.site) || second.most - first.most)
      .slice(0, COLOURS.length);
    const shared = data.coloured.map((holder) => allHolders[holder]);
    const spare = COLOURS.filter((_, index) => !bands.some(({ site }) => site === shared[index]));
    for (const band of bands) {
      band.colour = COLOURS[shared.indexOf(band.site)] ?? spare.pop();
      // How many times its own height the band falls in all, and for how many samples it would last at that height.
      band.falls = sum(band.bytes.map((bytes, index) => Math.max(0, (band.bytes[index - 1] ?? 0) - bytes))) / band.most;
      band.lasts = sum(band.bytes) / band.most;
    }
    return bands.sort((first, second) => Math.floor(first.falls / 1.5) - Math.floor(second.falls / 1.5) || second.lasts - first.lasts);
  }

  profile(measure) {
    const { held, bytes, leftOut } = this.view.profiles[measure];
    return { holdings: withRest(held.map(holdingOf), bytes), bytes, leftOut };
  }

  /** The sample that is in force at `time`. */
  indexAt(time) {
    let [low, high] = [0, this.samples.length - 1];
    while (low < high) {
      const middle = (low + high + 1) >> 1;
      if (this.samples[middle].time <= time) low = middle;
      else high = middle - 1;
    }
    return low;
  }

  /** A moment is `{time, index, name, bytes, reserved, holdings}`. */
  moment(index, time = this.samples[index].time, name = "", { live, reserved, held } = this.samples[index]) {
    return { time, index, name, bytes: live, reserved, holdings: withRest(held, live) };
  }

  at(time, name) {
    return this.moment(this.indexAt(time), time, name);
  }

  /** The moment at `time`, or a spike within `reach` of it, since a spike may be too narrow to click on. */
  near(time, reach) {
    const here = this.at(Math.min(this.end, Math.max(0, Math.round(time))));
    const around = this.samples.slice(this.indexAt(time - reach), this.indexAt(time + reach) + 1);
    const highest = around.reduce((best, sample) => (sample.live > best.live ? sample : best));
    if (highest.live <= Math.max(around[0].live, around.at(-1).live)) return here;
    return highest.live === this.peakBytes ? this.peak() : this.moment(this.samples.indexOf(highest));
  }

  /** The peak and the end have whole profiles, with counts. */
  peak() {
    return { ...this.moment(Math.max(0, this.peakIndex), this.peakTime, "Peak"), ...(this.isWhole && this.profile("peak")) };
  }

  last() {
    return { ...this.at(this.end, this.process.running ? "Now" : "End"), ...(this.isWhole && this.profile("end")) };
  }

  /** The exact moment of one of `marks` or `failures`. */
  atLandmark([time, , sample], name) {
    return this.moment(this.indexAt(time), time, name, sample);
  }
}
