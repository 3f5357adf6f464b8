// What has happened, notes, and recording.

import { order, state, watch } from "./bench.js";
import { byId, element, onSubmit } from "./dom.js";
import { showRefusal } from "./status.js";

let lastNumber = null;

export function startJournal() {
  watch(["journal"], showJournal);
  watch(["recording"], showRecording);
  byId("record").onclick = () => order(state.recording ? "stop_recording" : "record");
  onSubmit(byId("note"), ({ text }) => {
    order("note", { text: text.value });
    text.value = "";
  });
}

function showJournal({ journal }) {
  const items = journal.map(({ time_s, kind, text }) => {
    const time = element("time", {}, `${time_s.toFixed(1)} s`);
    return element("li", { className: kind === "refused" ? "warning" : "" }, time, text);
  });
  byId("entries").replaceChildren(...items.toReversed());
  const news = journal.filter(({ number }) => lastNumber !== null && number > lastNumber);
  news.filter(({ kind }) => kind === "refused").forEach(({ text }) => showRefusal(text));
  lastNumber = journal.at(-1)?.number ?? -1;
}

function showRecording({ recording }) {
  byId("record").classList.toggle("on", Boolean(recording));
  byId("record").textContent = recording ? `End recording, ${recording.seconds} s` : "Record";
}
