// One channel's plot: its lines, limits and goal, and a legend with the values at the cursor.

import { WIDTH, flag, line, makeChart, rule, shade } from "./chart.js";
import { element, formatted, quiet } from "./dom.js";

const MARGIN = 0.14; // of the range, above and below
const REACH = 1.5; // times the data's range, within which a goal or a limit is brought into view
const DASHES = { setpoint: [5, 4] };

export class Plot {
  #keys;
  #layers;
  #chart;
  #notes = [];
  #pin = null;

  /** `gestures` has zoom, pin, hover and resume. Only a plot `atBottom` labels its time. */
  constructor(parent, description, gestures, atBottom) {
    this.description = description;
    this.#keys = description.lines.map(([, role, label], place) => this.#key(role, label, place));
    const title = element("h2", {}, description.name, " ", quiet(description.unit));
    const box = element("div", { className: "chart" });
    const legend = element("div", { className: "legend" }, title, ...this.#keys);
    parent.append(element("div", { className: "plot" }, legend, box));

    this.#layers = description.lines.toReversed(); // the measurement goes on top
    const lines = this.#layers.map(([, role]) => line(role, { dash: DASHES[role] }));
    this.#chart = makeChart(box, lines, {
      scales: { x: { time: false }, y: { range: (_, least, most) => this.#range(least, most) } },
      cursor: {
        y: false,
        points: { show: false },
        drag: { setScale: false },
        bind: { dblclick: () => null },
      },
      hooks: { drawAxes: [() => this.#drawBounds()], draw: [() => this.#drawFlags()] },
    });
    if (!atBottom) Object.assign(this.#chart.axes[0], { size: () => 8, values: () => [] });
    listen(this.#chart, gestures);
  }

  get pixels() {
    return this.#chart.bbox.width / devicePixelRatio;
  }

  draw(samples, view) {
    const data = this.#layers.map(([column]) => samples.extremesOf(column, view.stretches));
    this.#notes = view.notes;
    this.#pin = view.pin;
    for (const series of this.#chart.series.slice(1))
      series.width = view.isDense ? 1 / devicePixelRatio : WIDTH;
    this.#chart.batch(() => {
      this.#chart.setData([view.times, ...data], false);
      this.#chart.setScale("x", { min: view.from, max: view.to });
    });
  }

  /** The values at a time, or their change since the pin. */
  read(samples, time, pin, showsCursor) {
    this.description.lines.forEach(([column], place) => {
      const value = samples.valueAt(column, time);
      const text = pin === null ? formatted(value) : `Δ ${formatted(value - samples.valueAt(column, pin))}`;
      this.#keys[place].lastChild.value = text;
    });
    this.#chart.setCursor({ left: showsCursor ? this.#chart.valToPos(time, "x") : -10, top: 0 }, false);
  }

  remove() {
    this.#chart.destroy();
  }

  #key(role, label, place) {
    const name = place === 0 ? "" : label;
    const key = element("button", { className: `key ${role}`, title: `Show or hide ${label}` }, name);
    key.append(element("output", { ariaLive: "off" }));
    key.onclick = () => {
      const show = key.ariaPressed === "false";
      key.ariaPressed = String(show);
      this.#chart.setSeries(this.#layers.length - place, { show });
    };
    return key;
  }

  #range(least, most) {
    const { low, high, goal, least_span: leastSpan } = this.description;
    const shown = [least ?? 0, most ?? 0];
    const reach = REACH * (shown[1] - shown[0]) || Infinity;
    const isNear = (mark) => mark !== null && mark > shown[0] - reach && mark < shown[1] + reach;
    const marks = [...shown, ...[goal].filter((mark) => mark !== null), ...[low, high].filter(isNear)];
    const bottom = Math.min(...marks);
    const top = Math.max(...marks);
    const span = Math.max(top - bottom, leastSpan, 1e-5 * Math.abs(top)) || 1;
    return [-1, 1].map((side) => (top + bottom) / 2 + side * (0.5 + MARGIN) * span);
  }

  #drawBounds() {
    const { low, high, goal, tolerance } = this.description;
    if (goal !== null) {
      shade(this.#chart, goal - tolerance, goal + tolerance, "good");
      rule(this.#chart, goal, "good", "goal");
    }
    if (low !== null) shade(this.#chart, -Infinity, low, "danger");
    if (high !== null) shade(this.#chart, high, Infinity, "danger");
    for (const limit of [low, high]) {
      if (limit !== null) rule(this.#chart, limit, "danger", "limit");
    }
  }

  #drawFlags() {
    const isFirst = !this.#chart.root.closest(".plot").previousSibling;
    this.#notes.forEach((note, place) => {
      flag(this.#chart, note.time_s, "quiet", isFirst ? note.text : "", this.#notes[place + 1]?.time_s);
    });
    if (this.#pin !== null) flag(this.#chart, this.#pin, "ink", "");
  }
}

function listen(chart, gestures) {
  const area = chart.over;
  const timeOf = (event) => chart.posToVal(event.clientX - area.getBoundingClientRect().left, "x");
  area.onpointermove = (event) => gestures.hover(timeOf(event));
  area.onpointerleave = () => gestures.hover(null);
  area.ondblclick = gestures.resume;
  area.onpointerdown = (press) => {
    const pressedAt = timeOf(press);
    area.setPointerCapture(press.pointerId);
    area.onpointerup = (release) => {
      const times = [pressedAt, timeOf(release)];
      if (Math.abs(release.clientX - press.clientX) < 5) gestures.pin(pressedAt);
      else gestures.zoom(Math.min(...times), Math.max(...times));
    };
  };
  chart.hooks.setSelect = [() => chart.setSelect({ width: 0, height: 0 }, false)];
  area.onwheel = (event) => {
    if (!event.ctrlKey && !event.shiftKey) return; // the plain wheel scrolls the list of plots
    event.preventDefault();
    const { min, max } = chart.scales.x;
    const turn = Math.sign(event.deltaY || event.deltaX);
    const centre = timeOf(event);
    if (event.ctrlKey) gestures.zoom(...[min, max].map((end) => centre + (end - centre) * 1.25 ** turn));
    else gestures.zoom(...[min, max].map((end) => end + 0.1 * turn * (max - min)));
  };
}
