// A canvas for what seldom changes, and a second above it for what moves.

function niceStep(span, count, steps = [1, 2, 5, 10]) {
  const power = 10 ** Math.floor(Math.log10(span / count));
  return power * steps.find((step) => step * power >= (span / count) * 0.999);
}

function multiples(low, high, step) {
  const first = Math.ceil(low / step);
  return Array.from({ length: clamp(Math.floor(high / step) - first + 1, 0, 100) }, (_, i) => (first + i) * step);
}

const plain = (value) => String(Number(value.toPrecision(8)));

// Its methods draw in CSS pixels.
class Plot {
  constructor(id, margins) {
    this.element = byId(id);
    this.margins = margins;
    [this.base, this.over] = [0, 1].map(() => this.element.appendChild(document.createElement("canvas")).getContext("2d"));
  }

  get hasResized() {
    const [left, top, right, bottom] = this.margins;
    return this.element.clientWidth !== left + this.width + right || this.element.clientHeight !== top + this.height + bottom;
  }

  measure() {
    const [left, top, right, bottom] = this.margins;
    const { clientWidth: width, clientHeight: height } = this.element;
    Object.assign(this, { left, top, width: Math.max(width - left - right, 1), height: Math.max(height - top - bottom, 1) });
    for (const context of [this.base, this.over]) {
      Object.assign(context.canvas, { width: width * devicePixelRatio, height: height * devicePixelRatio });
      context.scale(devicePixelRatio, devicePixelRatio);
      Object.assign(context, { font: "11px system-ui, sans-serif", lineJoin: "round", textBaseline: "middle" });
    }
  }

  // Draws a grid of [pixel, label] pairs, then keeps all further drawing inside it.
  axes(columns, rows) {
    const [right, bottom] = [this.left + this.width, this.top + this.height];
    for (const [x, label] of columns) {
      this.line(this.base, [[x, this.top], [x, bottom]], "grid");
      const half = this.base.measureText(label).width / 2;
      if (x + half < this.element.clientWidth) this.text(this.base, label, [x, bottom + 10], "soft");
    }
    for (const [y, label] of rows) {
      this.line(this.base, [[this.left, y], [right, y]], "grid");
      this.text(this.base, label, [this.left - 6, y], "soft", "right");
    }
    for (const context of [this.base, this.over]) {
      context.beginPath();
      context.rect(this.left, this.top, this.width, this.height);
      context.clip();
    }
  }

  line(context, points, tone, { dash = [], width = 1, fill = null, opacity = 1, cap = "butt" } = {}) {
    context.save();
    context.beginPath();
    for (const point of points) context.lineTo(point[0], point[1]);
    context.globalAlpha = opacity;
    if (fill) {
      context.closePath();
      Object.assign(context, { fillStyle: colour(fill) }).fill();
    }
    context.setLineDash(dash);
    Object.assign(context, { strokeStyle: colour(tone), lineWidth: width, lineCap: cap }).stroke();
    context.restore();
  }

  dot(context, [x, y], tone, radius) {
    context.beginPath();
    context.arc(x, y, radius, 0, 2 * Math.PI);
    Object.assign(context, { fillStyle: colour(tone), strokeStyle: colour("card"), lineWidth: 1.5 }).fill();
    context.stroke();
  }

  text(context, text, [x, y], tone, textAlign = "center") {
    Object.assign(context, { fillStyle: colour(tone), textAlign }).fillText(text, x, y);
  }

  clearOverlay() { this.over.clearRect(0, 0, this.element.clientWidth, this.element.clientHeight); }

  // One finger or the mouse. Two fingers always pan.
  drag(dx, dy) { this.pan(dx, dy); }
}
