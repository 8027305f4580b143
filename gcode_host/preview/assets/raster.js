// The path as lit beads, drawn into a depth buffer. A canvas takes seconds to stroke a large job, and
// WebGL is not everywhere. Each pixel remembers its segment, so recolouring and pointing redraw nothing.

const RUN = 128; // segments that share a bounding box
const LIFT_MM = 1e4; // puts one kind of segment in front of all of another

// The centre and the half-size of each run of segments.
const runBoxes = [samples.x, samples.y, samples.z].map((values) => {
  const boxes = new Float32Array(2 * Math.ceil(job.count / RUN));
  for (let run = 0; run * RUN < job.count; run++) {
    let [low, high] = [Infinity, -Infinity];
    for (let i = Math.max(run * RUN - 1, 0), after = Math.min((run + 1) * RUN, job.count); i < after; i++) {
      if (values[i] < low) low = values[i];
      if (values[i] > high) high = values[i];
    }
    boxes.set([(low + high) / 2, (high - low) / 2], 2 * run);
  }
  return boxes;
});

// How brightly the side of each bead is lit, from its heading.
const sideLight = column((i) => {
  const [dx, dy] = [samples.x[i] - samples.x[i - 1], samples.y[i] - samples.y[i - 1]];
  return 0.62 + 0.42 * (Math.abs(0.9 * dx + 0.43 * dy) / Math.sqrt(dx * dx + dy * dy) || 0);
});

class Raster {
  constructor() {
    this.sheet = document.createElement("canvas").getContext("2d");
  }

  // `rows` give a point's CSS pixels across and down, and its millimetres towards the eye, as [x, y, z, 1].
  clear(rows, cssWidth, cssHeight, density) {
    const [width, height] = [Math.ceil(cssWidth * density) || 1, Math.ceil(cssHeight * density) || 1];
    if (width !== this.width || height !== this.height) {
      Object.assign(this.sheet.canvas, { width, height });
      this.image = new ImageData(width, height);
      this.depths = new Float32Array(width * height);
      this.segments = new Int32Array(width * height);
    }
    Object.assign(this, { width, height, density });
    this.rows = rows.map((row, axis) => row.map((value) => (axis < 2 ? value * density : value)));
    this.pixelsPerMm = Math.hypot(...this.rows[0].slice(0, 3));
    this.sheet.clearRect(0, 0, width, height);
    this.image.data.fill(0);
    this.depths.fill(-Infinity);
    this.segments.fill(0);
    this.changed = [width, height, 0, 0];
  }

  // The pixels that a run of segments can touch, as left, top, right and bottom.
  runBox(run, margin) {
    const [across, down] = this.rows.slice(0, 2).map((row) => {
      let [centre, half] = [row[3], margin];
      runBoxes.forEach((boxes, axis) => {
        centre += row[axis] * boxes[2 * run];
        half += Math.abs(row[axis]) * boxes[2 * run + 1];
      });
      return [Math.floor(centre - half), Math.ceil(centre + half)];
    });
    return [Math.max(across[0], 0), Math.max(down[0], 0), Math.min(across[1], this.width), Math.min(down[1], this.height)];
  }

  add(first, after, { travel = false, liftMm = 0, beadMm = job.bead_mm } = {}) {
    const radius = Math.max((beadMm * this.pixelsPerMm) / 2, 0.5);
    for (let run = Math.floor(first / RUN); run * RUN < after; run++) {
      const box = this.runBox(run, radius + 4);
      if (box[0] >= box[2] || box[1] >= box[3]) continue;
      this.changed = this.changed.map((edge, side) => (side < 2 ? Math.min : Math.max)(edge, box[side]));
      this.addRun(Math.max(run * RUN, first, 1), Math.min((run + 1) * RUN, after), travel, liftMm, radius);
    }
  }

  addRun(first, after, travel, liftMm, radius) {
    const { x, y, z, stroke, refused } = samples;
    const [[ux, uy, uz, u1], [vx, vy, vz, v1], [wx, wy, wz]] = this.rows;
    let fromU = 0, fromV = 0, fromW = 0;
    for (let i = first - 1; i < after; i++) {
      const u = ux * x[i] + uy * y[i] + uz * z[i] + u1;
      const v = vx * x[i] + vy * y[i] + vz * z[i] + v1;
      const w = wx * x[i] + wy * y[i] + wz * z[i] + liftMm;
      if (i < first || stroke[i] === JUMP) {
        // There is nothing to draw.
      } else if (refused[i]) {
        this.bead(fromU, fromV, fromW + 0.05, u, v, w + 0.05, Math.max(radius, 0.8 * this.density), i);
      } else if (stroke[i] === EXTRUDE) {
        // Zoomed out, many segments fall within a pixel, and are drawn as one.
        const isTiny = Math.abs(u - fromU) + Math.abs(v - fromV) < 1;
        if (isTiny && i + 1 < after && stroke[i + 1] === EXTRUDE && !refused[i + 1]) continue;
        this.bead(fromU, fromV, fromW, u, v, w, radius, i);
      } else if (travel) {
        this.bead(fromU, fromV, fromW - LIFT_MM / 2, u, v, w - LIFT_MM / 2, 0.5, i);
      }
      fromU = u;
      fromV = v;
      fromW = w;
    }
  }

  // Steps along the longer direction, and fills a rounded span across it.
  bead(u0, v0, w0, u1, v1, w1, radius, segment) {
    const { depths, segments } = this;
    const isFlat = Math.abs(u1 - u0) >= Math.abs(v1 - v0);
    const along0 = isFlat ? u0 : v0, along1 = isFlat ? u1 : v1, across0 = isFlat ? v0 : u0, across1 = isFlat ? v1 : u1;
    const alongSize = isFlat ? this.width : this.height, acrossSize = isFlat ? this.height : this.width;
    const alongStride = isFlat ? 1 : this.width, acrossStride = isFlat ? this.width : 1;
    const length = along1 - along0 || 1e-6;
    const slope = (across1 - across0) / length, rise = (w1 - w0) / length;
    const half = radius > 0.5 ? radius * Math.sqrt(1 + slope * slope) : 0.5;
    const bulge = radius > 1 ? (0.5 * radius) / this.pixelsPerMm / (half * half) : 0;
    const low = Math.min(along0, along1), high = Math.max(along0, along1), overhang = 0.5 * (radius - 0.5);
    const last = Math.min(Math.floor(high + overhang), alongSize - 1) | 0;
    for (let along = Math.min(Math.max(low - overhang, 0), alongSize) | 0; along <= last; along++) {
      const gone = Math.min(Math.max(along + 0.5, low), high) - along0;
      const centre = across0 + slope * gone - 0.5, depth = w0 + rise * gone;
      if (centre + half < 0 || centre - half > acrossSize) continue;
      const end = Math.min(Math.ceil(centre + half), acrossSize) | 0;
      for (let across = Math.max(Math.ceil(centre - half), 0) | 0; across < end; across++) {
        const at = along * alongStride + across * acrossStride;
        const here = depth - bulge * (across - centre) * (across - centre);
        if (here >= depths[at]) {
          depths[at] = here;
          segments[at] = segment;
        }
      }
    }
  }

  // Colours the pixels that have changed. Segments before `fadedBefore` are only a background.
  paint({ fadedBefore = 0, isLit = true } = {}) {
    const [left, top, right, bottom] = this.changed;
    if (left >= right) return;
    const { width, depths, segments } = this;
    const { data } = this.image;
    const { shades, palette } = state.colouring;
    const plainTones = Uint8Array.from([colour("travel"), colour("fault")].flatMap(channels));
    const flatLight = darkScheme.matches ? 1 : 0.75; // A thin yellow line is lost on white.
    const step = Math.round(this.density), perMm = Math.min(this.pixelsPerMm, 12) / 14;
    for (let row = top; row < bottom; row++) {
      for (let at = row * width + left, after = row * width + right; at < after; at++) {
        const i = segments[at];
        if (!i) continue;
        const isBead = samples.stroke[i] === EXTRUDE && !samples.refused[i];
        const tones = isBead ? palette : plainTones, tone = 3 * (isBead ? shades[i] : samples.refused[i]);
        let light = isBead ? flatLight : 1;
        if (isBead && isLit) {
          // What lies just behind something nearer is in its shadow, which outlines the shapes.
          const nearest = Math.max(depths[at - step] ?? 0, depths[at + step] ?? 0, depths[at - step * width] ?? 0);
          light = sideLight[i] * (1 - 0.45 * clamp((nearest - depths[at]) * perMm, 0, 1));
        }
        data[4 * at] = tones[tone] * light;
        data[4 * at + 1] = tones[tone + 1] * light;
        data[4 * at + 2] = tones[tone + 2] * light;
        data[4 * at + 3] = i < fadedBefore ? 50 : 255;
      }
    }
    this.sheet.putImageData(this.image, 0, 0, left, top, right - left, bottom - top);
    this.changed = [this.width, this.height, 0, 0];
  }

  copyTo(context) { context.drawImage(this.sheet.canvas, 0, 0, this.width / this.density, this.height / this.density); }

  // The segment that is seen nearest to a CSS pixel, or 0.
  seenNear(x, y, reach) {
    const [u, v, span] = [x, y, reach].map((value) => Math.floor(value * this.density));
    let [best, least] = [0, Infinity];
    for (let row = Math.max(v - span, 0); row <= Math.min(v + span, this.height - 1); row++) {
      for (let across = Math.max(u - span, 0); across <= Math.min(u + span, this.width - 1); across++) {
        const [segment, distance] = [this.segments[row * this.width + across], Math.hypot(across - u, row - v)];
        if (segment && distance < least) [best, least] = [segment, distance];
      }
    }
    return best;
  }
}
