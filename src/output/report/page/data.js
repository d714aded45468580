// The report's data. The page's scripts share one scope, in the order that `report/mod.rs` lists them.

/**
 * @typedef {object} Sound A stretch of a recording: see `report/sound.rs`.
 * @property {number} start
 * @property {number} end
 * @property {number} rate
 * @property {number} emphasis
 * @property {string} codes
 *
 * @typedef {object} Occurrence An event: one that was detected, or that the reviewer drew.
 * @property {Recording} recording
 * @property {number} onset
 * @property {number} offset
 * @property {string} label
 * @property {?number} confidence
 * @property {?number} level
 * @property {?number} [ownLevel] The source's part of that level.
 * @property {Sound} [alone] Its class, separated from all else.
 * @property {?number[]} band Its lowest and highest hertz.
 * @property {number[]} tones An alarm's frequencies.
 * @property {?number} period
 * @property {string} verdict Empty, "right", "wrong", "unsure", or the true class.
 * @property {number} weight One over its chance of being in the sample.
 * @property {?number} stratumSize What a verdict table said of it.
 * @property {boolean} drawn
 *
 * @typedef {[number, number, number, ?number, ?number, ?number[], number[], ?number, string, number, ?number, ?number]} PackedEvent
 *
 * @typedef {object} Recording
 * @property {string} name
 * @property {string} site
 * @property {?string} link
 * @property {number} duration
 * @property {?string} start
 * @property {string[]} notes
 * @property {string} spectrogram
 * @property {number} scale Which of the report's scales its spectrogram has.
 * @property {number} context Seconds of sound kept on each side of an event.
 * @property {Sound[]} sounds
 * @property {[number, Sound][]} alone Each is of the event at that position.
 * @property {PackedEvent[]} packed
 * @property {PackedEvent[]} packedNeighbours Events beside the sampled ones, which are shown and not reviewed.
 * @property {Occurrence[]} events
 * @property {Occurrence[]} neighbours
 * @property {number} epoch Seconds on the recorder's own clock at its start, whatever the reader's time zone, or NaN.
 *
 * @typedef {object} ReportData
 * @property {string} id Changes with the events.
 * @property {"Sounds" | "Words" | "Alarms" | "Calls"} kind
 * @property {{name: string, events: number, seconds: number, strata: number[]}[]} classes
 * @property {{centres: number[], step: number, lead: number}[]} scales Hertz at the middle of each band, seconds a column, and the columns before the first.
 * @property {boolean} marked Whether spectrograms come with fragments or tracks.
 * @property {number} stepDb
 * @property {boolean} sampled
 * @property {boolean} doubtful Whether detection also gave its doubtful events.
 * @property {{recordings: number, seconds: ?number}} whole
 * @property {[string, string][]} run
 * @property {[string, string][]} unread
 * @property {[string, string][]} noted
 * @property {Recording[]} recordings
 */

/** @type {ReportData} */
const data = JSON.parse(document.getElementById("data")?.textContent ?? "");

const HOUR = 3600;
const DAY = 24 * HOUR;
const PALETTE = ["#2f86c9", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#9467bd", "#a07c3b", "#d1335b", "#7f9c2a"];

/** Sounds that are of no class have a lane. They are left out of counts, and of the review unless the filter asks for them. */
const UNKNOWN = "(unknown)";

/** Labels in brackets, such as "(unknown)", name no class. @param {string} label */
const isClass = (label) => !/^\((unknown|unnamed)\)$/.test(label);

const positions = new Map(data.classes.map(({ name }, position) => [name, position]));

/** The place of a label among lanes and colours. A new one comes last. @param {string} label */
function position(label) {
  if (!positions.has(label)) positions.set(label, positions.size);
  return positions.get(label) ?? 0;
}

/** @param {string} label */
const colour = (label) => (isClass(label) ? PALETTE[position(label) % PALETTE.length] : "#7d8796");

for (const recording of data.recordings) {
  /** @param {PackedEvent} packed @returns {Occurrence} */
  const unpack = ([onset, offset, kind, confidence, level, band, tones, period, verdict, weight, stratumSize, ownLevel]) =>
    ({ recording, onset, offset, label: data.classes[kind].name, confidence, level, ownLevel, band, tones, period, verdict, weight, stratumSize, drawn: false });
  recording.events = recording.packed.map(unpack);
  for (const [position, sound] of recording.alone) recording.events[position].alone = sound;
  recording.neighbours = recording.packedNeighbours.map(unpack);
  recording.epoch = recording.start ? Date.parse(`${recording.start.replace(/[+-]\d\d:\d\d$/, "")}Z`) / 1000 : NaN;
}

const allEvents = () => data.recordings.flatMap((recording) => recording.events);

/** @param {string} text */
function fromBase64(text) {
  const characters = atob(text), bytes = new Uint8Array(characters.length);
  for (let i = 0; i < bytes.length; i++) bytes[i] = characters.charCodeAt(i);
  return bytes;
}

/** @param {number} value @param {number} low @param {number} high */
const clamp = (value, low, high) => Math.max(low, Math.min(high, value));
