// Excitations, tuning and zeroing, and what only a simulated rig allows.

import { order, watch } from "./bench.js";
import { byId, element, fillSelect, onSubmit, quiet } from "./dom.js";
import { enableControls } from "./status.js";

const EXCITE_S = 10;
const EXCITE_TICKS = 1000; // on a slow rig

export function startExperiments() {
  watch(["rig"], showRig);
  watch(["pushes"], showPushes);
  watch(["speed"], ({ speed }) => (byId("speed").value = speed));
  watch(["mode", "progress"], showProgress);
  onSubmit(byId("excite"), ({ kind, percent, seconds }) =>
    order("excite", {
      kind: kind.value,
      amplitude: percent.valueAsNumber / 100,
      seconds: seconds.valueAsNumber,
    }),
  );
  onSubmit(byId("tune"), ({ start, percent }) =>
    order("tune", { amplitude: percent.valueAsNumber / 100, from_controller: Boolean(start.value) }),
  );
  byId("zero").onclick = () => order("zero");
  byId("pull-cable").onclick = () => order("pull_cable");
  byId("speed").onchange = ({ target }) => order("set_speed", { speed: Number(target.value) });
}

function showRig({ rig }) {
  const { kind, seconds } = byId("excite").elements;
  fillSelect(
    kind,
    rig.excitations.map((name) => [name, name]),
  );
  seconds.value = Math.max(EXCITE_S, Math.round(EXCITE_TICKS * rig.tick_s));
  byId("excite").hidden = !rig.sliders.length;
  byId("tune").hidden = !rig.sliders.length;
  byId("zeroing").hidden = !rig.has_zero;
  byId("simulator").hidden = !rig.is_simulated;
}

function showPushes({ pushes }) {
  if (!pushes.length) return; // they stay, disabled, while the bench reconnects
  const button = (name, direction, arrow) => {
    const label = `Push ${name} ${direction > 0 ? "up" : "down"}`;
    const made = element("button", { ariaLabel: label, title: label }, arrow);
    made.onclick = () => order("push", { name, direction });
    made.dataset.modes = "stopped running exciting";
    return made;
  };
  const pairs = pushes.map((name) => element("span", {}, button(name, -1, "‹"), name, button(name, 1, "›")));
  byId("pushes").replaceChildren(quiet("Push"), ...pairs);
  enableControls();
}

function showProgress({ mode, progress }) {
  const bar = byId("progress");
  bar.hidden = !["exciting", "tuning", "flashing"].includes(mode);
  if (progress === null) bar.removeAttribute("value");
  else bar.value = progress;
}
