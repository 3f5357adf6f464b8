// A uPlot chart in the page's style, that fills its box.

import { colour, formatted } from "./dom.js";

export const WIDTH = 1.4; // of a line
const FONT = "11px system-ui, sans-serif";

function axis(options) {
  return {
    font: FONT,
    stroke: () => colour("quiet"),
    grid: { stroke: () => colour("grid"), width: 1 },
    ticks: { show: false },
    gap: 3,
    ...options,
  };
}

export function line(role, options = {}) {
  return { stroke: () => colour(role), width: WIDTH, pxAlign: 0, points: { show: false }, ...options };
}

/** `options` are uPlot's. `label` writes a value of the upright axis. */
export function makeChart(box, lines, options, label = (value) => formatted(value, 6)) {
  const chart = new uPlot(
    {
      width: box.clientWidth,
      height: box.clientHeight,
      padding: [6, 14, 0, 0],
      legend: { show: false },
      series: [{}, ...lines],
      axes: [
        axis({ size: 20, space: 80, values: (_, times) => times.map((time) => `${formatted(time, 9)} s`) }),
        axis({ size: 54, space: 22, values: (_, values) => values.map(label) }),
      ],
      ...options,
    },
    [[], ...lines.map(() => [])],
    box,
  );
  const observer = new ResizeObserver(() => {
    if (box.clientWidth) chart.setSize({ width: box.clientWidth, height: box.clientHeight });
  });
  observer.observe(box);
  chart.hooks.destroy = [() => observer.disconnect()];
  return chart;
}

/** Runs `paint` with a pen that stays inside the chart's area. */
export function painting(chart, paint) {
  const { ctx: pen, bbox: area } = chart;
  pen.save();
  pen.beginPath();
  pen.rect(area.left, area.top, area.width, area.height);
  pen.clip();
  pen.font = FONT.replace("11", 10 * devicePixelRatio);
  pen.textBaseline = "top";
  pen.textAlign = "left";
  paint(pen, area);
  pen.restore();
}

/** Shades between two values. Either may be infinite. */
export function shade(chart, low, high, tone) {
  const { min, max } = chart.scales.y;
  if (high <= min || low >= max) return;
  const top = chart.valToPos(Math.min(high, max), "y", true);
  const bottom = chart.valToPos(Math.max(low, min), "y", true);
  painting(chart, (pen, area) => {
    pen.globalAlpha = 0.12;
    pen.fillStyle = colour(tone);
    pen.fillRect(area.left, top, area.width, bottom - top);
  });
}

/** A named line across the chart at a value. */
export function rule(chart, value, tone, text) {
  const y = Math.round(chart.valToPos(value, "y", true));
  painting(chart, (pen, area) => {
    if (y < area.top || y > area.top + area.height) return;
    const isNearTop = y - area.top < 14 * devicePixelRatio;
    pen.fillStyle = colour(tone);
    pen.textBaseline = isNearTop ? "top" : "bottom";
    pen.fillText(text, area.left + 4, isNearTop ? y + 3 : y - 1);
    pen.globalAlpha = 0.5;
    pen.fillRect(area.left, y, area.width, devicePixelRatio);
  });
}

/** A named line down the chart at a time. The name is cut at the time `until`. */
export function flag(chart, time, tone, text, until = chart.scales.x.max) {
  const x = Math.round(chart.valToPos(time, "x", true));
  painting(chart, (pen, area) => {
    pen.fillStyle = colour(tone);
    pen.globalAlpha = 0.55;
    pen.fillRect(x, area.top, devicePixelRatio, area.height);
    pen.globalAlpha = 1;
    pen.beginPath();
    pen.rect(x, area.top, chart.valToPos(until, "x", true) - x - 3, area.height);
    pen.clip();
    pen.textBaseline = "bottom";
    pen.fillText(text, x + 4, area.top + area.height - 2);
  });
}
