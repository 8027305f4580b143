// The job's samples, unpacked from the page. Text from the job only ever goes into text nodes.
// Segment i runs from sample i - 1 to sample i. A spot is a share of the way along a segment.

const byId = (id) => document.getElementById(id);
const clamp = (value, low, high) => Math.min(Math.max(value, low), high);
const job = JSON.parse(byId("data").textContent);
const TOWERS = ["a", "b", "c"];
const [TRAVEL, EXTRUDE, JUMP] = [0, 1, 2];
const COLUMN_TYPES = { line: Int32Array, layer: Int32Array, stroke: Uint8Array, refused: Uint8Array, time_s: Float64Array };

async function inflate(block) {
  const text = atob(block.textContent);
  const packed = new Uint8Array(text.length);
  for (let i = 0; i < text.length; i++) packed[i] = text.charCodeAt(i);
  return new Response(new Blob([packed]).stream().pipeThrough(new DecompressionStream("deflate"))).arrayBuffer();
}

// A column is four planes of bytes, which hold zigzag-coded differences of whole units.
function unpackColumn(bytes, unit, values) {
  const count = values.length;
  for (let i = 0, whole = 0; i < count; i++) {
    const code = bytes[i] | (bytes[i + count] << 8) | (bytes[i + 2 * count] << 16) | (bytes[i + 3 * count] << 24);
    whole = (whole + ((code >>> 1) ^ -(code & 1))) | 0;
    values[i] = whole * unit;
  }
}

async function unpackSamples() {
  const units = Object.entries(job.units);
  const columns = Object.fromEntries(units.map(([name]) => [name, new (COLUMN_TYPES[name] ?? Float32Array)(job.count)]));
  let first = 0;
  for (const block of document.querySelectorAll("script.samples")) {
    const bytes = new Uint8Array(await inflate(block));
    const count = bytes.length / 4 / units.length;
    units.forEach(([name, unit], column) => {
      unpackColumn(bytes.subarray(4 * column * count), unit, columns[name].subarray(first, first + count));
    });
    first += count;
    block.remove();
  }
  return columns;
}

const samples = await unpackSamples();
const totalS = Math.max(samples.time_s.at(-1) ?? 0, 0.001);

// Text is unpacked a block at a time, when a line of it is first asked for.
const textBlocks = [...document.querySelectorAll("script[data-first-line]")];
const MOST_CHARACTERS = 400;
const unpackedTexts = new Map();

async function lineText(line) {
  const block = textBlocks.findLast((each) => Number(each.dataset.firstLine) <= line);
  if (!block) return "";
  if (!unpackedTexts.has(block)) {
    unpackedTexts.set(block, inflate(block).then((bytes) => new TextDecoder().decode(bytes).split("\n")));
  }
  const text = (await unpackedTexts.get(block))[line - Number(block.dataset.firstLine)].trim();
  return text.length > MOST_CHARACTERS ? `${text.slice(0, MOST_CHARACTERS)}…` : text;
}

// The index of the first of some ascending values that is at least `value`.
function firstAtLeast(values, value) {
  let [low, high] = [0, values.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (values[middle] < value) low = middle + 1;
    else high = middle;
  }
  return low;
}

// NaN where the rod cannot reach.
function carriageMm(tower, x, y, z) {
  return z + Math.sqrt(tower.rod_mm ** 2 - (x - tower.x_mm) ** 2 - (y - tower.y_mm) ** 2);
}

function column(valueAt) {
  const values = new Float32Array(job.count);
  for (let i = 0; i < values.length; i++) values[i] = valueAt(i);
  return values;
}

const heights = job.towers.map((tower) => column((i) => carriageMm(tower, samples.x[i], samples.y[i], samples.z[i])));
const flowAt = (i) => samples.speed[i] * samples.feed_ratio[i] * job.filament_area_mm2;

const objectNames = [...new Set(job.objects.map(([, name]) => name))].filter((name) => name !== null);
const objectTimes = job.objects.map(([time]) => time);
const objectAt = (i) => job.objects[firstAtLeast(objectTimes, samples.time_s[i] - 0.0005) - 1]?.[1] ?? null;

// Purge lines may count as layers until the slicer's own count starts again from 1.
const ascendingLayers = samples.layer.slice();
for (let i = job.count - 2; i >= 0; i--) ascendingLayers[i] = Math.min(ascendingLayers[i], ascendingLayers[i + 1]);

const layerRange = (layer) =>
  layer ? [firstAtLeast(ascendingLayers, layer), firstAtLeast(ascendingLayers, layer + 1)] : [0, job.count];

// The last segment of a layer that prints, or else its last of any kind.
function lastPrinted(layer) {
  const [first, after] = layerRange(layer);
  const last = samples.stroke.subarray(first, after).lastIndexOf(EXTRUDE);
  return last < 0 ? after - 1 : first + last;
}

const layerZ = (layer) => samples.z[lastPrinted(layer)] ?? 0;

// The least and the greatest of a value over the segments that print, or over all if none does.
function printedRange(valueAt) {
  const stroke = samples.stroke.includes(EXTRUDE) ? EXTRUDE : TRAVEL;
  let [low, high] = [Infinity, -Infinity];
  for (let i = 1; i < job.count; i++) {
    if (samples.stroke[i] !== stroke) continue;
    const value = valueAt(i);
    if (value < low) low = value;
    if (value > high) high = value;
  }
  return low <= high ? [low, high] : [0, 0];
}

const segmentStart = (index) => (samples.stroke[index] === JUMP ? index : index - 1);

function spotOn(index, share = 1) {
  if (!(index >= 0 && index < job.count)) return { index: null, share, time: 0, position: job.home_mm };
  const between = (values) => values[index] + (share - 1) * (values[index] - values[segmentStart(index)]);
  return { index, share, time: between(samples.time_s), position: [samples.x, samples.y, samples.z].map(between) };
}

function spotAtTime(time) {
  const index = Math.min(firstAtLeast(samples.time_s, time), job.count - 1);
  const start = samples.time_s[segmentStart(index)];
  return spotOn(index, clamp((time - start) / (samples.time_s[index] - start), 0, 1) || 0);
}

// The share of a segment at which it is nearest to a point, in any number of dimensions, and how near.
function nearestShare(start, end, point) {
  const dot = (ends) => start.reduce((sum, from, axis) => sum + (end[axis] - from) * (ends[axis] - from), 0);
  const share = dot(end) ? clamp(dot(point) / dot(end), 0, 1) : 1;
  return { share, distance: Math.hypot(...start.map((from, axis) => from + share * (end[axis] - from) - point[axis])) };
}

// Where a finding, a pause or a least headroom is. A line may make many moves, or none.
function locate({ line, layer, time_s: time, position, kind, tower }) {
  const after = firstAtLeast(samples.line, line + 1);
  const first = Math.max(firstAtLeast(samples.line, line), firstAtLeast(samples.time_s, time + 0.0015) - 1);
  const peaks = heights[TOWERS.indexOf(tower)];
  if (first >= after || !(position || peaks)) {
    return { ...spotOn(Math.min(first, after - 1)), time, line, layer, isMove: false };
  }
  if (!position && kind !== "headroom") return spotOn(samples.line[first + 1] === line ? first + 1 : first, 0.5);
  let [best, least] = [spotOn(after - 1), Infinity];
  for (let i = first; position && i < after; i++) {
    const { share, distance } = nearestShare(spotOn(i, 0).position, spotOn(i).position, position);
    if (distance < least - 0.002) [best, least] = [spotOn(i, share), distance];
  }
  if (kind !== "out-of-travel" && kind !== "headroom") return best;
  let highest = best.index;
  for (let i = highest - 1; i >= first; i--) {
    if (samples.stroke[i] !== JUMP && (peaks[i] > peaks[highest] || Number.isNaN(peaks[highest]))) highest = i;
  }
  return spotOn(highest);
}

const findings = job.findings.map((finding) => ({ ...finding, spot: locate(finding) }));
const pauses = job.pauses.map((pause) => ({ ...pause, severity: "pause", spot: locate(pause) }));
const marked = [...pauses, ...findings.filter((finding) => finding.severity === "fault")];

function clock(seconds, decimals = 0) {
  const total = Number(Math.max(seconds, 0).toFixed(decimals));
  const rest = (total % 60).toFixed(decimals).padStart(decimals ? decimals + 3 : 2, "0");
  return `${Math.floor(total / 3600)}:${String(Math.floor(total / 60) % 60).padStart(2, "0")}:${rest}`;
}

const state = {
  layer: 0, // or all
  travel: true,
  sideAxis: "x",
  colouring: null,
  quantity: null,
  times: [0, 1], // that the charts show
  cursor: spotOn(lastPrinted(0)), // where the machine is
  pinned: null, // a spot, and the finding that led to it if any
  hovered: null,
};
