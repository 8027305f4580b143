// Views of the path through a camera with no perspective, and the two that look along an axis.

const COINCIDENT_MM = 0.004; // twice the rounding of the samples
const SLOW_FRAME_MS = 40;
const dot3 = (row, [x, y, z]) => row[0] * x + row[1] * y + row[2] * z;
const rim = job.rays.map((ray) => ray.rim_mm);
const domeTopMm = Math.max(...job.rays.map((ray) => Math.max(...ray.ceilings_mm)));
const frameRadiusMm = Math.max(...[...rim, ...job.towers.map((tower) => [tower.x_mm, tower.y_mm])].map((xy) => Math.hypot(...xy)));
// As much of a stray path as leaves the machine visible.
const reined = (position) => position.map((mm) => clamp(mm, -3 * domeTopMm, 3 * domeTopMm));

function boxCorners([xs, ys, zs]) {
  return xs.flatMap((x) => ys.flatMap((y) => zs.map((z) => reined([x, y, z]))));
}

const partCorners = boxCorners([samples.x, samples.y, samples.z].map((values) => printedRange((i) => values[i])));
const spacePoints = [
  ...boxCorners([[-frameRadiusMm, frameRadiusMm], [-frameRadiusMm, frameRadiusMm], [0, domeTopMm]]),
  ...partCorners,
  ...marked.map(({ spot }) => reined(spot.position)),
];

// Where the nozzle can be at height z: along each ray from the centre, until the dome or the rim.
function outlineAt(z) {
  return job.rays.map(({ rim_mm: [x, y], ceilings_mm: ceilings }) => {
    const low = ceilings.findIndex((ceiling) => ceiling < z);
    const steps = low < 0 ? ceilings.length - 1 : low && low - (z - ceilings[low]) / (ceilings[low - 1] - ceilings[low]);
    return [(x * steps) / (ceilings.length - 1), (y * steps) / (ceilings.length - 1), z];
  });
}

// Right, up, and towards the eye.
function bearings(yaw, pitch) {
  const [sinYaw, cosYaw, sinPitch, cosPitch] = [Math.sin(yaw), Math.cos(yaw), Math.sin(pitch), Math.cos(pitch)];
  return [[cosYaw, sinYaw, 0], [-sinYaw * sinPitch, cosYaw * sinPitch, cosPitch], [sinYaw * cosPitch, -cosYaw * cosPitch, sinPitch]];
}

class PathView extends Plot {
  raster = new Raster();
  view = null; // a centre and mm a pixel; null shows everything
  lastDrawMs = 0;

  framing(points, margin) {
    const spans = this.bearings.map((bearing) => {
      const along = points.map((point) => dot3(bearing, point));
      return [Math.min(...along), Math.max(...along)];
    });
    const middles = spans.map(([low, high]) => (low + high) / 2);
    const size = Math.max((spans[0][1] - spans[0][0]) / this.width, (spans[1][1] - spans[1][0]) / this.height, 0.02);
    return { centre: [0, 1, 2].map((axis) => dot3(this.bearings.map((row) => row[axis]), middles)), mmPerPixel: size * margin };
  }

  get shownView() { return this.view ?? this.framing(this.everything, 1.1); }

  aim() {
    this.measure();
    const { centre, mmPerPixel } = this.shownView;
    const origin = [this.left + this.width / 2, this.top + this.height / 2, 0];
    this.rows = this.bearings.map((bearing, axis) => {
      const row = bearing.map((value) => value * [1 / mmPerPixel, -1 / mmPerPixel, 1][axis]);
      return [...row, origin[axis] - dot3(row, centre)];
    });
    this.mmPerPixel = mmPerPixel;
  }

  pixel(point) { return [dot3(this.rows[0], point) + this.rows[0][3], dot3(this.rows[1], point) + this.rows[1][3]]; }
  path(context, points, tone, style) { this.line(context, points.map((point) => this.pixel(point)), tone, style); }

  // While the view is being moved, a path that is slow to draw is drawn coarsely, and then again at rest.
  drawPath(add) {
    const isCoarse = this.isMoving && this.lastDrawMs > SLOW_FRAME_MS;
    const start = performance.now();
    this.raster.clear(this.rows, this.element.clientWidth, this.element.clientHeight, isCoarse ? 0.75 : 2);
    add();
    if (!isCoarse) this.lastDrawMs = performance.now() - start;
    this.isMoving = false;
    clearTimeout(this.refining);
    if (isCoarse) this.refining = setTimeout(() => redraw([this]), 200);
  }

  drawMarks() {
    for (const { severity, spot } of marked) this.dot(this.over, this.pixel(spot.position), severity, 4);
    for (const spot of [state.pinned, state.hovered]) {
      if (spot?.index == null || spot.isMove === false) continue;
      const isFaulty = samples.refused[spot.index] || spot.finding?.severity === "fault";
      const [first, after] = moveRange(spot.index);
      const points = Array.from({ length: after - first }, (_, i) => spotOn(first + i).position);
      this.path(this.over, [spotOn(first, 0).position, ...points], isFaulty ? "fault" : "ink", { width: 2.5, cap: "round" });
    }
    if (state.hovered) this.dot(this.over, this.pixel(state.hovered.position), "ink", 4);
  }

  // The segments that pointing chooses among: those about the one that is seen there.
  candidates(x, y, reach) {
    const seen = this.raster.seenNear(x, y, reach);
    return seen ? [Math.max(seen - 8, 1), Math.min(seen + 9, job.count)] : [0, 0];
  }

  // The nearest spot. Moves that it hides, such as a wipe along a bead or a retraction, go in its `others`.
  spotAt(x, y, reach) {
    const [first, after] = this.candidates(x, y, reach);
    const pixelOf = (i) => this.pixel([samples.x[i], samples.y[i], samples.z[i]]);
    const [ux, uy, uz, u1] = this.rows[0];
    const rightOf = (i) => ux * samples.x[i] + uy * samples.y[i] + uz * samples.z[i] + u1 - x;
    const near = [];
    for (let index = Math.max(first, 1); index < after; index++) {
      const from = rightOf(index - 1), to = rightOf(index);
      if (Math.min(from, to) > reach || Math.max(from, to) < -reach) continue;
      if (samples.stroke[index] === JUMP || (samples.stroke[index] === TRAVEL && !this.showsTravel && !samples.refused[index])) continue;
      const [start, end] = [pixelOf(index - 1), pixelOf(index)];
      const hit = nearestShare(start, end, [x, y]);
      if (hit.distance <= reach) near.push({ index, ...hit, isPoint: start[0] === end[0] && start[1] === end[1] });
    }
    if (!near.length) return null;
    near.sort((one, other) => one.distance - other.distance || other.index - one.index);
    const tied = near.filter((hit) => hit.distance <= near[0].distance + COINCIDENT_MM / this.mmPerPixel);
    const best = tied.find((hit) => samples.stroke[hit.index] === EXTRUDE) ?? tied[0];
    const others = [...tied, ...near.filter((hit) => hit.isPoint && hit.distance < 2)].map((hit) => hit.index);
    return { ...spotOn(best.index, best.share), others };
  }

  // The view's centre, once what is shown has slid by so many millimetres to the right and down.
  slid(rightMm, downMm) {
    const [right, up] = this.bearings;
    return this.shownView.centre.map((mm, axis) => mm - right[axis] * rightMm + up[axis] * downMm);
  }

  zoom(x, y, factor) {
    const before = this.shownView.mmPerPixel;
    const mmPerPixel = clamp(before * factor, 0.004, 50);
    const [dx, dy] = [x - this.left - this.width / 2, y - this.top - this.height / 2];
    this.move({ centre: this.slid(dx * (mmPerPixel - before), dy * (mmPerPixel - before)), mmPerPixel });
  }

  pan(dx, dy) {
    const { mmPerPixel } = this.shownView;
    this.move({ centre: this.slid(dx * mmPerPixel, dy * mmPerPixel), mmPerPixel });
  }

  move(view) {
    this.isMoving = true;
    this.setView(view);
  }

  setView(view) {
    this.view = view;
    redraw([this]);
  }

  zoomOut() { this.setView(null); }
}

// The segments of the line that made this one.
function moveRange(index) {
  const line = samples.line[index];
  const [first, after] = [firstAtLeast(samples.line, line), firstAtLeast(samples.line, line + 1)];
  return after - first > 1000 || samples.stroke.subarray(first + 1, after).includes(JUMP) ? [index, index + 1] : [first, after];
}

class PathMap extends PathView {
  everything = spacePoints;

  constructor(id, fromAbove) {
    super(id, [40, 4, 8, 19]);
    this.fromAbove = fromAbove;
  }

  get axisNumbers() { return this.fromAbove ? [0, 1] : ["xy".indexOf(state.sideAxis), 2]; }
  get bearings() { return this.fromAbove ? bearings(0, Math.PI / 2) : bearings(state.sideAxis === "x" ? 0 : Math.PI / 2, 0); }
  get showsTravel() { return state.travel; }

  draw() {
    this.aim();
    const step = niceStep(40 * this.mmPerPixel, 1);
    const [columns, rows] = this.axisNumbers.map((axis, side) => {
      const [middle, half] = [this.shownView.centre[axis], ((side ? this.height : this.width) * this.mmPerPixel) / 2];
      return multiples(middle - half, middle + half, step).map((mm) => [this.rows[side][axis] * mm + this.rows[side][3], plain(mm)]);
    });
    this.axes(columns, rows);
    if (this.fromAbove) this.drawBed();
    else this.drawDome();
    const [first, after] = layerRange(state.layer);
    this.drawPath(() => {
      if (state.layer) this.raster.add(0, first, { liftMm: -LIFT_MM });
      // Beads are drawn narrow, so that each can be told from its neighbours.
      this.raster.add(first, after, { travel: state.travel, beadMm: Math.max(0.6 * job.bead_mm, this.mmPerPixel) });
      this.raster.paint({ fadedBefore: first, isLit: !state.layer });
    });
    this.raster.copyTo(this.base);
  }

  drawBed() {
    this.path(this.base, outlineAt(-Infinity).map(([x, y]) => [x, y, 0]), "soft", { fill: "space", opacity: 0.6 });
    job.towers.forEach((tower, i) => {
      const place = this.pixel([tower.x_mm, tower.y_mm, 0]);
      this.dot(this.base, place, TOWERS[i], 9);
      this.text(this.base, TOWERS[i], place, "card");
    });
  }

  drawDome() {
    const { highest, lowest } = job.sides[state.sideAxis];
    const floor = [highest.at(-1), highest[0]].map(([across]) => [across, job.floor_mm]);
    const placed = (points) => points.map(([across, z]) => [across, across, z]);
    this.path(this.base, placed([...highest, ...floor]), "soft", { fill: "space", opacity: 0.6 });
    this.path(this.base, placed(lowest), "soft", { dash: [5, 4] });
  }

  drawOverlay() {
    this.clearOverlay();
    if (this.fromAbove) {
      const z = state.cursor.position[2];
      const outline = outlineAt(z);
      this.path(this.over, [...outline, outline[0]], "soft", { dash: [5, 4] });
      byId("outline-label").textContent = `Dashed: the nozzle's reach at Z ${z.toFixed(2)}.`;
    }
    this.dot(this.over, this.pixel(state.cursor.position), "ink", 5.5);
    this.drawMarks();
  }

  candidates(x, y, reach) { return state.layer ? layerRange(state.layer) : super.candidates(x, y, reach); }
}
