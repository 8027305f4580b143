// What the path's colour can stand for. Red is kept for faults.

const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();
const darkScheme = matchMedia("(prefers-color-scheme: dark)");
const channels = (hex) => [1, 3, 5].map((at) => parseInt(hex.slice(at, at + 2), 16));
const RAMP = ["#6a4bd8", "#2f86d6", "#22b39b", "#8fcb45", "#f2c832"];
const CATEGORIES = ["#2f86d6", "#f2a832", "#22b39b", "#b46be0", "#8fcb45", "#e87fb4", "#55cfe8", "#a8794a", "#6a4bd8", "#d6d04a"];
const NO_OBJECT = "#8b94a3";
const SHADES = 255;

function rampShade(shade) {
  const place = (shade / SHADES) * (RAMP.length - 1);
  const stop = Math.min(Math.floor(place), RAMP.length - 2);
  const [from, to] = [channels(RAMP[stop]), channels(RAMP[stop + 1])];
  return from.map((value, i) => value + (to[i] - value) * (place - stop));
}

function swatch(background, className = "") {
  const mark = element("i", "", className);
  mark.style.background = background;
  return mark;
}

// A colouring gives each segment a shade, the red, green and blue of each shade, and a legend.
function byValue(unit, meaning, valueAt) {
  const [low, high] = printedRange(valueAt);
  const label = (value) => element("span", `${value.toFixed(1)} ${unit}`, "word");
  return {
    shades: Uint8Array.from(column((i) => clamp((valueAt(i) - low) / (high - low || 1), 0, 1) * SHADES)),
    palette: Uint8Array.from(Array.from({ length: SHADES + 1 }, (_, shade) => rampShade(shade)).flat()),
    legend: [label(low), swatch(`linear-gradient(90deg, ${RAMP})`, "ramp"), label(high), element("span", meaning, "hint")],
  };
}

function byObject() {
  const shadeOf = new Map(objectNames.map((name, i) => [name, 1 + (i % CATEGORIES.length)]));
  const entries = objectNames.slice(0, CATEGORIES.length).map((name, i) => element("span", [swatch(CATEGORIES[i]), name]));
  const others = objectNames.length - entries.length;
  const remark = others ? `and ${others} more` : entries.length ? "" : "The slicer labelled no objects.";
  return {
    shades: Uint8Array.from(column((i) => shadeOf.get(objectAt(i)) ?? 0)),
    palette: Uint8Array.from([NO_OBJECT, ...CATEGORIES].flatMap(channels)),
    legend: [...entries, element("span", remark, "hint")],
  };
}

const leastHeadroomAt = (i) =>
  Math.min(job.towers[0].top_mm - heights[0][i], job.towers[1].top_mm - heights[1][i], job.towers[2].top_mm - heights[2][i]);

const COLOURINGS = {
  height: () => byValue("mm", "above the bed", (i) => samples.z[i]),
  speed: () => byValue("mm/s", "that the nozzle really reaches, as planned", (i) => samples.speed[i]),
  flow: () => byValue("mm³/s", "of plastic, at the planned speed", flowAt),
  headroom: () => byValue("mm", "from the nearest carriage to its switch", leastHeadroomAt),
  object: byObject,
};
