// The controller: which one, its set-points and gains, a step to try them with, and saving it.

import { order, state, watch } from "./bench.js";
import { byId, element, fillSelect, onSubmit, quiet, rounded } from "./dom.js";
import { enableControls } from "./status.js";

const GAIN_RATIO = 1.25; // a click on + or −
const FIRST_GAIN = 0.01; // that a click makes of 0
const SETPOINT_STEPS = 0.25; // a click, as a share of a first step

let fields = []; // for the set-points, and then the gains
let builtFor = "";

export function startKnobs() {
  watch(["controller", "controllers", "journal"], offerControllers);
  watch(["controller", "steps", "journal"], showKnobs); // a refusal in the journal puts a field back
  watch(["steps"], offerSteps);
  watch(["rig"], ({ rig }) => (byId("control").hidden = !rig.sliders.length));
  byId("controller").onchange = ({ target }) => order("choose", { title: target.value });
  byId("step").elements.sensor.onchange = suggestStep;
  onSubmit(byId("step"), ({ sensor, size, seconds }) =>
    order("step", { name: sensor.value, size: size.valueAsNumber, seconds: seconds.valueAsNumber }),
  );
  onSubmit(byId("save"), ({ file }) => order("save", { name: file.value }));
}

function offerControllers({ controller, controllers }) {
  const titles = [...new Set([...controllers, controller?.title ?? ""])].filter(Boolean);
  fillSelect(byId("controller"), [["", "None"], ...titles.map((title) => [title, title])], controller?.title);
}

function showKnobs({ controller, steps }) {
  const { setpoints = [], gains = [], is_saved: isSaved = true } = controller ?? {};
  const names = JSON.stringify([steps, ...[setpoints, gains].map((knobs) => knobs.map(([name]) => name))]);
  if (names !== builtFor) {
    builtFor = names;
    const rows = [...setpoints.map(([name]) => setpointRow(name)), ...gains.map(([name]) => gainRow(name))];
    fields = rows.map((row) => row.querySelector("input"));
    byId("knobs").replaceChildren(...rows);
    enableControls();
  }
  [...setpoints, ...gains].forEach(([, value], place) => {
    if (!fields[place].dataset.isEdited) fields[place].value = rounded(value, 6);
  });
  byId("save").hidden = !controller;
  byId("unsaved").hidden = isSaved;
}

function setpointRow(name) {
  const { unit = "", size = 1 } = state.steps.find((step) => step.name === name) ?? {};
  const click = rounded(SETPOINT_STEPS * size, 1);
  const title = [name, " ", quiet(unit ? `set-point, ${unit}` : "set-point")];
  return knobRow(title, `Set-point of ${name}`, "set_setpoint", name, (value, way) =>
    rounded(value + way * click, 9),
  );
}

function gainRow(name) {
  const scaled = (value, way) =>
    value ? rounded(value * GAIN_RATIO ** (way * Math.sign(value)), 3) : way * FIRST_GAIN;
  return knobRow([name], name, "set_gain", name, scaled);
}

/** A typed value is sent when it is entered, and never digit by digit. `nudged` gives the value after a click. */
function knobRow(title, label, orderName, name, nudged) {
  const field = element("input", { type: "number", step: "any", ariaLabel: label });
  const send = (value) => order(orderName, { name, value });
  field.oninput = () => (field.dataset.isEdited = "yes");
  field.onchange = () => {
    delete field.dataset.isEdited;
    if (Number.isFinite(field.valueAsNumber)) send(field.valueAsNumber);
    else showKnobs(state);
  };
  field.onkeydown = (event) => {
    const way = { ArrowUp: 1, ArrowDown: -1 }[event.key];
    if (!way) return;
    event.preventDefault(); // a step of 1 could be a thousand times the gain
    send(nudged(field.valueAsNumber, way));
  };
  const [less, more] = [
    ["−", "Lower", -1],
    ["+", "Raise", 1],
  ].map(([sign, verb, way]) =>
    element(
      "button",
      { ariaLabel: `${verb} ${label}`, onclick: () => send(nudged(field.valueAsNumber, way)) },
      sign,
    ),
  );
  for (const control of [less, field, more]) {
    Object.assign(control.dataset, { modes: "stopped running exciting", betweenSteps: "" });
  }
  return element(
    "div",
    { className: "knob" },
    element("span", { title: label }, ...title),
    less,
    field,
    more,
  );
}

function offerSteps({ steps }) {
  byId("step").hidden = !steps.length;
  byId("step").elements.sensor.hidden = steps.length === 1;
  byId("step-title").hidden = steps.length > 1;
  fillSelect(
    byId("step").elements.sensor,
    steps.map(({ name }) => [name, name]),
  );
  if (steps.length) suggestStep();
}

function suggestStep() {
  const { sensor, size, seconds } = byId("step").elements;
  const step = state.steps[sensor.selectedIndex];
  size.value = rounded(step.size, 2);
  seconds.value = rounded(step.seconds, 2);
}
