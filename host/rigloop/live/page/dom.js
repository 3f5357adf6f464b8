// Small helpers. Text reaches the page only as text nodes, so no name or note can be taken for markup.

export const byId = (id) => document.getElementById(id);

export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

export const quiet = (text) => element("span", { className: "quiet" }, text);

/** `choices` are pairs of a value and its label. */
export function fillSelect(select, choices, chosen) {
  select.replaceChildren(
    ...choices.map(([value, label]) => new Option(label, value, false, value === chosen)),
  );
}

export function onSubmit(form, act) {
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    act(form.elements);
  });
}

export const rounded = (value, digits) => Number(value.toPrecision(digits));

export function formatted(value, digits = 4) {
  if (!Number.isFinite(value)) return "–";
  const short = rounded(value, digits);
  const isExtreme = short !== 0 && (Math.abs(short) < 1e-4 || Math.abs(short) >= 1e7);
  return isExtreme ? short.toExponential(1) : String(short);
}

export function duration(seconds) {
  return seconds < 1 ? `${formatted(1e3 * seconds, 3)} ms` : `${formatted(seconds, 3)} s`;
}

const style = getComputedStyle(document.documentElement);
export const colour = (name) => style.getPropertyValue(`--${name}`);
