// The header and the banner: Arm and Stop, the mode, the link's health, and what may be used now.

import { on, order, state, watch } from "./bench.js";
import { byId, duration, element, formatted } from "./dom.js";

const REFUSAL_MS = 5000;
const MODES = {
  closed: ["Closed", "danger"],
  offline: ["Offline", "danger"],
  connecting: ["Connecting", "warning"],
  flashing: ["Flashing", "warning"],
  stopped: ["Motors off", ""],
  zeroing: ["Zeroing: waits for rest", "warning"],
  arming: ["Arming: waits for rest", "warning"],
  running: ["Running", "good"],
  exciting: ["Exciting", "good"],
  tuning: ["Tuning", "good"],
};
const SAMPLING = ["stopped", "running", "exciting"];
const CLOSED =
  "The motors stop when this page is not heard. Reload it, or open the address that rigloop live printed.";

let refusalTimer = null;

export function startStatus() {
  addEventListener("keydown", (event) => event.key === "Escape" && order("stop"), { capture: true });
  byId("stop").onpointerdown = () => order("stop"); // sooner than a click, and even if the pointer slips off
  for (const id of ["stop", "arm", "take-control", "reconnect", "flash"]) {
    byId(id).onclick = ({ target }) => {
      order(id.replace("-", "_"));
      target.blur(); // or a later Space would arm again
    };
  }
  watch(["rig"], showRig);
  watch(["mode", "fault", "health", "seat"], showMode);
  watch(["health"], showHealth);
  watch(["mode", "seat", "is_stepping"], enableControls);
  on("refusal", showRefusal);
}

/** A control lists the modes in which the page in control may use it. */
export function enableControls() {
  const isPilot = state.seat === "yours" && state.mode !== "closed";
  for (const control of document.querySelectorAll("[data-modes]")) {
    const modes = control.dataset.modes.split(" ");
    const mustWait = state.is_stepping && "betweenSteps" in control.dataset;
    control.disabled = !isPilot || mustWait || !(modes.includes(state.mode) || modes.includes("any"));
  }
}

export function showRefusal(text) {
  byId("refusal").textContent = text;
  byId("refusal").hidden = false;
  clearTimeout(refusalTimer);
  refusalTimer = setTimeout(() => (byId("refusal").hidden = true), REFUSAL_MS);
}

function showRig({ rig }) {
  document.title = `${rig.name} · Rigloop`;
  byId("rig-name").textContent = rig.name;
  byId("port").textContent = rig.is_simulated ? `simulated, ${rig.port}` : rig.port;
  byId("arm").hidden = !rig.sliders.length;
}

function showMode({ mode, fault, health, seat, rig }) {
  const isSilent = SAMPLING.includes(mode) && health.is_silent && !fault;
  const [label, tone] = isSilent ? ["No answer", "danger"] : MODES[mode];
  byId("mode").textContent = label;
  byId("mode").className = `pill ${tone}`;
  byId("take-control").hidden = seat === "yours" || mode === "closed";
  byId("reconnect").hidden = mode !== "offline";
  byId("flash").hidden = mode !== "offline" || rig.is_simulated;

  if (mode === "closed") showBanner("danger", "The bench is out of reach.", CLOSED);
  else if (fault) showBanner("danger", "Fault.", fault);
  else if (isSilent)
    showBanner("danger", "The device is silent.", "It stops its motors when it hears nothing.");
  else if (seat === "taken")
    showBanner("warning", "Watching.", "Another page is in control. Stop still works.");
  else if (seat === "empty") showBanner("warning", "Watching.", "No page is in control.");
  else byId("banner").hidden = true;
}

function showBanner(tone, title, text) {
  byId("banner").hidden = false;
  byId("banner").className = tone;
  byId("banner-title").textContent = title;
  byId("banner-text").textContent = text;
}

function showHealth({ health, rig }) {
  const load = health.worst_tick_s / rig.tick_s;
  const tick = load ? `${duration(health.worst_tick_s)}, ${Math.round(100 * load)} %` : "–";
  const figures = [
    ["Rate", `${formatted(1 / rig.tick_s)} Hz`, false],
    ["Longest tick", tick, load > 0.8],
    ["Missed ticks", health.missed_ticks, health.missed_ticks > 0],
    ["Lost samples", health.lost, health.lost > 0],
    ["Bad frames", health.damaged_frames, health.damaged_frames > 0],
  ];
  byId("health").replaceChildren(
    ...figures.map(([name, value, isBad]) =>
      element(
        "div",
        {},
        element("dt", {}, name),
        element("dd", { className: isBad ? "warning" : "" }, value),
      ),
    ),
  );
}
