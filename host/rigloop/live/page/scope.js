// All the plots on one time axis: live, paused, or showing a stored log.

import { on, order, state, watch } from "./bench.js";
import { byId, duration, fillSelect, formatted } from "./dom.js";
import { drawRig } from "./drawing.js";
import { Plot } from "./plot.js";
import { CAPACITY, Samples } from "./samples.js";

const SPANS_S = [1, 2, 5, 10, 30, 60, 120, 300, 600, 1800, 3600, 14400];
const FIRST_SPAN_S = 10;
const FIRST_SPAN_TICKS = 500; // on a slow rig
const MOST_IN_ONE_COLUMN = 5;
const GAP_TICKS = 1.5;
const DENSE_ROWS = 4; // a pixel, above which lines are hairlines: those are many times quicker to draw

export const live = new Samples();
export const drawn = new EventTarget(); // tells of each frame

let log = null; // a stored one that is open: its name, samples and notes
let frozen = null; // [from, to] while the plots stand still
let hovered = null;
let pinned = null;
let plots = [];
let isDue = false;
let isStale = false;

const gestures = {
  hover(time) {
    hovered = frozen ? time : null;
    request();
  },
  pin(time) {
    frozen ??= shownTimes();
    pinned = pinned === null ? time : null;
    hovered = time;
    redraw();
  },
  zoom(from, to) {
    if (to - from > 2 * state.rig.tick_s) frozen = [from, to];
    pinned = null;
    redraw();
  },
  resume() {
    frozen = log && [log.samples.firstTime, log.samples.lastTime];
    pinned = null;
    hovered = null;
    redraw();
  },
};

export function startScope() {
  on("batches", (batches) => {
    batches.forEach((batch) => live.add(batch));
    if (batches.length && !frozen) redraw();
    else if (batches.length) request();
  });
  on("log", ({ name, batches, notes }) => {
    const samples = new Samples();
    samples.add(batches[0]);
    show({ name, samples, notes });
  });
  watch(["rig"], offerSpans);
  watch(["plots"], rebuild);
  watch(["logs"], offerLogs);
  watch(["is_armed"], () => state.is_armed && log && show(null)); // a moving rig is never behind an old log
  byId("span").onchange = gestures.resume;
  byId("logs").onchange = ({ target }) => {
    if (target.value) order("open_log", { name: target.value });
    else show(null);
    offerLogs();
  };
  byId("pause").onclick = () => {
    if (log) show(null);
    else if (frozen) gestures.resume();
    else gestures.zoom(...shownTimes());
  };
  new ResizeObserver(redraw).observe(byId("plots"));
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", redraw);
}

function show(opened) {
  log = opened;
  offerLogs();
  rebuild();
  gestures.resume();
}

function offerSpans({ rig }) {
  const spans = SPANS_S.filter((span) => span >= 10 * rig.tick_s && span <= (CAPACITY / 2) * rig.tick_s);
  const first = spans.find((span) => span >= Math.max(FIRST_SPAN_S, FIRST_SPAN_TICKS * rig.tick_s));
  const label = (span) => (span < 120 ? `${span} s` : `${span / 60} min`);
  fillSelect(
    byId("span"),
    spans.map((span) => [span, label(span)]),
    first ?? spans.at(-1),
  );
}

function offerLogs() {
  const choices = state.logs.map((name) => [name, name]);
  fillSelect(byId("logs"), [["", log ? "Live" : "Open a log…"], ...choices], log?.name ?? "");
  byId("logs").hidden = !choices.length;
}

/** A log's columns go where the rig's namesakes do, and any others get plots of their own. */
function plotsOfLog() {
  const names = [...log.samples.columns.keys()].filter((name) => name !== "lost_before");
  const bare = { unit: "", low: null, high: null, goal: null, least_span: 0 };
  const known = state.plots.filter(({ name }) => names.includes(name));
  const others = names.filter(
    (name) => !known.some((plot) => [plot.name, `setpoint_${plot.name}`].includes(name)),
  );
  return [
    ...known.map((plot) => {
      const setpoint = [`setpoint_${plot.name}`, "setpoint", "set-point"];
      return { ...plot, lines: [plot.lines[0], setpoint].filter(([column]) => names.includes(column)) };
    }),
    ...others.map((name) => ({ ...bare, name, lines: [[name, "measured", name]] })),
  ];
}

function rebuild() {
  const descriptions = log ? plotsOfLog() : state.plots;
  const parent = byId("plots");
  plots.forEach((plot) => plot.remove());
  parent.replaceChildren();
  const columns = descriptions.length > MOST_IN_ONE_COLUMN ? 2 : 1;
  parent.classList.toggle("many", columns > 1);
  parent.classList.toggle("led", descriptions[0].goal !== null); // a goal's plot is taller
  const firstAtBottom = descriptions.length - columns;
  plots = descriptions.map(
    (description, place) => new Plot(parent, description, gestures, place >= firstAtBottom),
  );
  redraw();
}

function shownTimes() {
  const filled = Math.max(live.lastTime - live.firstTime, FIRST_SPAN_S);
  const span = Math.min(Number(byId("span").value), filled);
  const to = Math.max(live.lastTime, live.firstTime + span);
  return frozen ?? [to - span, to];
}

function redraw() {
  isStale = true;
  request();
}

function request() {
  if (!isDue && plots.length) requestAnimationFrame(draw);
  isDue = plots.length > 0;
}

function draw() {
  const samples = log?.samples ?? live;
  if (isStale) drawPlots(samples);
  isDue = false;
  isStale = false;
  const time = hovered ?? shownTimes()[1];
  plots.forEach((plot) => plot.read(samples, time, hovered === null ? null : pinned, hovered !== null));
  drawRig((name) => samples.valueAt(name, log || hovered !== null ? time : Infinity));
  byId("pause").textContent = log ? "Back to live" : frozen ? "Resume" : "Pause";
  byId("pause").className = frozen ? "warning" : "";
  byId("span").hidden = Boolean(log);
  byId("hint").textContent = hint();
  drawn.dispatchEvent(new Event("frame"));
}

function drawPlots(samples) {
  const [from, to] = shownTimes();
  // The rows of a long log have been thinned.
  const rowSeconds = log ? (2 * (samples.lastTime - samples.firstTime)) / samples.length : state.rig.tick_s;
  const stretches = samples.stretches(from, to, plots[0].pixels, GAP_TICKS * rowSeconds);
  const notes = log?.notes ?? state.journal.filter(({ kind }) => kind === "noted");
  const view = {
    from,
    to,
    stretches,
    times: samples.timesOf(stretches),
    notes: notes.filter(({ time_s }) => time_s >= from && time_s <= to),
    pin: pinned,
    isDense: (to - from) / rowSeconds > DENSE_ROWS * plots[0].pixels,
  };
  plots.forEach((plot) => plot.draw(samples, view));
}

function hint() {
  if (hovered !== null && pinned !== null) {
    const apart = Math.abs(hovered - pinned);
    return `Δt ${duration(apart)}, or ${formatted(1 / apart, 3)} Hz`;
  }
  if (hovered !== null) return `At ${formatted(hovered, 6)} s. Click to measure from here.`;
  if (frozen) return "Drag to zoom. Ctrl or Shift and the wheel zoom and pan. Double-click resets.";
  const model = state.horizon_s ? ` The model restarts every ${duration(state.horizon_s)}.` : "";
  return `Drag to zoom, click to measure.${model}`;
}
