// What ECharts is to draw for a stretch of a process's history. It draws on a canvas, where names are only ever text.

const GRID = { left: 66, right: 18, top: 26, bottom: 26 };
const MARK_LABEL_PIXELS = 76;
const MARKER_PIXELS = 8;

/** The style sheet's colours in the present theme. */
function palette() {
  const probe = document.body.appendChild(element("i"));
  const read = (name) => {
    probe.style.color = `var(--${name})`;
    return [name, getComputedStyle(probe).color];
  };
  const colours = Object.fromEntries([...COLOURS, "other", "reserved", "text", "quiet", "line", "card", "grave", "serious", "accent"].map(read));
  probe.remove();
  return colours;
}

/** Those of `moments` that are in the stretch shown, and at least `micros` from the one before. */
function spacedApart(moments, [from, to], micros) {
  let last = -Infinity;
  return moments.filter(([time]) => time >= from && time <= to && time - last >= micros && (last = time) >= 0);
}

/** The indexes of the samples to draw: in each pixel the highest, the one with most reserved, and the last. */
function visibleSamples(series, [from, to], pixels) {
  const { samples } = series;
  const [first, last] = [series.indexAt(from), series.indexAt(to)];
  const all = Array.from({ length: last + 1 - first }, (_, index) => first + index);
  const columns = Map.groupBy(all, (index) => Math.floor(((samples[index].time - from) * pixels) / (to - from)));
  const most = (indexes, of) => indexes.reduce((best, index) => (samples[index][of] > samples[best][of] ? index : best));
  const chosen = (indexes) => [...new Set([most(indexes, "live"), most(indexes, "reserved"), indexes.at(-1)])].sort((a, b) => a - b);
  return [...columns.values()].flatMap(chosen);
}

function chartOption(series, stretch, pixels) {
  const { view, samples, bands, end } = series;
  const [[from, to], colours] = [stretch, palette()];
  const indexes = visibleSamples(series, stretch, pixels);
  const shown = indexes.map((index) => samples[index]);
  const highest = Math.max(4, ...shown.map(({ live, reserved }) => Math.max(live, reserved)));
  // The line of the device's size is left out where it would squash the chart.
  const capacity = view.capacity <= 4 * highest ? view.capacity : null;
  const top = Math.max(highest, capacity) * 1.08;

  const steps = (values, style) => {
    const points = shown.map(({ time }, index) => [Math.max(from, time), values[index]]);
    points.push([Math.min(to, end), values.at(-1)]);
    return { type: "line", step: "end", data: points, symbol: "none", silent: true, lineStyle: { width: 0 }, ...style };
  };
  // The bands are stacked by hand: each area reaches down to the axis, and the lower bands are painted over it.
  let level = shown.map(() => 0);
  const areas = bands.map(({ bytes, colour }) => {
    level = level.map((below, index) => below + bytes[indexes[index]]);
    return steps(level, { areaStyle: { color: colours[colour], opacity: 1 } });
  });
  const live = shown.map((sample) => sample.live);
  const reserved = shown.map((sample) => sample.reserved);
  const label = { color: colours.quiet, fontSize: 11 };
  const step = (to - from) / 10;
  return {
    animation: false,
    textStyle: { fontFamily: getComputedStyle(document.body).fontFamily },
    grid: GRID,
    xAxis: {
      min: from,
      max: to,
      splitNumber: Math.max(2, Math.floor(pixels / 120)),
      splitLine: { show: false },
      axisLine: { onZero: false, lineStyle: { color: colours.quiet } },
      axisLabel: { ...label, formatter: (micros) => time(micros, step), showMinLabel: false, showMaxLabel: false },
    },
    yAxis: {
      min: 0,
      max: top,
      interval: 2 ** Math.ceil(Math.log2(top / 7)),
      axisLine: { show: false },
      axisTick: { show: false },
      splitLine: { lineStyle: { color: colours.line } },
      axisLabel: { ...label, formatter: size, showMaxLabel: false },
    },
    brush: { xAxisIndex: 0, transformable: false, brushStyle: { color: "rgba(128,128,128,0.25)", borderColor: colours.quiet } },
    toolbox: { show: false },
    series: [
      steps(reserved, { areaStyle: { color: colours.reserved, opacity: 1 }, lineStyle: { width: 0.7, color: colours.quiet } }),
      steps(live, { areaStyle: { color: colours.other, opacity: 1 } }),
      ...areas.reverse(),
      // The outline shows a spike that is narrower than a pixel.
      steps(live, { lineStyle: { width: 0.7, color: colours.text, opacity: shown.length > pixels ? 0.2 : 0.55 } }),
      landmarks(series, stretch, (to - from) / pixels, capacity, colours),
      { id: "chosen", type: "line", data: [] },
    ],
  };
}

/** The peak, failed allocations, marks, gaps and the end. */
function landmarks(series, stretch, microsPerPixel, capacity, colours) {
  const { process, samples, end } = series;
  const [from, to] = stretch;
  const plate = { fontSize: 11, backgroundColor: colours.card, padding: [2, 3], borderRadius: 3, opacity: 1 };
  // ECharts would read a string as a template.
  const label = (text, color, more) => ({ show: !!text, formatter: () => text, color, ...plate, ...more });
  const inward = (time) => (time > (from + to) / 2 ? "left" : "right");

  const marks = spacedApart(series.marks, stretch, MARKER_PIXELS * microsPerPixel);
  // Labels are handed out from the last mark backwards, so that the last one always has its name.
  const mirrored = marks.map((mark) => [from + to - mark[0], mark]).reverse();
  const named = new Set(spacedApart(mirrored, stretch, MARK_LABEL_PIXELS * microsPerPixel).map(([, mark]) => mark));
  const lines = marks.map((mark) => ({
    xAxis: mark[0],
    lineStyle: { color: colours.quiet, type: "dotted", opacity: named.has(mark) ? 0.9 : 0.35 },
    label: label(named.has(mark) && mark[1], colours.quiet, { width: MARK_LABEL_PIXELS - 4, overflow: "truncate", align: "right" }),
  }));
  if (end <= to && process.until === null) {
    // The label runs along the line, since the marks' labels are above the chart.
    const ending = label(process.ending, colours.text, { position: "insideEndBottom" });
    lines.push({ xAxis: end, lineStyle: { color: colours.text, type: "solid" }, label: ending });
  }
  if (capacity) {
    const text = label(`device size ${size(capacity)}`, colours.grave, { position: "insideStartTop" });
    lines.push({ yAxis: capacity, lineStyle: { color: colours.grave, type: "solid", opacity: 0.6 }, label: text });
  }

  const points = spacedApart(series.failures, stretch, MARKER_PIXELS * microsPerPixel).map(([time, bytes, { live }], index) => ({
    coord: [time, live],
    symbol: "diamond",
    symbolSize: 15,
    itemStyle: { color: colours.grave, borderColor: colours.card },
    label: label(index === 0 && `${size(bytes)} refused`, colours.grave, { position: inward(time), offset: [0, 20], fontWeight: "bold" }),
  }));
  if (series.peakIndex >= 0 && series.peakBytes && series.peakTime >= from && series.peakTime <= to) {
    const text = label(`peak ${size(series.peakBytes)}`, colours.text, { position: inward(series.peakTime), offset: [0, -10], fontWeight: "bold" });
    const itemStyle = { color: colours.text, borderColor: colours.card };
    points.push({ coord: [series.peakTime, series.peakBytes], symbol: "circle", symbolSize: 8, itemStyle, label: text });
  }

  // A gap is recorded with the time of its end, so it is shaded back to the sample before it.
  const gaps = spacedApart(process.gaps, [from, Infinity], MARKER_PIXELS * microsPerPixel);
  const unknown = gaps.map(([time], index) => [samples[series.indexAt(time - 1)].time, time, index === 0 && "events lost"]);
  if (process.historyFrom > from) unknown.push([from, process.historyFrom, "no longer stored"]);
  const areas = unknown.filter(([start]) => start <= to).map(([start, stop, text]) => [
    {
      xAxis: Math.max(from, Math.min(start, stop - 3 * microsPerPixel)),
      itemStyle: { color: colours.serious, opacity: 0.35 },
      label: label(text, colours.text, { position: "insideTop" }),
    },
    { xAxis: Math.min(to, stop) },
  ]);
  return {
    id: "landmarks",
    type: "line",
    data: [],
    markLine: { silent: true, symbol: "none", data: lines },
    markPoint: { silent: true, z: 9, data: points },
    markArea: { silent: true, z: 4, data: areas },
  };
}

function chosenOption({ time }) {
  const lineStyle = { color: palette().accent, type: "solid", width: 2 };
  const markLine = { silent: true, symbol: "none", label: { show: false }, lineStyle, data: [{ xAxis: time }] };
  return { series: [{ id: "chosen", markLine }] };
}

