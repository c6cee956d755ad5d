// One process's history: its samples, and the holders that get a band of their own.

const COLOURS = Array.from({ length: 10 }, (_, index) => `c${index}`);

const holdingOf = ([stack, bytes, count]) => ({ stack: allStacks[stack], bytes, count });

/** Adds what the listed stacks leave of `total`. */
function withRest(holdings, total) {
  const rest = total - sum(holdings.map((holding) => holding.bytes));
  return rest > 0 ? [...holdings, { stack: SMALLER_STACK, bytes: rest }] : holdings;
}

class Series {
  constructor(process) {
    this.process = process;
    this.samples = process.samples.map(([time, live, reserved, held]) => ({ time, live, reserved, held: held.map(holdingOf) }));
    if (!this.samples.length) this.samples.push({ time: 0, live: 0, reserved: 0, held: [] });
    this.end = Math.max(process.duration, this.samples.at(-1).time, 1);
    // Starting the runtime can take longer than all the rest, so the chart begins where something happens.
    const busy = this.samples.find(({ live, reserved }) => live || reserved)?.time ?? 0;
    const first = Math.min(busy, ...[process.marks, process.failures, process.gaps].map((list) => list[0]?.[0] ?? busy));
    const margin = Math.max(10, (this.end - first) / 40);
    this.whole = [Math.max(0, first - margin), this.end + margin];
    this.bands = this.findBands();
    this.colours = new Map(this.bands.map(({ site, colour }) => [site, colour]));
  }

  colourOf = (site) => this.colours.get(site);

  /** From the bottom up, the steadiest first: what comes and goes must not shake what stays. */
  findBands() {
    const sites = new Map();
    this.samples.forEach(({ held }, index) => {
      for (const { stack, bytes } of held) {
        if (!sites.has(stack.site)) sites.set(stack.site, new Float64Array(this.samples.length));
        sites.get(stack.site)[index] += bytes;
      }
    });
    const accused = this.process.accused.map((holder) => allHolders[holder]);
    const bands = [...sites]
      .map(([site, bytes]) => ({ site, bytes, most: Math.max(...bytes) }))
      .sort((first, second) => accused.includes(second.site) - accused.includes(first.site) || second.most - first.most)
      .slice(0, COLOURS.length);
    const shared = data.coloured.map((holder) => allHolders[holder]);
    const spare = COLOURS.filter((_, index) => !bands.some(({ site }) => site === shared[index]));
    for (const band of bands) {
      band.colour = COLOURS[shared.indexOf(band.site)] ?? spare.pop();
      band.falls = sum(band.bytes.map((bytes, index) => Math.max(0, (band.bytes[index - 1] ?? 0) - bytes))) / band.most;
      band.lasts = sum(band.bytes) / band.most;
    }
    return bands.sort((first, second) => Math.floor(first.falls / 1.5) - Math.floor(second.falls / 1.5) || second.lasts - first.lasts);
  }

  profile(measure) {
    const { held, bytes, leftOut } = this.process.profiles[measure];
    return { holdings: withRest(held.map(holdingOf), bytes), bytes, leftOut };
  }

  /** The sample that is in force at `time`. */
  indexAt(time) {
    return Math.max(0, this.samples.findLastIndex((sample) => sample.time <= time));
  }

  /** A moment is `{time, index, name, bytes, holdings}`. */
  moment(index, time = this.samples[index].time, name = "") {
    const { live, held } = this.samples[index];
    return { time, index, name, bytes: live, holdings: withRest(held, live) };
  }

  at(time, name) {
    return this.moment(this.indexAt(time), time, name);
  }

  /** Within `reach` of `time` a spike wins, since it may be too narrow to hit. */
  near(time, reach) {
    const here = this.at(Math.min(this.end, Math.max(0, Math.round(time))));
    const around = this.samples.slice(this.indexAt(time - reach), this.indexAt(time + reach) + 1);
    const highest = around.reduce((best, sample) => (sample.live > best.live ? sample : best));
    if (highest.live <= Math.max(around[0].live, around.at(-1).live)) return here;
    return highest.live === this.process.peakBytes ? this.peak() : this.moment(this.samples.indexOf(highest));
  }

  /** The peak and the end have whole profiles, with counts. */
  peak() {
    const { peakTime, peakBytes } = this.process;
    const index = this.samples.findIndex(({ live }) => live === peakBytes);
    return { ...this.moment(index < 0 ? this.indexAt(peakTime) : index, peakTime, "Peak"), ...this.profile("peak") };
  }

  last() {
    return { ...this.at(this.end, this.process.running ? "Now" : "End"), ...this.profile("end") };
  }

  /** A mark may lie between two samples. The nearest with its bytes stands for it, if there is one. */
  mark([time, name, bytes]) {
    const before = this.indexAt(time);
    const index = [before, before + 1, before - 1].find((index) => this.samples[index]?.live === bytes) ?? before;
    return this.moment(index, time, name);
  }
}

