// One carriage against time. Each has a row, since on a long job one's trace would cover the others'.

const TIME_STEPS_S = [1, 2, 5, 10, 30, 60, 120, 300, 600, 1800, 3600];

const QUANTITIES = {
  Height: () => ({
    meaning: "Of each carriage, in mm. Dashed: its switch.",
    series: heights,
    limits: job.towers.map((tower) => tower.top_mm),
  }),
  Speed: () => ({
    meaning: "Of each carriage, in mm/s. Dashed: the limit.",
    series: TOWERS.map((name) => samples[`speed_${name}`]),
    limits: TOWERS.map(() => job.max_carriage_speed_mm_s),
    isStepped: true,
  }),
  Headroom: () => ({
    meaning: "How far each carriage is below its switch, in mm. Dashed: none left.",
    series: job.towers.map((tower, i) => heights[i].map((mm) => tower.top_mm - mm)),
    limits: [0, 0, 0],
  }),
};

function visibleSamples() {
  const [start, end] = state.times;
  return [Math.max(firstAtLeast(samples.time_s, start) - 1, 0), Math.min(firstAtLeast(samples.time_s, end) + 1, job.count)];
}

// The rows share one scale. Limits far from a zoomed trace would flatten it, so then they are left out.
function valueRange() {
  const [first, after] = visibleSamples();
  const { series, limits, isStepped } = state.quantity;
  let [low, high] = [Infinity, -Infinity];
  for (const values of series) {
    for (let i = first; i < after; i++) {
      if (values[i] < low) low = values[i];
      if (values[i] > high) high = values[i];
    }
  }
  if (low > high) [low, high] = [0, Math.max(...limits) || domeTopMm];
  const reach = after - first === job.count ? Infinity : (high - low) / 2 + 5;
  const near = limits.filter((limit) => limit > low - reach && limit < high + reach);
  [low, high] = [Math.min(low, ...near), Math.max(high, ...near)];
  // A refused move near a level rod has any speed at all.
  if (isStepped) [low, high] = [0, Math.min(high, 1.5 * limits[0])];
  const margin = (high - low) * 0.08 || 1;
  return [low - margin, high + margin];
}

class Chart extends Plot {
  constructor(tower) {
    super(`chart-${TOWERS[tower]}`, [56, 4, 12, tower === 2 ? 19 : 3]);
    this.tower = tower;
  }

  px(time) { return this.left + ((time - state.times[0]) * this.width) / (state.times[1] - state.times[0]); }
  py(value) { return this.top + ((this.range[1] - value) * this.height) / (this.range[1] - this.range[0]); }
  timeAt(x) { return state.times[0] + ((x - this.left) * (state.times[1] - state.times[0])) / this.width; }
  upright(context, time, tone, style) { this.line(context, [[this.px(time), 0], [this.px(time), this.top + this.height]], tone, style); }

  draw() {
    this.measure();
    this.range = this.tower ? charts[0].range : valueRange();
    const [start, end] = state.times;
    const least = (end - start) / (this.width / 90);
    const step = least < 0.5 ? niceStep(least, 1) : TIME_STEPS_S.find((each) => each >= least) ?? 3600 * niceStep(least / 3600, 1);
    const decimals = clamp(Math.ceil(-Math.log10(step) - 1e-9), 0, 4);
    const middle = [12, this.top + this.height / 2];
    this.dot(this.base, middle, TOWERS[this.tower], 9);
    this.text(this.base, TOWERS[this.tower], middle, "card");
    this.axes(
      multiples(start, end, step).map((time) => [this.px(time), this.tower === 2 ? clock(time, decimals) : ""]),
      multiples(...this.range, niceStep(this.range[1] - this.range[0], Math.max(this.height / 12, 2))).map((value) => [this.py(value), plain(value)]),
    );
    this.trace(state.quantity.series[this.tower]);
    const limit = this.py(state.quantity.limits[this.tower]);
    this.line(this.base, [[0, limit], [this.left + this.width, limit]], "soft", { dash: [5, 4] });
    for (const { severity, spot } of marked) this.upright(this.base, spot.time, severity, { width: 1.5 });
  }

  // Samples that share a column of pixels become one bar from their least to their greatest.
  trace(values) {
    const [first, after] = visibleSamples();
    const times = samples.time_s;
    const [bars, line] = [new Path2D(), new Path2D()];
    for (let i = first; i < after; ) {
      const [start, x] = [i, this.px(times[i])];
      const nextTime = this.timeAt(Math.floor(x) + 1);
      let [low, high] = [Infinity, -Infinity];
      do {
        if (values[i] < low) low = values[i];
        if (values[i] > high) high = values[i];
      } while (++i < after && times[i] < nextTime);
      if (high >= low) bars.rect(Math.floor(x), this.py(high) - 0.5, 1, this.py(low) - this.py(high) + 1);
      const before = this.px(times[start - 1]);
      if (start === first || Number.isNaN(values[start - 1] + values[start])) continue;
      line.moveTo(before, this.py(values[start - 1]));
      if (state.quantity.isStepped) line.lineTo(before, this.py(values[start]));
      line.lineTo(x, this.py(values[start]));
    }
    const tone = colour(TOWERS[this.tower]);
    Object.assign(this.base, { fillStyle: tone, strokeStyle: tone, lineWidth: 1.2 }).fill(bars);
    this.base.stroke(line);
  }

  drawOverlay() {
    this.clearOverlay();
    if (state.hovered) this.upright(this.over, state.hovered.time, "ink", { dash: [2, 3] });
    if (job.count) this.upright(this.over, state.cursor.time, "ink");
  }

  // A column of pixels may hold thousands of samples. The pointer's height chooses among them, so a peak can be hit.
  spotAt(x, y) {
    if (!job.count) return null;
    const [first, after] = [firstAtLeast(samples.time_s, this.timeAt(x - 1.5)), firstAtLeast(samples.time_s, this.timeAt(x + 1.5))];
    if (after - first < 3) return spotAtTime(this.timeAt(x));
    const off = (i) => Math.abs(this.py(state.quantity.series[this.tower][i]) - y);
    let best = first;
    for (let i = first; i < after; i++) if (off(i) < off(best)) best = i;
    return spotOn(best);
  }

  zoom(x, y, factor) {
    const time = this.timeAt(x);
    showTimes(...state.times.map((edge) => time + (edge - time) * factor));
  }

  pan(dx) { showTimes(this.timeAt(this.left - dx), this.timeAt(this.left + this.width - dx)); }
  zoomOut() { showTimes(0, Infinity); }
}
