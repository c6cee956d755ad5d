// The timeline's state and controls: which stretch is shown, and which moment is chosen.

const CLICK_PIXELS = 4;
const NARROWEST_MICROS = 10;

class Timeline {
  box = byId("chart");
  chart = echarts.init(this.box);
  tip = this.box.appendChild(element("div.tip"));

  constructor(onChoose) {
    this.onChoose = onChoose;
    this.followPointer();
    const step = (samples) => (event) => {
      const index = this.moment.index + samples * (event.shiftKey ? 20 : 1);
      this.choose(this.series.moment(Math.max(0, Math.min(this.series.samples.length - 1, index))));
    };
    const centre = () => (this.isInSight(this.moment) ? this.moment.time : sum(this.stretch) / 2);
    const [zoomIn, zoomOut] = [0.5, 2].map((factor) => () => this.zoomAround(centre(), factor));
    const reset = () => this.zoom(this.series.whole);
    onKeys(this.box, {
      ArrowLeft: step(-1),
      ArrowRight: step(1),
      Home: step(-Infinity),
      End: () => this.choose(this.series.last()),
      p: () => this.choose(this.series.peak()),
      "+": zoomIn,
      "=": zoomIn,
      "-": zoomOut,
      0: reset,
    });
    [byId("zoom-in").onclick, byId("zoom-out").onclick, byId("zoom-reset").onclick] = [zoomIn, zoomOut, reset];
    this.box.ondblclick = reset;
    byId("go-to").onchange = ({ target }) => this.choose(this.places[target.selectedIndex - 1][1](), target.selectedIndex);
    document.addEventListener("theme", () => this.draw());
    new ResizeObserver(() => {
      if (this.box.clientWidth === this.chart.getWidth()) return;
      this.chart.resize();
      this.draw();
    }).observe(this.box);
  }

  get pixels() {
    return Math.max(1, this.chart.getWidth() - GRID.left - GRID.right);
  }

  get microsPerPixel() {
    return (this.stretch[1] - this.stretch[0]) / this.pixels;
  }

  isInSight({ time }) {
    return time >= this.stretch[0] && time <= this.stretch[1];
  }

  followPointer() {
    const under = ({ offsetX, offsetY }) => {
      if (!this.chart.containPixel("grid", [offsetX, offsetY])) return null;
      const [time, bytes] = this.chart.convertFromPixel("grid", [offsetX, offsetY]);
      return { moment: this.series.near(time, CLICK_PIXELS * this.microsPerPixel), bytes };
    };
    const canvas = this.chart.getZr();
    canvas.on("click", (event) => under(event) && this.choose(under(event).moment));
    canvas.on("mousemove", (event) => this.showTip(under(event), event));
    canvas.on("globalout", () => this.showTip(null));
    this.chart.on("brushEnd", ({ areas }) => {
      const range = areas[0]?.coordRange;
      this.chart.dispatchAction({ type: "brush", areas: [] });
      if (range && range[1] - range[0] > CLICK_PIXELS * this.microsPerPixel) this.zoom(range);
    });
  }

  showTip(pointed, event) {
    this.tip.style.display = pointed ? "block" : "none";
    if (!pointed) return;
    const { moment, bytes } = pointed;
    let level = 0;
    const band = this.series.bands.find((band) => (level += band.bytes[moment.index]) >= bytes);
    const site = band && element("div", swatch(band.colour), element("b", size(band.bytes[moment.index])), " ", siteLabel(band.site));
    this.tip.replaceChildren(element("div", element("b", size(moment.bytes)), ` live at ${this.timeOf(moment.time)}`), site ?? "");
    const left = Math.max(0, Math.min(event.offsetX + 14, this.box.clientWidth - this.tip.offsetWidth));
    Object.assign(this.tip.style, { left: `${left}px`, top: `${event.offsetY + 18}px` });
  }

  timeOf(micros) {
    return time(micros, this.microsPerPixel * CLICK_PIXELS);
  }

  show(series) {
    const { process } = (this.series = series);
    this.stretch = series.whole;
    const named = (name, micros, find) => [`${name}, ${this.timeOf(micros)}`, find];
    this.places = [
      named("Peak", series.peakTime, () => series.peak()),
      named(process.running ? "Now" : "End", series.end, () => series.last()),
      ...series.failures.map((it) => named(`${size(it[1])} refused`, it[0], () => series.atLandmark(it, "Failed allocation"))),
      ...process.gaps.map(([time, what]) => named(what, time, () => series.at(time, "Gap"))),
      ...series.marks.map((it) => named(it[1], it[0], () => series.atLandmark(it, it[1]))),
    ];
    const prompt = Object.assign(new Option("Go to…"), { disabled: true });
    byId("go-to").replaceChildren(prompt, ...this.places.map(([name]) => new Option(name)));
    byId("timeline-note").textContent = timelineNote({ ...process, ...series.view });
    this.moment = series.peak();
    this.zoom(series.whole);
    this.choose(this.moment, 1);
  }

  zoomAround(time, factor) {
    const width = (this.stretch[1] - this.stretch[0]) * factor;
    this.zoom([time - width / 2, time + width / 2]);
  }

  zoom([from, to]) {
    const [first, last] = this.series.whole;
    const width = Math.min(last - first, Math.max(NARROWEST_MICROS, to - from));
    from = Math.max(first, Math.min(last - width, from));
    this.stretch = [from, from + width];
    byId("stretch").value = this.stretch.map((micros) => this.timeOf(micros)).join(" to ");
    this.draw();
    showBars(this.series, this.stretch);
    this.offerMoreDetail();
  }

  /** Once the zoom makes single samples visible, shows the command for a report of just this stretch. */
  offerMoreDetail() {
    const { process, view, end } = this.series;
    const [from, to] = this.stretch.map((micros) => `${(Math.min(end, micros) / 1e6).toFixed(6)}s`);
    const flags = [view.device !== null && `--device ${view.device}`, view.kind && `--kind ${view.kind}`].filter(Boolean);
    byId("closer").hidden = view.interval <= Math.max(1, CLICK_PIXELS * this.microsPerPixel);
    byId("closer").querySelector("code").textContent = ["syclscope report", process.pid, ...flags, "--since", from, "--at", to].join(" ");
  }

  draw() {
    this.chart.setOption(chartOption(this.series, this.stretch, this.pixels), { notMerge: true, lazyUpdate: true });
    this.chart.setOption(chosenOption(this.moment));
    this.chart.dispatchAction({ type: "takeGlobalCursor", key: "brush", brushOption: { brushType: "lineX" } });
  }

  /** `place` is its entry in the list of moments, if it was picked there. */
  choose(moment, place = 0) {
    this.moment = moment;
    byId("go-to").selectedIndex = place;
    if (!this.isInSight(moment)) this.zoomAround(moment.time, 1);
    else this.chart.setOption(chosenOption(moment));
    const when = this.timeOf(moment.time);
    showHolders(this.series, moment, when);
    const ariaValueText = `${size(moment.bytes)} live at ${when}`;
    Object.assign(this.box, { ariaValueMin: 0, ariaValueMax: this.series.end, ariaValueNow: moment.time, ariaValueText });
    this.onChoose(moment);
  }
}

function timelineNote({ interval, samples, sampleCount, marks, markCount, failures, failureCount, historyFrom }) {
  const part = (which, kept, all, noun) => kept.length < all && `Here are ${which}${number(kept.length)} of ${counted(all, noun)}.`;
  return [
    interval > 1 && `Each ${span(interval)} is sampled at its highest moment and at its end. The peak, failures and marks are exact.`,
    part("", samples, sampleCount, "sample"),
    part("", marks, markCount, "mark"),
    part("the first ", failures, failureCount, "failed allocation"),
    historyFrom > 0 && `What happened before ${time(historyFrom, 1e4)} is no longer stored.`,
  ].filter(Boolean).join(" ");
}

