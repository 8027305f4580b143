// The mouse and fingers on a plot: pointing, pinning, dragging and pinching.

const REACH_PIXELS = { mouse: 10, pen: 10, touch: 20 };
const TAP_PIXELS = 6;

function listenToPointer(plot) {
  const target = plot.element;
  const pressed = new Map();
  let travelled = 0;
  const pointOf = (event) => {
    const box = target.getBoundingClientRect();
    return [event.clientX - box.left, event.clientY - box.top];
  };
  const spotOf = (event) => plot.spotAt(...pointOf(event), REACH_PIXELS[event.pointerType] ?? REACH_PIXELS.mouse);

  function pinch(before, after, other) {
    const gap = (point) => Math.max(Math.hypot(point[0] - other[0], point[1] - other[1]), 1);
    plot.pan((after[0] - before[0]) / 2, (after[1] - before[1]) / 2);
    plot.zoom((after[0] + other[0]) / 2, (after[1] + other[1]) / 2, gap(before) / gap(after));
  }

  target.onpointerdown = (event) => {
    travelled = pressed.size ? Infinity : 0;
    pressed.set(event.pointerId, pointOf(event));
    target.setPointerCapture(event.pointerId);
  };
  target.onpointermove = (event) => {
    const [before, after] = [pressed.get(event.pointerId), pointOf(event)];
    if (!before) return showTip(event.pointerType === "touch" ? null : spotOf(event), event);
    pressed.set(event.pointerId, after);
    const [dx, dy] = [after[0] - before[0], after[1] - before[1]];
    travelled += Math.hypot(dx, dy);
    if (travelled < TAP_PIXELS) return;
    showTip(null);
    const other = [...pressed.values()].find((point) => point !== after);
    if (other) pinch(before, after, other);
    else if (event.shiftKey || event.buttons > 1) plot.pan(dx, dy);
    else plot.drag(dx, dy);
  };
  target.onpointerup = (event) => {
    if (pressed.delete(event.pointerId) && travelled < TAP_PIXELS) pin(spotOf(event), plot);
  };
  target.onpointercancel = (event) => pressed.delete(event.pointerId);
  target.onpointerleave = () => showTip(null);
  target.ondblclick = () => plot.zoomOut();
  target.addEventListener("wheel", (event) => {
    event.preventDefault();
    showTip(null);
    plot.zoom(...pointOf(event), Math.exp(clamp(event.deltaY * (event.deltaMode ? 30 : 1), -300, 300) / 400));
  }, { passive: false });
  // One finger may scroll the page. Two belong to the plot.
  target.addEventListener("touchmove", (event) => event.touches.length > 1 && event.preventDefault(), { passive: false });
}
