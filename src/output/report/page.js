// The page around the picture: totals, activity, the table and the sound. Users' text only ever becomes text nodes.

const PAGE_ROWS = 25;
const HOUR = 3600;

/** @param {string} id */
const part = (id) => /** @type {HTMLInputElement} */ (document.getElementById(id));

/** @param {string} tag @param {object} properties @param {(Node | string)[]} children */
function make(tag, properties = {}, children = []) {
  const element = Object.assign(document.createElement(tag), properties);
  children.forEach((child) => element.append(child));
  return element;
}

/** @param {number} kind */
const named = (kind) => [make("span", { className: "dot", style: `background: ${colour(kind)}` }), data.classes[kind]];

/** @param {number} count @param {string} noun */
const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

/** @param {number} seconds */
const length = (seconds) => (seconds < 120 ? `${seconds.toFixed(1)} s` : seconds < 2 * HOUR ? `${(seconds / 60).toFixed(0)} min` : `${(seconds / HOUR).toFixed(1)} h`);

/** Seconds on the recorder's own clock, whatever the reader's time zone. @param {Recording} recording */
const startOf = (recording) => Date.parse(`${recording.start?.replace(/[+-]\d\d:\d\d$/, "")}Z`) / 1000;

/** @param {number} seconds */
const clock = (seconds) => new Date(seconds * 1000).toJSON()?.slice(0, 19).replace("T", " ") ?? "";

for (const recording of data.recordings) {
  recording.heard = recording.events.map(([onset, offset, kind, confidence, level, hertz, period]) => ({ recording, onset, offset, kind, confidence, level, hertz, period }));
}
const everything = data.recordings.flatMap((recording) => recording.heard);
const player = new Audio();
const view = new View(/** @type {HTMLCanvasElement} */ (document.getElementById("view")), play);

/** @param {Recording} recording */
function select(recording) {
  part("recording").value = String(data.recordings.indexOf(recording));
  part("about").textContent = [length(recording.duration), counted(recording.heard.length, "event"), clock(startOf(recording))].filter(Boolean).join(" · ");
  view.open(recording);
}

/** @param {Heard} event */
function play(event) {
  const { recording } = event, sound = recording.sounds.find((sound) => sound.start <= event.onset && event.onset < sound.end);
  const [start, slowed] = sound ? [sound.start, sound.slowed] : [0, 1];
  const [from, to] = [event.onset - 0.15, event.offset + 0.15].map((time) => (Math.max(0, time - start) * slowed).toFixed(3));
  const about = `${data.classes[event.kind]}, ${stamp(event.onset, 2)} to ${stamp(event.offset, 2)}, confidence ${event.confidence.toFixed(2)}`;
  const unheard = () => (part("status").textContent = `${about}. Its sound is not in this report, and ${recording.name} cannot be played from here.`);
  view.picked = event;
  view.draw();
  player.pause();
  URL.revokeObjectURL(player.src.split("#")[0]);
  const source = sound ? URL.createObjectURL(new Blob([decode(sound.wav)], { type: "audio/wav" })) : recording.link;
  if (!source) return void unheard();
  player.src = `${source}#t=${from},${to}`;
  player.play().then(
    () => (part("status").textContent = `Playing ${about}${slowed > 1 ? `, ${slowed} times slower` : ""}.`),
    (error) => error.name === "AbortError" || unheard(),
  );
}

function showTotals() {
  const seconds = data.recordings.reduce((sum, recording) => sum + recording.duration, 0);
  part("summary").textContent = `${counted(everything.length, "event")} in ${counted(data.recordings.length, "recording")}, ${length(seconds)} of audio.`;
  const noted = data.recordings.filter((recording) => recording.notes.length);
  part("notes").toggleAttribute("hidden", !noted.length);
  part("notes").toggleAttribute("open", noted.length <= 5);
  part("notes").children[0].textContent = `Something was skipped or guessed in ${counted(noted.length, "recording")}`;
  for (const { name, notes } of noted) part("notes").children[1].appendChild(document.createElement("li")).textContent = `${name}: ${notes.join("; ")}`;
  const totals = data.classes.map(() => ({ events: 0, seconds: 0 }));
  for (const event of everything) {
    totals[event.kind].events++;
    totals[event.kind].seconds += event.offset - event.onset;
  }
  totals.forEach(({ events, seconds }, kind) => {
    if (events === 0) return;
    part("totals").append(make("li", {}, [...named(kind), make("span", { className: "faint" }, [`  ${counted(events, "event")}, ${length(seconds)}`])]));
    part("class").append(new Option(data.classes[kind], String(kind)));
  });
}

/**
 * A heat map with a row for each class and a column for each label.
 * @param {string} title @param {string[]} labels @param {Recording[]} recordings
 * @param {(recording: number, from: number, to: number) => number[][]} split gives a stretch's columns and seconds
 */
function heatMap(title, labels, recordings, split) {
  const [recorded, ...heard] = [0, ...data.classes].map(() => new Float64Array(labels.length));
  recordings.forEach((recording, index) => {
    for (const [column, seconds] of split(index, 0, recording.duration)) recorded[column] += seconds;
    for (const event of recording.heard) for (const [column, seconds] of split(index, event.onset, event.offset)) heard[event.kind][column] += seconds;
  });
  const every = Math.ceil(labels.length / (labels[0].length > 2 ? 8 : 24));
  const headings = labels.filter((_, column) => column % every === 0).map((label, i) => make("th", { colSpan: Math.min(every, labels.length - i * every) }, [label.slice(-16)]));
  const rows = heard.flatMap((seconds, kind) => {
    const shares = [...seconds].map((sum, column) => sum / recorded[column]), most = Math.max(...shares.filter(isFinite));
    /** @param {number} share @param {number} column */
    const cell = (share, column) => {
      const shade = `color-mix(in srgb, ${colour(kind)} ${(100 * share) / most}%, #eef1f5)`;
      return make("td", isFinite(share) ? { title: `${labels[column]}: ${(100 * share).toFixed(1)}%`, style: `background: ${shade}` } : {});
    };
    return most > 0 ? [make("tr", {}, [make("th", {}, named(kind)), ...shares.map(cell)])] : [];
  });
  part("charts").append(make("h3", {}, [title]), make("table", { className: "heat" }, [make("tr", {}, [make("th"), ...headings]), ...rows]));
  part("activity").hidden = false;
}

function showActivity() {
  const timed = data.recordings.filter((recording) => isFinite(startOf(recording))), starts = timed.map(startOf);
  /** @param {number} period @param {(index: number) => number} column */
  const byPeriod = (period, column) => (/** @type {number} */ recording, /** @type {number} */ from, /** @type {number} */ to) => {
    const [start, end] = [starts[recording] + from, starts[recording] + to], parts = [];
    for (let index = Math.floor(start / period); index * period < end; index++) {
      parts.push([column(index), Math.min(end, (index + 1) * period) - Math.max(start, index * period)]);
    }
    return parts;
  };
  if (timed.length > 0 && (timed.length > 1 || timed[0].duration > HOUR)) {
    const some = timed.length < data.recordings.length ? `, in the ${counted(timed.length, "recording")} with a start time` : "";
    heatMap(`By hour of the day${some}`, Array.from({ length: 24 }, (_, hour) => String(hour).padStart(2, "0")), timed, byPeriod(HOUR, (hour) => ((hour % 24) + 24) % 24));
    const days = [...new Set(timed.flatMap((recording, index) => byPeriod(24 * HOUR, (day) => day)(index, 0, recording.duration).map(([day]) => day)))].sort((a, b) => a - b);
    heatMap("By day of recording", days.map((day) => clock(day * 24 * HOUR).slice(0, 10)), timed, byPeriod(24 * HOUR, (day) => days.indexOf(day)));
  } else if (data.recordings.length > 1) {
    const group = Math.ceil(data.recordings.length / 200), labels = data.recordings.filter((_, index) => index % group === 0).map((recording) => recording.name);
    heatMap("By recording, since their start times are unknown", labels, data.recordings, (index, from, to) => [[Math.floor(index / group), to - from]]);
  }
}

/** @type {{title: string, number?: boolean, value: (event: Heard) => number | string, text?: (event: Heard) => (Node | string)[]}[]} */
const COLUMNS = [
  { title: "Recording", value: (event) => event.recording.name },
  { title: "Class", value: (event) => data.classes[event.kind], text: (event) => named(event.kind) },
  ...(data.recordings.some((recording) => recording.start) ? [{ title: "Clock time", value: (/** @type {Heard} */ event) => clock(startOf(event.recording) + event.onset) }] : []),
  { title: "Start", number: true, value: (event) => event.onset, text: (event) => [stamp(event.onset, 2)] },
  { title: "Length (s)", number: true, value: (event) => event.offset - event.onset, text: (event) => [(event.offset - event.onset).toFixed(2)] },
  { title: "Confidence", number: true, value: (event) => event.confidence, text: (event) => [event.confidence.toFixed(2)] },
  { title: "Level (dB)", number: true, value: (event) => event.level, text: (event) => [event.level.toFixed(1)] },
];
if (everything.some((event) => event.hertz.length > 0)) {
  COLUMNS.push({ title: "Frequencies (Hz)", number: true, value: (event) => event.hertz[0] ?? 0, text: (event) => [event.hertz.join(", ")] });
  COLUMNS.push({ title: "Period (s)", number: true, value: (event) => event.period ?? 0, text: (event) => [event.period?.toFixed(2) ?? ""] });
}
const list = { sorted: everything, rows: everything, page: 0 };

function filterRows() {
  const [text, kind, least] = [part("search").value.toLowerCase(), part("class").value, Number(part("least").value)];
  const matching = new Set(data.recordings.filter((recording) => `${recording.name} ${recording.start ?? ""}`.toLowerCase().includes(text)));
  list.rows = list.sorted.filter((event) => matching.has(event.recording) && (kind === "" || event.kind === Number(kind)) && event.confidence >= least);
  showPage(0);
}

/** @param {number} page */
function showPage(page) {
  const first = (list.page = page) * PAGE_ROWS, rows = list.rows.slice(first, first + PAGE_ROWS);
  /** @param {Heard} event */
  const row = (event) => {
    const pick = () => {
      if (view.recording !== event.recording) select(event.recording);
      const span = Math.max(10, 2 * (event.offset - event.onset));
      view.show((event.onset + event.offset - span) / 2, span);
      view.canvas.scrollIntoView({ block: "nearest" });
      play(event);
    };
    const cells = COLUMNS.map(({ number, value, text }) => make("td", { className: number ? "number" : "" }, text?.(event) ?? [String(value(event))]));
    return make("tr", { tabIndex: 0, onclick: pick, onkeydown: (/** @type {KeyboardEvent} */ press) => void (press.key === "Enter" && pick()) }, cells);
  };
  part("events").querySelector("tbody")?.replaceChildren(...rows.map(row));
  part("shown").textContent = rows.length ? `${first + 1} to ${first + rows.length} of ${counted(list.rows.length, "event")}` : "No events";
  [part("previous").disabled, part("next").disabled] = [page === 0, first + PAGE_ROWS >= list.rows.length];
}

function showTable() {
  const headings = COLUMNS.map(({ title, number, value }) => {
    const heading = make("th", { className: number ? "number" : "" }, [make("button", {}, [title])]);
    heading.onclick = () => {
      const sign = heading.ariaSort === "ascending" ? -1 : 1, keyed = everything.map((event) => ({ key: value(event), event }));
      headings.forEach((other) => (other.ariaSort = null));
      heading.ariaSort = sign > 0 ? "ascending" : "descending";
      list.sorted = keyed.sort((a, b) => sign * (Number(a.key > b.key) - Number(a.key < b.key))).map(({ event }) => event);
      filterRows();
    };
    return heading;
  });
  part("events").querySelector("thead tr")?.append(...headings);
  for (const id of ["search", "class", "least"]) part(id).oninput = filterRows;
  part("previous").onclick = () => showPage(list.page - 1);
  part("next").onclick = () => showPage(list.page + 1);
  filterRows();
}

data.recordings.forEach((recording, index) => part("recording").append(new Option(recording.name, String(index))));
part("recording").onchange = () => select(data.recordings[Number(part("recording").value)]);
part("zoom-in").onclick = () => view.zoom(0.5);
part("zoom-out").onclick = () => view.zoom(2);
part("zoom-all").onclick = () => view.show(0, Infinity);
part("stop").onclick = () => player.pause();
part("key").textContent = data.marks ? `The lower picture shows ${data.marks}.` : "";
showTotals();
showActivity();
showTable();
if (data.recordings.length > 0) select(data.recordings[0]);
