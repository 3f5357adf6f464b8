// A sketch of the rig, from its sensors. Each shape stands about the origin, with y downwards.

import { state, watch } from "./bench.js";
import { byId, colour, formatted } from "./dom.js";

const LINK = 44; // pixels
const WHEEL = 30;
const MIDDLE = 52;
const MOST_CELLS = 5;

const canvas = byId("drawing");
const pen = canvas.getContext("2d");

export function startDrawing() {
  watch(["rig"], ({ rig }) => {
    canvas.hidden = !rig.drawing.length;
    byId("rig").hidden = canvas.hidden && !(rig.is_simulated && rig.sliders.length);
  });
}

/** `read` gives a sensor's value. */
export function drawRig(read) {
  const { clientWidth: width, clientHeight: height } = canvas;
  canvas.width = width * devicePixelRatio; // which also clears it
  canvas.height = height * devicePixelRatio;
  pen.scale(devicePixelRatio, devicePixelRatio);
  pen.lineCap = "round";
  pen.textAlign = "center";
  pen.font = "11px system-ui, sans-serif";
  const cells = cellsOf(state.rig.drawing);
  const cellWidth = width / cells.length;
  cells.forEach((parts, place) => {
    pen.save();
    pen.translate((place + 0.5) * cellWidth, MIDDLE);
    pen.fillStyle = colour("quiet");
    pen.fillText(parts.map(({ name }) => name).join(", "), 0, height - MIDDLE - 3, cellWidth - 6);
    parts.forEach((part) => SHAPES[part.shape](part, read(part.name), cellWidth));
    pen.restore();
  });
}

/** A rig's only pole rides on its only carriage. All else stands side by side. */
function cellsOf(parts) {
  const slides = parts.filter(({ shape }) => shape === "slide");
  const poles = parts.filter(({ shape }) => shape === "hanging" || shape === "upright");
  const joined = slides.length === 1 && poles.length === 1 ? [...slides, ...poles] : [];
  const alone = parts.filter((part) => !joined.includes(part)).map((part) => [part]);
  return [joined, ...alone].filter((cell) => cell.length).slice(0, MOST_CELLS);
}

function stroke(tone, width, x0, y0, x1, y1) {
  pen.strokeStyle = colour(tone);
  pen.lineWidth = width;
  pen.beginPath();
  pen.moveTo(x0, y0);
  pen.lineTo(x1, y1);
  pen.stroke();
}

function disc(tone, x, y, radius) {
  pen.fillStyle = colour(tone);
  pen.beginPath();
  pen.arc(x, y, radius, 0, 2 * Math.PI);
  pen.fill();
}

const shareOf = ({ low, high }, value) => Math.min(Math.max((value - low) / (high - low), 0), 1);

/** `down` is 1 if the angle is 0 where the pole hangs, and -1 if it is 0 upright. */
function pole(down, { turn, goal }, angle, cellWidth) {
  const length = Math.min(LINK, cellWidth / 2 - 6);
  const tip = (value) => {
    const radians = (2 * Math.PI * value) / turn;
    return [length * Math.sin(radians), down * length * Math.cos(radians)];
  };
  pen.setLineDash([2, 4]);
  stroke("good", 1.5, 0, 0, ...tip(goal));
  pen.setLineDash([]);
  stroke("measured", 4, 0, 0, ...tip(angle));
  disc("measured", ...tip(angle), 6);
  disc("ink", 0, 0, 3.5);
}

const SHAPES = {
  hanging: (...given) => pole(1, ...given),
  upright: (...given) => pole(-1, ...given),

  wheel({ turn }, angle, cellWidth) {
    const radius = Math.min(WHEEL, cellWidth / 2 - 6);
    const radians = (2 * Math.PI * angle) / turn;
    disc("edge", 0, 0, radius + 3);
    disc("field", 0, 0, radius);
    stroke("measured", 4, 0, 0, (radius - 6) * Math.sin(radians), -(radius - 6) * Math.cos(radians));
    disc("ink", 0, 0, 3.5);
  },

  /** It leaves the origin on the carriage. */
  slide(part, position, cellWidth) {
    const half = 0.42 * cellWidth;
    const place = (value) => (2 * shareOf(part, value) - 1) * half;
    stroke("edge", 4, -half, 0, half, 0);
    for (const end of [-half, half]) stroke("danger", 2, end, -7, end, 7);
    if (part.goal !== null) stroke("good", 2, place(part.goal), 13, place(part.goal), 19);
    pen.translate(place(position), 0);
    stroke("command", 16, -8, 0, 8, 0);
  },

  gauge(part, value) {
    const place = (each) => LINK * (0.85 - 1.7 * shareOf(part, each));
    stroke("edge", 12, 0, place(part.low), 0, place(part.high));
    stroke("measured", 12, 0, place(part.low), 0, place(value));
    if (part.goal !== null) stroke("good", 2, -16, place(part.goal), -10, place(part.goal));
    pen.fillStyle = colour("ink");
    pen.textAlign = "left";
    pen.fillText(formatted(value, 3), 12, place(value) + 4);
  },
};
