// The page's words: the lists beside the views, and what is said about a spot.

const MOST_OTHERS = 8;
const MEANINGS = {
  "Motion time": "Planned moves and dwells, without homing, heating or pauses.",
  Filament: "What is fed, less what is drawn back.",
  Layers: "As the slicer counts them, or one for each new printing height.",
  Moves: "Lines that move something. An arc is one.",
  Part: "The width, depth and height of what is printed.",
  "Worst blend miss": "How far the nozzle would stray under firmware that cuts moves into straight 1 mm pieces. This host follows the curve.",
  "Placed with": "The job is shown moved or turned by these options, so positions differ from its lines.",
};

function element(tag, content = "", className = "") {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...[content].flat());
  return made;
}

// A line may break after a minus sign, but not inside a number or an option.
const unbroken = (text) => text.split(/(\S*-\S*)/).map((part, i) => (i % 2 && part.length < 30 ? element("span", part, "word") : part));
const code = (text) => element("code", unbroken(text));
const prose = (text, className) => element("p", text.split(/`([^`]*)`/).flatMap((part, i) => (i % 2 ? code(part) : unbroken(part))), className);
const fixed = (value, decimals) => value.toFixed(decimals).replace(/^-(?=[0.]*$)/, "");

const lineOf = (spot) => spot.line ?? samples.line[spot.index];

function place(spot) {
  const layer = spot.isMove === false ? spot.layer : samples.layer[spot.index];
  return `line ${lineOf(spot)}${layer ? ` · layer ${layer}` : ""} · ${clock(spot.time, 1)}`;
}

function carriageRows({ index, position, isMove }) {
  const headrooms = job.towers.map((tower) => tower.top_mm - carriageMm(tower, ...position));
  const least = Math.min(...headrooms);
  return TOWERS.map((name, i) => {
    if (Number.isNaN(headrooms[i])) return element("span", `${name}: out of reach`, "fault");
    const parts = [`${name} ${fixed(job.towers[i].top_mm - headrooms[i], 2)}`, `headroom ${fixed(headrooms[i], 2)}`];
    if (isMove !== false) parts.push(`${samples[`speed_${name}`][index]} mm/s`);
    const isClosest = headrooms[i] < least + 0.005;
    return element("span", parts.join(" · ") + (isClosest ? " ◂ closest" : ""), isClosest ? `${name} closest` : name);
  });
}

function motion(index) {
  if (samples.stroke[index] === JUMP) return "Starts here";
  if (samples.stroke[index] === TRAVEL) return samples.speed[index] ? `Travels at ${samples.speed[index]} mm/s` : "The nozzle rests";
  return [`Prints at ${samples.speed[index]} mm/s`, `${flowAt(index).toFixed(1)} mm³/s`, objectAt(index)].filter(Boolean).join(" · ");
}

async function describe(spot) {
  const line = lineOf(spot);
  const others = [...new Set((spot.others ?? []).map((index) => samples.line[index]))].filter((other) => other !== line);
  const otherRows = others.slice(0, MOST_OTHERS).map(async (other) => element("span", [`also line ${other}: `, code(await lineText(other))], "where"));
  return [
    element("b", place(spot)),
    code(spot.isMove === false ? spot.finding?.text ?? "" : await lineText(line)),
    element("span", spot.position.map((mm, axis) => `${"XYZ"[axis]} ${fixed(mm, 2)}`).join("  ")),
    element("span", spot.isMove === false ? "" : motion(spot.index)),
    ...carriageRows(spot),
    ...(await Promise.all(otherRows)),
    element("span", others.length > MOST_OTHERS ? `and ${others.length - MOST_OTHERS} more lines` : "", "where"),
  ].filter((row) => row.textContent);
}

// Only the heading is a button, since a button's text cannot be selected.
function listItem(tone, spot, heading, body = []) {
  const item = element("li", [element("button", [element("b", heading), " ", element("span", place(spot), "where")]), ...body], tone);
  item.onclick = (event) => {
    const isCopying = !event.target.closest("button") && (!getSelection().isCollapsed || event.target.closest(".fix"));
    if (!isCopying) jumpTo(spot, item);
  };
  return item;
}

function findingItem(finding) {
  const { severity, kind, text, macro, message, advice, fix, spot } = finding;
  const body = [text && code(text), macro && code(`→ ${macro}`), message && prose(`${message}. ${advice}`), fix && prose(`Fix: ${fix}`, "fix")];
  // The report gives the time at which the move begins, and the marker is where it goes wrong.
  if (clock(finding.time_s) !== clock(spot.time)) body.push(element("span", `The move begins at ${clock(finding.time_s)}.`, "where"));
  return listItem(severity, { ...spot, finding }, kind, body.filter(Boolean));
}

function fillLists() {
  byId("name").textContent = job.name;
  byId("machine-name").textContent = `on ${job.machine}`;
  Object.assign(byId("verdict"), { textContent: job.verdict, className: job.ok ? "good" : "fault" });
  for (const [label, value] of job.summary) {
    const figure = byId("summary").appendChild(element("div", [element("dt", label), element("dd", value)]));
    figure.title = MEANINGS[label] ?? "";
    if (figure.title) byId("meanings").append(element("dt", label), element("dd", figure.title));
  }
  byId("notes").append(...job.notes.map((note) => prose(note, "hint")));
  byId("findings").append(...findings.map(findingItem));
  byId("pauses").append(...pauses.map(findingItem));
  const closestMm = Math.min(...job.headroom.map((least) => least.headroom_mm));
  for (const least of job.headroom) {
    const heading = `${least.tower}: ${fixed(least.headroom_mm, 2)} mm${fixed(least.headroom_mm, 2) === fixed(closestMm, 2) ? " ◂ closest" : ""}`;
    byId("peaks").append(listItem(least.tower, locate({ ...least, kind: "headroom" }), heading));
  }
  for (const { severity, spot } of marked) {
    byId("ticks").appendChild(element("i", "", severity)).style.left = `${clamp((100 * spot.time) / totalS, 0, 100)}%`;
  }
}
