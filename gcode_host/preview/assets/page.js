// The controls, and how they change the views.

const PACES = [1, 10, 100, 1000, 10000];
const machine = new MachineView("machine");
const maps = [new PathMap("top", true), new PathMap("side", false)];
const charts = TOWERS.map((_, tower) => new Chart(tower));
const views = [machine, ...maps];
const plots = [...views, ...charts];
const narrow = matchMedia("(max-width: 860px)");
const stale = new Set();
let frame = null;
let playing = null;

// Overlays are always drawn again, and these plots' bases too.
function redraw(changed = []) {
  for (const plot of changed) stale.add(plot);
  frame ??= requestAnimationFrame(() => {
    frame = null;
    for (const plot of plots) {
      if (stale.delete(plot)) plot.draw();
      plot.drawOverlay();
    }
    document.body.dataset.ready = "true";
  });
}

function showTimes(start, end) {
  const total = job.count ? totalS : 60;
  const margin = total * 0.005;
  const span = clamp(end - start, Math.min(0.02, total), total + 2 * margin);
  const first = clamp(start, -margin, total + margin - span);
  state.times = [first, first + span];
  redraw(charts);
}

function showLayer(layer) {
  state.layer = clamp(Math.round(layer) || 0, 0, job.layers);
  byId("layer").value = state.layer;
  byId("layer-number").value = state.layer || "";
  byId("layer-label").value = state.layer ? `of ${job.layers}, at Z ${layerZ(state.layer).toFixed(2)}` : `all ${job.layers}`;
  const [first, after] = layerRange(state.layer);
  if (state.layer && after > first) showTimes(samples.time_s[Math.max(first - 1, 0)], samples.time_s[after - 1]);
  else showTimes(0, Infinity);
  redraw(maps);
}

const layerOf = (spot) => clamp(ascendingLayers[spot.index] ?? 0, 1, job.layers);

// Moves the machine. A single layer and zoomed charts follow it.
function moveCursor(spot) {
  state.cursor = spot;
  byId("time").value = spot.time;
  byId("clock").value = clock(spot.time, 1);
  if (state.layer && layerOf(spot) !== state.layer) showLayer(layerOf(spot));
  const [start, end] = state.times;
  if (spot.time < start || spot.time > end) showTimes(spot.time - 0.1 * (end - start), spot.time + 0.9 * (end - start));
  redraw();
}

async function showTip(spot, event) {
  const tip = byId("tip");
  state.hovered = spot;
  redraw();
  const rows = spot && (await describe(spot));
  if (state.hovered !== spot) return;
  tip.hidden = !spot;
  if (!spot) return;
  tip.replaceChildren(...rows);
  tip.style.left = `${clamp(event.clientX + 16, 4, innerWidth - tip.offsetWidth - 8)}px`;
  const below = event.clientY + 16;
  tip.style.top = `${below + tip.offsetHeight < innerHeight ? below : below - tip.offsetHeight - 32}px`;
}

// On a phone the details open below the plot that was tapped, where they cover nothing.
async function pin(spot, plot = null) {
  const panel = byId("pin");
  stopPlaying();
  state.pinned = spot;
  document.querySelector("[aria-current]")?.removeAttribute("aria-current");
  if (spot) moveCursor(spot);
  else redraw();
  const rows = spot && (await describe(spot));
  if (state.pinned !== spot) return;
  panel.hidden = !spot;
  if (!spot) return;
  byId("pin-details").replaceChildren(...rows);
  if (!plot) return;
  const home = narrow.matches ? plot.element.parentElement : document.querySelector("aside");
  home.append(panel);
  if (narrow.matches) home.scrollIntoView({ block: "nearest" });
}

function jumpTo(spot, item) {
  for (const map of maps) map.view = null;
  showLayer(layerOf(spot));
  showTimes(spot.time - 5, spot.time + 5);
  pin(spot, machine);
  item.setAttribute("aria-current", "true");
  machine.lookAt(spot);
}

// To the end of the line before or after the pinned one.
function stepMove(direction) {
  const line = lineOf(state.pinned);
  const next = direction > 0 ? samples.line[firstAtLeast(samples.line, line + 1)] : samples.line[firstAtLeast(samples.line, line) - 1];
  if (next !== undefined) pin(spotOn(firstAtLeast(samples.line, next + 1) - 1));
}

function stopPlaying() {
  cancelAnimationFrame(playing);
  playing = null;
  byId("play").textContent = "Play";
}

function play() {
  pin(null);
  let time = state.cursor.index >= lastPrinted(0) ? 0 : state.cursor.time;
  let lastMs = null;
  const advance = (nowMs) => {
    time += ((nowMs - (lastMs ?? nowMs)) / 1000) * byId("pace").value;
    lastMs = nowMs;
    moveCursor(spotAtTime(time));
    playing = requestAnimationFrame(advance);
    if (time >= totalS) stopPlaying();
  };
  playing = requestAnimationFrame(advance);
  byId("play").textContent = "Stop";
}

function colourBy(name) {
  state.colouring = COLOURINGS[name]();
  const refused = samples.refused.includes(1) ? [element("span", [swatch("var(--fault)"), "refused"])] : [];
  byId("legend").replaceChildren(...state.colouring.legend, ...refused);
  redraw(views);
}

function chartQuantity(name) {
  state.quantity = QUANTITIES[name]();
  byId("chart-meaning").textContent = state.quantity.meaning;
  redraw(charts);
}

function chooseLayer(layer) {
  pin(null);
  showLayer(layer);
  moveCursor(spotOn(lastPrinted(state.layer)));
}

function listenToControls() {
  for (const id of ["layer", "layer-number"]) {
    byId(id).max = job.layers;
    byId(id).oninput = (event) => chooseLayer(Number(event.target.value));
  }
  byId("time").max = totalS;
  byId("time").oninput = (event) => {
    pin(null);
    moveCursor(spotAtTime(Number(event.target.value)));
  };
  byId("play").onclick = () => (playing ? stopPlaying() : play());
  byId("pace").append(...PACES.map((pace) => new Option(`${pace}×`, pace)));
  byId("pace").value = PACES.find((pace) => totalS / pace < 150) ?? PACES.at(-1);
  byId("colouring").append(...Object.keys(COLOURINGS).map((name) => new Option(name)));
  byId("colouring").onchange = (event) => colourBy(event.target.value);
  for (const name of Object.keys(QUANTITIES)) {
    const input = Object.assign(element("input"), { type: "radio", name: "quantity", checked: name === "Height" });
    input.onchange = () => chartQuantity(name);
    byId("quantities").append(element("label", [input, name]));
  }
  byId("travel").onchange = (event) => {
    state.travel = event.target.checked;
    redraw(maps);
  };
  byId("side-axis").onchange = (event) => {
    state.sideAxis = event.target.value;
    maps[1].zoomOut();
  };
  byId("fit").onclick = () => views.forEach((view) => view.setView(view.framing(partCorners, 1.15)));
  byId("reset").onclick = () => {
    for (const view of views) view.zoomOut();
    chooseLayer(0);
  };
  byId("previous").onclick = () => stepMove(-1);
  byId("next").onclick = () => stepMove(1);
  byId("unpin").onclick = () => pin(null);
  addEventListener("keydown", (event) => {
    const id = { ArrowLeft: "previous", ArrowRight: "next", Escape: "unpin" }[event.key];
    if (id && state.pinned && !event.target.matches("input, select")) byId(id).click();
  });
  const resizing = new ResizeObserver(() => redraw(plots.filter((plot) => plot.hasResized)));
  for (const plot of plots) resizing.observe(plot.element);
  darkScheme.onchange = () => redraw(plots);
}

fillLists();
plots.forEach(listenToPointer);
listenToControls();
colourBy("height");
chartQuantity("Height");
chooseLayer(0);
