// The connection to the bench, and its state as last heard.

export const state = { mode: "connecting" };
export const held = new Map(); // by actuator: what this page is holding

const listeners = { batches: [], log: [], refusal: [] };
const watchers = [];
let socket = null;

/** For a part of a message other than the state. */
export function on(part, listener) {
  listeners[part].push(listener);
}

/** Calls `watcher` with the state whenever one of these keys has changed. */
export function watch(keys, watcher) {
  watchers.push({ keys, watcher });
}

export function order(name, parameters = {}) {
  if (socket?.readyState !== WebSocket.OPEN) return;
  socket.send(JSON.stringify({ order: name, arguments: parameters, held: Object.fromEntries(held) }));
}

export function connect() {
  socket = new WebSocket(`ws://${location.host}/socket${location.search}`);
  socket.onmessage = (event) => receive(JSON.parse(event.data));
  socket.onclose = () => change({ mode: "closed", is_armed: false, progress: null, recording: null });
  addEventListener("pagehide", () => socket.close());
}

function receive(message) {
  if (message.state) change(message.state);
  for (const [part, value] of Object.entries(message)) {
    listeners[part]?.forEach((listener) => listener(value));
  }
  // This answer keeps the motors running. It comes last, so a page that has failed gives none.
  if (message.state) order("seen");
}

function change(changes) {
  Object.assign(state, changes);
  for (const { keys, watcher } of watchers) {
    if (keys.some((key) => key in changes)) watcher(state);
  }
}
