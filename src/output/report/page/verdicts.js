// Verdicts: keeping them in the browser, and as a verdict table.

const VERDICT_COLUMNS = ["filename", "onset", "offset", "event_label", "confidence", "verdict", "low_hz", "high_hz", "weight", "stratum_size", "doubtful"];
const PLAIN_VERDICTS = ["right", "wrong", "unsure"];
/** What `defuse` of `events` escapes. */
const FORMULA_START = /^[=+\-@\s']/;

/** @typedef {Record<string, string>} Row */

/** @param {Occurrence} event */
const verdictKind = ({ verdict }) => (!verdict ? "none" : PLAIN_VERDICTS.includes(verdict) ? verdict : "other");

/** The same as `seconds_text` of `events`. @param {number} seconds */
const timeText = (seconds) => seconds.toFixed(Math.round(seconds * 1e5) % 100 ? 5 : 3);

/** @param {string} name @param {number} onset @param {number} offset @param {string} label */
const keyOf = (name, onset, offset, label) => JSON.stringify([name, timeText(onset), timeText(offset), label]);

/** @param {Occurrence} event @returns {Row} */
function toRow({ recording, onset, offset, label, confidence, verdict, band, weight, stratumSize }) {
  // The same strata as `stratum` of `events/verdict.rs`.
  const stratum = clamp(Math.floor(Math.round((confidence ?? 0) * 1000) / 100), 0, 9);
  return {
    filename: recording.name,
    onset: timeText(onset),
    offset: timeText(offset),
    event_label: label,
    confidence: String(confidence ?? ""),
    verdict,
    low_hz: band?.[0].toFixed(0) ?? "",
    high_hz: band?.[1].toFixed(0) ?? "",
    weight: confidence === null ? "" : weight.toFixed(3),
    stratum_size: confidence === null ? "" : String(stratumSize ?? data.classes[position(label)].strata[stratum]),
    doubtful: data.doubtful ? "TRUE" : "FALSE",
  };
}

/** @param {Row[]} rows */
function writeTable(rows) {
  /** @param {string} text */
  const cell = (text) => {
    const safe = FORMULA_START.test(text) ? `'${text}` : text;
    return /["\t\r\n]/.test(safe) ? `"${safe.replaceAll('"', '""')}"` : safe;
  };
  return [VERDICT_COLUMNS, ...rows.map((row) => VERDICT_COLUMNS.map((column) => cell(row[column] ?? "")))].map((cells) => `${cells.join("\t")}\n`).join("");
}

/** @param {string} text @param {string} separator */
function splitCells(text, separator) {
  /** @type {string[][]} */
  const lines = [[]];
  for (const [, quoted, plain, end] of text.matchAll(new RegExp(`(?: *"((?:[^"]|"")*)" *|([^${separator}\\r\\n]*))(${separator}|\\r\\n?|\\n|$)`, "g"))) {
    const cell = quoted?.replaceAll('""', '"') ?? plain.trim();
    lines[lines.length - 1].push(cell.startsWith("'") && FORMULA_START.test(cell.slice(1)) ? cell.slice(1) : cell);
    if (end !== separator) lines.push([]);
  }
  return lines;
}

/** A cell's number, with either decimal mark. @param {string | undefined} cell */
const numberIn = (cell) => (cell ? Number(cell.replace(",", ".")) : NaN);

/** The rows with a verdict, also after a spreadsheet has saved them. @param {ArrayBuffer} bytes @returns {Row[]} */
function readTable(bytes) {
  const first = new Uint8Array(bytes)[0], text = new TextDecoder(first === 0xff ? "utf-16le" : first === 0xfe ? "utf-16be" : "utf-8").decode(bytes);
  if (text.includes("\ufffd")) throw new Error('this is not UTF-8 text: save it as "CSV UTF-8" or "Unicode text"');
  const needed = ["filename", "onset", "offset", "event_label", "verdict"];
  /** @param {string[]} cells */
  const names = (cells) => cells.map((cell) => cell.toLowerCase().replaceAll(" ", "_"));
  for (const lines of ["\t", ";", ","].map((separator) => splitCells(text, separator))) {
    const at = lines.findIndex((cells) => needed.every((name) => names(cells).includes(name)));
    if (at < 0) continue;
    const header = names(lines[at]);
    return lines.slice(at + 1).flatMap((cells, index) => {
      const row = Object.fromEntries(header.map((name, column) => [name, cells[column] ?? ""]));
      if (!row.verdict || row.verdict === lines[at][header.indexOf("verdict")]) return [];
      if (!(numberIn(row.onset) >= 0 && numberIn(row.offset) >= numberIn(row.onset))) throw new Error(`row ${at + index + 2} has no onset and offset in seconds`);
      return [{ ...row, verdict: PLAIN_VERDICTS.find((word) => word === row.verdict.toLowerCase()) ?? row.verdict }];
    });
  }
  throw new Error(`no header row with the columns ${needed.join(", ")}`);
}

/** @typedef {{event: Occurrence, before: string}[]} Change */

class Verdicts {
  /** @param {() => void} onOutsideChange is called when another tab has changed them */
  constructor(onOutsideChange) {
    this.storageKey = `overhear verdicts ${data.id}`;
    this.recordings = new Map(data.recordings.map((recording) => [recording.name, recording]));
    /** Every event with a verdict. */
    this.judged = new Set(allEvents().filter((event) => event.verdict));
    /** Loaded rows that are of no event here. They are saved again, so that one table can serve many reports. @type {Map<string, Row>} */
    this.foreign = new Map();
    /** @type {Change[]} */
    this.history = [];
    /** Whether closing the page would lose some. */
    this.atRisk = false;
    this.restore();
    addEventListener("storage", ({ key }) => key === this.storageKey && (this.restore(), onOutsideChange()));
    addEventListener("beforeunload", (leaving) => this.atRisk && leaving.preventDefault());
  }

  restore() {
    /** @type {?Row[]} */
    let rows = null;
    try {
      rows = JSON.parse(localStorage.getItem(this.storageKey) ?? "null");
    } catch {
      // The first verdict will say that the browser keeps none.
    }
    if (!rows) return;
    [...this.judged].forEach((event) => this.assign(event, ""));
    this.foreign.clear();
    this.merge(rows);
    this.history = [];
  }

  store() {
    try {
      localStorage.setItem(this.storageKey, JSON.stringify(this.rows()));
      this.atRisk = false;
    } catch {
      this.atRisk = true;
    }
    say("problem", this.atRisk ? "This browser is not keeping your verdicts. Save them before you close the page." : "");
  }

  rows() {
    const rows = [...this.judged].map(toRow).concat([...this.foreign.values()]);
    return rows.sort((a, b) => Number(a.filename > b.filename) - Number(a.filename < b.filename) || numberIn(a.onset) - numberIn(b.onset));
  }

  /** A drawn event is among its recording's for as long as it has a verdict. @param {Occurrence} event @param {string} verdict */
  assign(event, verdict) {
    const before = event.verdict, { recording } = event;
    event.verdict = verdict;
    if (verdict) this.judged.add(event);
    else this.judged.delete(event);
    if (event.drawn) recording.events = [...recording.events.filter((other) => other !== event), ...(verdict ? [event] : [])].sort((a, b) => a.onset - b.onset);
    return { event, before };
  }

  /** @param {Occurrence} event @param {string} verdict */
  set(event, verdict) {
    this.history.push([this.assign(event, verdict)]);
    this.store();
  }

  /** Takes back the last change, and gives the first event that it was to. */
  undo() {
    const change = this.history.pop() ?? [];
    [...change].reverse().forEach(({ event, before }) => this.assign(event, before));
    this.store();
    return change.at(0)?.event;
  }

  /** Takes a table's verdicts, which replace any on the same events. Gives how many were of events here. @param {Row[]} rows */
  merge(rows) {
    const events = new Map(allEvents().map((event) => [keyOf(event.recording.name, event.onset, event.offset, event.label), event]));
    const change = rows.flatMap((row) => {
      const [onset, offset, low, high] = [row.onset, row.offset, row.low_hz, row.high_hz].map(numberIn);
      const key = keyOf(row.filename, onset, offset, row.event_label), recording = this.recordings.get(row.filename);
      if (!events.has(key) && recording && !row.confidence) events.set(key, drawnEvent(recording, onset, offset, row.event_label, high > low ? [low, high] : null));
      const event = events.get(key);
      if (!event) this.foreign.set(key, row);
      return event ? [this.assign(event, row.verdict)] : [];
    });
    this.history.push(change);
    return change.length;
  }

  save() {
    const address = URL.createObjectURL(new Blob([writeTable(this.rows())], { type: "text/tab-separated-values" }));
    make("a", { href: address, download: "verdicts.tsv" }).click();
    setTimeout(() => URL.revokeObjectURL(address), 60000);
    this.atRisk = false;
  }
}

/** @param {Recording} recording @param {number} onset @param {number} offset @param {string} label @param {?number[]} band @returns {Occurrence} */
const drawnEvent = (recording, onset, offset, label, band) =>
  ({ recording, onset, offset, label, band, confidence: null, level: null, tones: [], period: null, verdict: "", weight: 1, stratumSize: null, drawn: true });
