// Driving by hand. A slider drives only while it is held, and then springs back.

import { held, order, watch } from "./bench.js";
import { byId, element, formatted } from "./dom.js";
import { enableControls } from "./status.js";

const NOTCHES = 200;

let releases = [];

export function startHand() {
  watch(["rig"], ({ rig }) => {
    releases = [];
    byId("sliders").replaceChildren(...rig.sliders.map(sliderRow));
    byId("by-hand").hidden = !rig.sliders.length;
    enableControls();
  });
  watch(["mode", "controller"], ({ mode, controller }) => {
    const armedHint = controller ? "adds to the controller" : "only while held";
    byId("hand-hint").textContent = mode === "running" ? armedHint : "arm first";
  });
  watch(["mode", "seat"], releaseAll);
  for (const type of ["pointerup", "pointercancel", "keyup", "blur", "contextmenu", "visibilitychange"]) {
    addEventListener(type, releaseAll);
  }
}

function releaseAll() {
  releases.forEach((release) => release());
}

function sliderRow({ name, unit, low, high }) {
  const slider = element("input", {
    type: "range",
    min: low,
    max: high,
    step: (high - low) / NOTCHES,
    ariaLabel: name,
  });
  const shown = element("output");
  const show = (value) => (shown.value = `${formatted(value, 3)} ${unit}`);
  let isHeld = false;

  function release() {
    isHeld = false;
    slider.value = 0;
    show(0);
    if (held.delete(name)) order("hold");
  }

  slider.dataset.modes = "running";
  slider.onpointerdown = () => (isHeld = true);
  slider.onkeydown = ({ key }) => (isHeld = key.startsWith("Arrow")); // Home and End would give full drive
  slider.onblur = release;
  slider.oninput = () => {
    if (!isHeld) return release();
    held.set(name, slider.valueAsNumber);
    show(slider.valueAsNumber);
    order("hold");
  };
  releases.push(release);
  release();
  return element("label", { className: "knob slider" }, element("span", {}, name), slider, shown);
}
