// The last step's response, against the one before.

import { watch } from "./bench.js";
import { line, makeChart, shade } from "./chart.js";
import { byId, duration, element, formatted } from "./dom.js";

const BAND = 0.05;

const percent = (share) => `${Math.round(1000 * share) / 10} %`;
const unsettled = ({ final_band: band }) => `no, only ±${percent(band)}`;
const FIGURES = [
  ["Rise, 10–90 %", "rise_s", (seconds) => (seconds === null ? "never" : duration(seconds))],
  ["Overshoot", "overshoot", percent],
  [
    "Settling, ±5 %",
    "settling_s",
    (seconds, each) => (seconds === null ? unsettled(each) : duration(seconds)),
  ],
  ["Final error", "final_error", percent],
];

let chart = null;

export function startResponse() {
  watch(["tries"], ({ tries }) => {
    const [latest, before] = tries.toReversed();
    byId("response").hidden = !latest;
    if (!latest) return;
    showCurves(latest, before);
    showFigures(latest, before);
  });
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => chart?.redraw());
}

function showCurves(latest, before) {
  chart ??= makeChart(
    byId("response-plot"),
    [line("quiet", { dash: [4, 3], spanGaps: true }), line("measured", { spanGaps: true })],
    {
      scales: {
        x: { time: false },
        y: { range: (_, least, most) => [Math.min(least, 0), Math.max(most, 1) + 0.1] },
      },
      cursor: { show: false },
      hooks: { drawAxes: [(self) => shade(self, 1 - BAND, 1 + BAND, "good")] },
    },
    (share) => `${Math.round(100 * share)} %`,
  );
  chart.setData(uPlot.join([before, latest].map((each) => [each?.time_s ?? [], each?.progress ?? []])));
}

function showFigures(latest, before) {
  const tries = before ? [latest, before] : [latest];
  const row = (name, cells) => element("tr", {}, element("th", {}, name), ...cells);
  const heads = [
    element("th", { className: "key measured" }, "this try"),
    element("th", { className: "key before" }, "the try before"),
  ];
  byId("figures").replaceChildren(
    row("", heads.slice(0, tries.length)),
    latest.gains.length
      ? row(
          "Gains",
          tries.map((each) => gainsCell(each, tries)),
        )
      : "",
    ...FIGURES.map(([name, key, write]) =>
      row(
        name,
        tries.map((each) => {
          const className =
            each === latest && isSameStep(latest, before) ? verdict(latest[key], before[key]) : "";
          return element("td", { className }, write(each[key], each));
        }),
      ),
    ),
  );
}

/** With just the gains in which the tries differ, if there are any. */
function gainsCell({ gains }, tries) {
  const listed = (some) => some.map(([name, value]) => `${name} ${formatted(value, 3)}`).join(", ");
  const changed = gains.filter(([, value], place) => tries.some((other) => other.gains[place][1] !== value));
  return element("td", { title: listed(gains) }, listed(changed.length ? changed : gains));
}

const isSameStep = (latest, before) => latest.name === before?.name && latest.size === before.size;

/** Less is better, and a change of under a tenth, or of 0.005, may be noise. */
function verdict(latest, before) {
  const [now, then] = [latest, before].map((value) => Math.abs(value ?? Infinity));
  if (now < 0.9 * then - 0.005) return "good";
  return then < 0.9 * now - 0.005 ? "warning" : "";
}
