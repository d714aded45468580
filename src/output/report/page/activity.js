// Heat maps of when and where each class sounded.

/** A longer break between days of recording gets one column, so that a recorder's reset clock adds no decades. */
const LONGEST_BREAK = 60;
/** Past this many columns, each stands for several recordings. */
const MAX_COLUMNS = 400;

/**
 * @typedef {object} Chart
 * @property {string} title
 * @property {string[]} labels
 * @property {number} every How many columns share a heading, or 0 if each has its own, on its side.
 * @property {Recording[]} recordings
 * @property {(recording: Recording, time: number) => number} column
 */

/** Visits the parts of a stretch that lie in different hours. @param {Recording} recording @param {number} from @param {number} to @param {(start: number, seconds: number) => void} visit */
function byHours({ epoch }, from, to, visit) {
  if (isNaN(epoch)) return visit(from, to - from);
  for (let hour = Math.floor((epoch + from) / HOUR); hour * HOUR < epoch + to; hour++) {
    const start = Math.max(from, hour * HOUR - epoch), end = Math.min(to, (hour + 1) * HOUR - epoch);
    visit((start + end) / 2, end - start);
  }
}

/** @param {Recording[]} recordings @returns {Chart} */
function dayChart(recordings) {
  /** @param {Recording} recording @param {number} time */
  const dayOf = (recording, time) => Math.floor((recording.epoch + time) / DAY);
  const days = new Set(), columns = new Map(), labels = /** @type {string[]} */ ([]);
  for (const recording of recordings) byHours(recording, 0, recording.duration, (time) => days.add(dayOf(recording, time)));
  [...days].sort((a, b) => a - b).forEach((day, at, sorted) => {
    const missing = at === 0 ? 0 : day - sorted[at - 1] - 1;
    if (missing > LONGEST_BREAK) labels.push(counted(missing, "day"));
    else for (let before = missing; before > 0; before--) labels.push(clock((day - before) * DAY).slice(0, 10));
    columns.set(day, labels.push(clock(day * DAY).slice(0, 10)) - 1);
  });
  return { title: "By day", labels, every: 0, recordings, column: (recording, time) => columns.get(dayOf(recording, time)) };
}

/** @param {string} title @param {(recording: Recording) => string} nameOf @returns {Chart} */
function nameChart(title, nameOf) {
  const names = [...new Set(data.recordings.map(nameOf))], group = Math.ceil(names.length / MAX_COLUMNS);
  const columns = new Map(names.map((name, at) => [name, Math.floor(at / group)]));
  const labels = names.filter((_, at) => at % group === 0).map((name) => (group > 1 ? `from ${name}` : name));
  return { title, labels, every: 0, recordings: data.recordings, column: (recording) => columns.get(nameOf(recording)) ?? 0 };
}

function charts() {
  const timed = data.recordings.filter((recording) => !isNaN(recording.epoch)), all = /** @type {Chart[]} */ ([]);
  if (timed.length > 1 || timed[0]?.duration > HOUR) {
    const some = timed.length < data.recordings.length ? `, in the ${counted(timed.length, "recording")} with a start time` : "";
    const labels = Array.from({ length: 24 }, (_, hour) => `${String(hour).padStart(2, "0")}:00`);
    /** @type {Chart["column"]} */
    const column = (recording, time) => ((Math.floor((recording.epoch + time) / HOUR) % 24) + 24) % 24;
    all.push({ title: `By hour of the day${some}`, labels, every: innerWidth < 700 ? 6 : 2, recordings: timed, column }, dayChart(timed));
  } else if (data.recordings.length > 1) {
    all.push(nameChart("By recording, since their start times are unknown", (recording) => recording.name));
  }
  if (new Set(data.recordings.map((recording) => recording.site)).size > 1) all.push(nameChart("By site", (recording) => recording.site));
  return all;
}

/** @param {number} share */
const percent = (share) => `${Number((100 * share).toPrecision(share < 0.1 ? 2 : 3))}%`;

/** @param {Chart} chart @param {Occurrence[]} events */
function heatMap({ title, labels, every, recordings, column }, events) {
  const recorded = new Float64Array(labels.length), charted = new Set(recordings), { covers } = filters();
  /** @type {Map<string, Float64Array>} */
  const heard = new Map();
  for (const recording of recordings) {
    byHours(recording, 0, recording.duration, (time, seconds) => covers(recording, time) && (recorded[column(recording, time)] += seconds));
  }
  const everRecorded = new Set();
  for (const recording of recordings) byHours(recording, 0, recording.duration, (time) => everRecorded.add(column(recording, time)));
  for (const { recording, label, onset, offset } of events.filter((event) => charted.has(event.recording))) {
    const sums = heard.get(label) ?? new Float64Array(labels.length);
    heard.set(label, sums);
    byHours(recording, onset, Math.min(offset, recording.duration), (time, seconds) => (sums[column(recording, time)] += seconds));
  }
  const readout = make("span", { ariaLive: "polite" });
  const rows = [...heard].sort((a, b) => position(a[0]) - position(b[0])).map(([label, sums]) => {
    const shares = [...sums].map((sum, at) => (sum > 0 ? Math.min(1, sum / recorded[at]) : 0)), most = Math.max(...shares);
    const cells = shares.map((share, at) => {
      const known = recorded[at] > 0 || share > 0, value = known ? percent(share) : everRecorded.has(at) ? "left out by the filters" : "not recorded";
      const text = `${label}, ${labels[at]}: ${value}`, tell = () => (readout.textContent = text);
      // Any sound at all is told from none.
      const style = known ? `background: color-mix(in srgb, ${colour(label)} ${share > 0 ? Math.round(15 + 85 * (share / most)) : 0}%, var(--well))` : "";
      return make("td", { className: known ? "" : "unrecorded", title: text, ariaLabel: text, tabIndex: -1, style, onfocus: tell, onpointerenter: tell });
    });
    return make("tr", {}, [make("th", { scope: "row" }, named(label)), ...cells, make("td", { className: "most" }, [`up to ${percent(most)}`])]);
  });
  const sideways = every === 0 && labels.length * Math.max(...labels.map((label) => label.length)) * 7 > part("charts").clientWidth - 220;
  const headings = labels.map((label, at) =>
    make("th", { scope: "col", className: sideways ? "long" : "" }, [make("span", {}, [at % (every || 1) === 0 ? label : ""])]));
  const table = make("table", { className: "heat", role: "grid", ariaLabel: title, onkeydown: moveInGrid }, [make("tr", {}, [make("th"), ...headings]), ...rows]);
  table.querySelector("td")?.setAttribute("tabindex", "0");
  const legend = make("div", { className: "bar legend faint" }, [
    make("span", {}, ["none", make("i", { className: "scale" }), "the class's highest"]),
    make("span", {}, [make("i", { className: "unrecorded" }), "not recorded, or left out by the filters"]),
    make("span", { className: "gap" }),
    readout,
  ]);
  return rows.length ? [make("h3", {}, [title]), make("div", { className: "scroll" }, [table]), legend] : [];
}

/** @param {KeyboardEvent} press */
function moveInGrid(press) {
  const step = { ArrowLeft: [0, -1], ArrowRight: [0, 1], ArrowUp: [-1, 0], ArrowDown: [1, 0] }[press.key];
  if (!step) return;
  press.preventDefault();
  const cell = /** @type {HTMLTableCellElement} */ (press.target), row = /** @type {HTMLTableRowElement} */ (cell.parentElement);
  const next = cell.closest("table")?.rows[row.rowIndex + step[0]]?.cells[cell.cellIndex + step[1]];
  if (!next?.hasAttribute("tabindex")) return;
  [cell.tabIndex, next.tabIndex] = [-1, 0];
  next.focus();
}

/** A sample says nothing of activity, so it has no charts. @param {Occurrence[]} events */
function showActivity(events) {
  const all = data.sampled ? [] : charts();
  part("activity").hidden = all.length === 0;
  const drawn = all.flatMap((chart) => heatMap(chart, events));
  part("charts").replaceChildren(...(drawn.length ? drawn : ["No events."]));
}
