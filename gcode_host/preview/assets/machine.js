// The machine in three dimensions. Rods, switches and the dome are to scale. A config does not give the
// sizes of the frame and the effector, so those are typical ones.

const UNIT_MM = Math.hypot(job.towers[0].x_mm, job.towers[0].y_mm) / 130;
const [JOINT_MM, HOTEND_MM, HALF_PAIR_MM, BEAM_MM] = [26, 32, 19, 16].map((mm) => mm * UNIT_MM);
const FRAME_TOP_MM = Math.max(...job.towers.map((tower) => tower.top_mm)) + HOTEND_MM + 3 * BEAM_MM;
const HOME_ANGLES = [0.14, 0.38];

// A point by tower `i`: so far outwards from x and y, and so far to the side.
function beside(i, [x, y, z], outMm, sideMm = 0) {
  const angle = Math.atan2(job.towers[i].y_mm, job.towers[i].x_mm);
  return [x + outMm * Math.cos(angle) - sideMm * Math.sin(angle), y + outMm * Math.sin(angle) + sideMm * Math.cos(angle), z];
}

const onTower = (i, z, outMm = JOINT_MM + BEAM_MM, sideMm = 0) => beside(i, [job.towers[i].x_mm, job.towers[i].y_mm, z], outMm, sideMm);

// Where a tower's carriage and the low end of its rods are. A rod that is too short lies level, and falls short.
function linkage(i, [x, y, z]) {
  const tower = job.towers[i];
  const awayMm = Math.hypot(x - tower.x_mm, y - tower.y_mm);
  const shortMm = Math.max(awayMm - tower.rod_mm, 0);
  const heightMm = shortMm ? z : carriageMm(tower, x, y, z);
  const share = shortMm && shortMm / awayMm;
  const end = [x + (tower.x_mm - x) * share, y + (tower.y_mm - y) * share, z + HOTEND_MM];
  return { shortMm, overMm: heightMm - tower.top_mm, carriage: [tower.x_mm, tower.y_mm, heightMm + HOTEND_MM], end };
}

class MachineView extends PathView {
  angles = HOME_ANGLES;
  showsTravel = false;
  everything = [
    ...rim.map(([x, y]) => [x, y, 0]),
    ...[0, 1, 2].flatMap((i) => [onTower(i, -BEAM_MM), onTower(i, FRAME_TOP_MM + BEAM_MM)]),
    ...marked.map(({ spot }) => reined(spot.position)),
  ];

  constructor(id) { super(id, [0, 0, 0, 0]); }

  get bearings() { return bearings(...this.angles); }
  get printedTo() { return state.cursor.index === null ? 0 : state.cursor.index + Math.floor(state.cursor.share); }
  isNear(i) { return dot3(this.bearings[2], onTower(i, 0)) > 0; }
  solid(context, points, tone, widthMm, style) { this.path(context, points, tone, { width: Math.max(widthMm / this.mmPerPixel, 1.2), ...style }); }

  draw() {
    this.aim();
    const triangle = (z) => [0, 1, 2, 0, 1].map((i) => onTower(i, z));
    this.solid(this.base, triangle(-BEAM_MM), "frame", 0.7 * BEAM_MM, { opacity: 0.6 });
    this.solid(this.base, triangle(FRAME_TOP_MM), "frame", 0.7 * BEAM_MM, { opacity: 0.6 });
    for (const i of [0, 1, 2]) if (!this.isNear(i)) this.drawTower(this.base, i, 1);
    this.path(this.base, rim.map(([x, y]) => [x, y, 0]), "frame", { fill: "space" });
    this.drawDome();
    this.drawPath(() => {
      this.raster.add(0, this.printedTo);
      this.raster.paint();
    });
    this.drawnTo = this.printedTo;
  }

  drawTower(context, i, opacity) {
    this.solid(context, [onTower(i, -BEAM_MM), onTower(i, FRAME_TOP_MM)], "frame", BEAM_MM, { opacity, cap: "round" });
    const place = this.pixel(onTower(i, FRAME_TOP_MM));
    this.dot(context, place, TOWERS[i], 9);
    this.text(context, TOWERS[i], place, "card");
  }

  drawDome() {
    const style = { opacity: 0.28 };
    const roof = (ray, step) => [...ray.rim_mm.map((mm) => (mm * step) / (ray.ceilings_mm.length - 1)), ray.ceilings_mm[step]];
    const last = job.rays[0].ceilings_mm.length - 1;
    for (const ray of job.rays.filter((_, i) => i % 15 === 0)) {
      this.path(this.base, [...ray.ceilings_mm.map((_, step) => roof(ray, step)), [...ray.rim_mm, 0]], "a", style);
    }
    for (const step of [last / 4, last / 2, (3 * last) / 4, last]) {
      this.path(this.base, [...job.rays, job.rays[0]].map((ray) => roof(ray, step)), "a", style);
    }
  }

  drawOverlay() {
    if (this.printedTo < this.drawnTo) {
      this.isMoving = true;
      this.draw();
    }
    this.raster.add(this.drawnTo, this.printedTo);
    this.raster.paint();
    this.drawnTo = this.printedTo;
    this.clearOverlay();
    const nozzle = state.cursor.position;
    for (const i of [0, 1, 2]) if (!this.isNear(i)) this.drawArm(i, nozzle);
    this.raster.copyTo(this.over);
    this.drawMarks();
    this.drawEffector(nozzle);
    for (const i of [0, 1, 2].filter((each) => this.isNear(each))) {
      this.drawTower(this.over, i, 0.45);
      this.drawArm(i, nozzle);
    }
    this.drawTrouble(nozzle);
  }

  drawArm(i, nozzle) {
    const { shortMm, overMm, carriage, end } = linkage(i, nozzle);
    const across = (z, halfMm) => [-halfMm, halfMm].map((sideMm) => onTower(i, z, JOINT_MM, sideMm));
    const [left, right] = across(carriage[2], HALF_PAIR_MM);
    const [lowLeft, lowRight] = across(carriage[2] - 1.6 * BEAM_MM, 0.6 * HALF_PAIR_MM);
    const tone = overMm > 0.002 ? "fault" : TOWERS[i];
    this.solid(this.over, [left, right, lowRight, lowLeft], tone, 5 * UNIT_MM, { fill: tone });
    // The switch is drawn where it meets the carriage's top.
    this.solid(this.over, across(job.towers[i].top_mm + HOTEND_MM + 4 * UNIT_MM, 1.3 * HALF_PAIR_MM), "ink", 3 * UNIT_MM, { cap: "round" });
    for (const sideMm of [-HALF_PAIR_MM, HALF_PAIR_MM]) {
      const [high, low, joint] = [carriage, end, [nozzle[0], nozzle[1], end[2]]].map((point) => beside(i, point, JOINT_MM, sideMm));
      this.solid(this.over, [high, low], shortMm ? "fault" : "rod", 3.5 * UNIT_MM, { cap: "round" });
      if (shortMm) this.path(this.over, [low, reined(joint)], "fault", { dash: [3, 3], width: 1.5 });
    }
  }

  drawEffector([x, y, z]) {
    const above = (share) => [x, y, z + share * HOTEND_MM];
    const [tipX, tipY] = this.pixel(above(0));
    const [, neckY] = this.pixel(above(0.2));
    const half = (3.5 * UNIT_MM) / this.mmPerPixel;
    this.line(this.over, [[tipX, tipY], [tipX - half, neckY], [tipX + half, neckY]], "b", { fill: "b" });
    this.solid(this.over, [above(0.2), above(1)], "rod", 11 * UNIT_MM, { opacity: 0.8 });
    const corners = [0, 1, 2].flatMap((i) => [-HALF_PAIR_MM, HALF_PAIR_MM].map((sideMm) => beside(i, above(1), JOINT_MM, sideMm)));
    this.solid(this.over, corners, "rod", 2 * UNIT_MM, { fill: "frame", opacity: 0.8 });
  }

  // Labels what is wrong where the machine stands.
  drawTrouble(nozzle) {
    const finding = state.pinned?.finding;
    const labels = [0, 1, 2].flatMap((i) => {
      const { shortMm, overMm, carriage, end } = linkage(i, nozzle);
      if (shortMm) return [[beside(i, end, JOINT_MM), `rod ${TOWERS[i]} is ${shortMm.toFixed(2)} mm too short`]];
      return overMm > 0.002 ? [[beside(i, carriage, JOINT_MM), `carriage ${TOWERS[i]} is ${overMm.toFixed(2)} mm past its switch`]] : [];
    });
    const tone = labels.length ? "fault" : finding?.severity;
    if (finding && !labels.length) labels.push([nozzle, finding.message ?? finding.kind]);
    labels.forEach(([point, text], row) => this.callOut(this.pixel(point), text, tone, row));
    this.element.ariaLabel = labels.map(([, text]) => text).join("; ");
  }

  callOut([x, y], text, tone, row) {
    const context = this.over;
    context.save();
    context.font = "600 12px system-ui, sans-serif";
    while (text.length > 2 && context.measureText(text).width > this.width - 30) text = `${text.slice(0, -2)}…`;
    const width = context.measureText(text).width + 14;
    const left = clamp(x - width / 2, 6, this.width - width - 6);
    // Above a carriage and below the nozzle, there is nothing to cover.
    const middle = clamp(y < this.height / 3 ? y - 44 : y + 64, 16, this.height - 68) + 26 * row;
    const anchor = [clamp(x, left + 6, left + width - 6), middle];
    const angle = Math.atan2(anchor[1] - y, anchor[0] - x);
    this.line(context, [anchor, [x + 16 * Math.cos(angle), y + 16 * Math.sin(angle)]], tone, { dash: [2, 3] });
    context.beginPath();
    context.arc(x, y, 16, 0, 2 * Math.PI);
    Object.assign(context, { strokeStyle: colour(tone), fillStyle: colour(tone), lineWidth: 2 }).stroke();
    context.fillRect(left, middle - 11, width, 22);
    this.text(context, text, [left + 7, middle], "card", "left");
    context.restore();
  }

  // Frames the nozzle, with any carriage that is in trouble. A rod that is too short is seen from its side.
  lookAt({ position }) {
    const nozzle = reined(position);
    const points = boxCorners(nozzle.map((mm) => [mm - 55 * UNIT_MM, mm + 55 * UNIT_MM]));
    this.angles = HOME_ANGLES;
    for (const i of [0, 1, 2]) {
      const { shortMm, overMm, carriage } = linkage(i, nozzle);
      if (shortMm) points.push(reined(onTower(i, carriage[2])));
      else if (overMm > -5) points.push(...this.everything);
      if (shortMm) this.angles = [Math.atan((nozzle[1] - carriage[1]) / (nozzle[0] - carriage[0])) + 0.2, 0.55];
    }
    this.setView(this.framing(points, 1.1));
  }

  candidates(x, y, reach) {
    const [first, after] = super.candidates(x, y, reach);
    return [first, Math.min(after, this.printedTo)];
  }

  drag(dx, dy) {
    const view = this.shownView;
    this.angles = [this.angles[0] - dx / 150, clamp(this.angles[1] + dy / 150, 0, Math.PI / 2)];
    this.move(view);
  }

  zoomOut() {
    this.angles = HOME_ANGLES;
    super.zoomOut();
  }
}
