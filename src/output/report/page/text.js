// Elements and wording. Users' text only ever becomes text nodes.

/** @param {string} id */
const part = (id) => /** @type {HTMLInputElement} */ (document.getElementById(id));

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag @param {object} properties @param {(Node | string)[]} children
 */
function make(tag, properties = {}, children = []) {
  const element = Object.assign(document.createElement(tag), properties);
  children.forEach((child) => element.append(child));
  return element;
}

/** Fills an element, which is hidden while it has nothing to say. @param {string} id @param {string} text */
const say = (id, text) => Object.assign(part(id), { textContent: text, hidden: !text });

/** @param {string} label */
const named = (label) => [make("span", { className: "dot", style: `background: ${colour(label)}` }), label];

/** @param {number} count @param {string} noun */
const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

/** @param {number} seconds */
function lasting(seconds) {
  if (seconds < 120) return `${seconds.toFixed(1)} s`;
  return seconds < 2 * HOUR ? `${(seconds / 60).toFixed(0)} min` : `${(seconds / HOUR).toFixed(1)} h`;
}

/** Seconds as m:ss or h:mm:ss. @param {number} seconds @param {number} decimals */
function stamp(seconds, decimals = 0) {
  const rounded = Number(seconds.toFixed(decimals)), minutes = Math.floor(rounded / 60);
  const rest = (rounded % 60).toFixed(decimals).padStart(decimals ? decimals + 3 : 2, "0");
  return minutes < 60 ? `${minutes}:${rest}` : `${Math.floor(minutes / 60)}:${String(minutes % 60).padStart(2, "0")}:${rest}`;
}

/** A time on the recorder's clock, or nothing for NaN. @param {number} seconds */
const clock = (seconds) => new Date(Math.round(seconds * 1000)).toJSON()?.slice(0, 19).replace("T", " ") ?? "";

/** @param {Occurrence} event */
const clockOf = (event) => clock(event.recording.epoch + event.onset);

/** @param {Occurrence} event */
const shownConfidence = (event) => event.confidence?.toFixed(2) ?? "";

/** A colour of the present theme. @param {string} name */
const themed = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`);
