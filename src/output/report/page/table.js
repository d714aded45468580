// The table of events. Its filters and order are also the review's.

const PAGE_ROWS = 25;

/** @typedef {{title: string, number?: boolean, value: (event: Occurrence) => number | string, text?: (event: Occurrence) => (Node | string)[]}} Column */

/** Among detected events, a right one with no confidence was drawn, here or in an earlier report. */
const DETECTED = data.classes.some(({ strata }) => strata.some(Boolean));

/** @param {Occurrence} event */
const verdictText = (event) => (event.confidence === null && (event.drawn || DETECTED) && event.verdict === "right" ? "missed" : event.verdict);

function columns() {
  const events = allEvents();
  /** @type {(Column | false)[]} */
  const all = [
    { title: "Recording", value: (event) => event.recording.name },
    { title: "Class", value: (event) => event.label, text: (event) => named(event.label) },
    data.recordings.some((recording) => recording.start) && { title: "Clock time", value: (event) => event.recording.epoch + event.onset || 0, text: (event) => [clockOf(event)] },
    { title: "Start", number: true, value: (event) => event.onset, text: (event) => [stamp(event.onset, 2)] },
    { title: "Length (s)", number: true, value: (event) => event.offset - event.onset, text: (event) => [(event.offset - event.onset).toFixed(event.offset - event.onset < 0.05 ? 4 : 2)] },
    { title: "Confidence", number: true, value: (event) => event.confidence ?? -1, text: (event) => [shownConfidence(event)] },
    events.some((event) => event.level !== null) && { title: "Level (dB)", number: true, value: (event) => event.level ?? -999, text: (event) => [event.level?.toFixed(1) ?? ""] },
    events.some((event) => typeof event.ownLevel === "number") && { title: "Own level (dB)", number: true, value: (event) => event.ownLevel ?? -999, text: (event) => [event.ownLevel?.toFixed(1) ?? ""] },
    events.some((event) => event.tones.length) && { title: "Frequencies (Hz)", number: true, value: (event) => event.tones[0] ?? 0, text: (event) => [event.tones.join(", ")] },
    events.some((event) => event.period) && { title: "Period (s)", number: true, value: (event) => event.period ?? 0, text: (event) => [event.period?.toFixed(2) ?? ""] },
    { title: "Verdict", value: verdictText, text: (event) => [make("b", { className: verdictKind(event) }, [verdictText(event)])] },
  ];
  return all.filter((column) => column !== false);
}

/** What the filters ask for. A date or a time is looked for in the clock time that is shown, and other text in names. */
function filters() {
  const text = part("search").value.trim().toLowerCase().replace(/^(\d{4}-\d\d-\d\d)t/, "$1 "), timely = /^(\d{4}-\d|\d\d-\d\d|\d\d:)[\d :-]*$/.test(text);
  const [label, verdict, least] = [part("class").value, part("judged").value, Number(part("least").value)];
  const byName = new Set(data.recordings.filter(({ name, site, start }) => !(timely && start) && `${name}\n${site}`.toLowerCase().includes(text)));
  // A time of day is matched from its hour on, or "05:" would also find five past every hour.
  const wanted = /^\d\d:/.test(text) ? ` ${text}` : text;
  /** @param {Recording} recording @param {number} time */
  const covers = (recording, time) => byName.has(recording) || (/^[\d :-]+$/.test(text) && (timely || text.length >= 4) && clock(recording.epoch + time).includes(wanted));
  /** @param {Occurrence} event */
  const passes = (event) => (label ? event.label === label : event.label !== UNKNOWN) && (!verdict || verdictKind(event) === verdict)
    && (event.confidence === null || least <= 0 || Number(shownConfidence(event)) >= least) && covers(event.recording, event.onset);
  return { covers, passes };
}

class EventTable {
  /** @param {(event: Occurrence) => void} onPick @param {() => void} onFilter */
  constructor(onPick, onFilter) {
    this.onPick = onPick;
    this.columns = columns();
    /** @type {Occurrence[]} */
    this.rows = [];
    /** @type {?Occurrence} */
    this.current = null;
    this.page = 0;
    const ranked = data.kind === "Calls" && !data.sampled && this.columns.find(({ title }) => title === "Confidence");
    /** A search is reviewed from its best candidate down, and a sample a class at a time. @type {?Column} */
    this.order = ranked || (data.sampled ? this.columns[1] : null);
    this.sign = ranked ? -1 : 1;
    this.headings = this.columns.map((column) => {
      const sort = () => {
        [this.sign, this.order] = [this.order === column ? -this.sign : 1, column];
        this.refresh();
        onFilter();
      };
      return make("th", { className: column.number ? "number" : "", onclick: sort }, [make("button", {}, [column.title])]);
    });
    part("events").querySelector("thead tr")?.append(...this.headings);
    data.classes.filter(({ events }) => events > 0).forEach(({ name }) => part("class").append(new Option(name, name)));
    for (const id of ["search", "class", "judged", "least"]) part(id).oninput = () => (this.refresh(), onFilter());
    part("previous").onclick = () => this.showPage(this.page - 1);
    part("next").onclick = () => this.showPage(this.page + 1);
  }

  /** Filters and sorts afresh. A verdict alone does neither, so that no row moves under the reviewer. */
  refresh() {
    const { order, sign } = this, keyed = allEvents().filter(filters().passes).map((event) => ({ key: order?.value(event) ?? 0, event }));
    this.rows = keyed.sort((a, b) => sign * (Number(a.key > b.key) - Number(a.key < b.key))).map(({ event }) => event);
    this.headings.forEach((heading, at) => (heading.ariaSort = this.columns[at] !== order ? null : sign > 0 ? "ascending" : "descending"));
    this.showPage(0);
  }

  /** @param {Occurrence} event */
  reveal(event) {
    const at = this.rows.indexOf((this.current = event));
    this.showPage(at < 0 ? this.page : Math.floor(at / PAGE_ROWS));
  }

  /** @param {number} page */
  showPage(page) {
    const first = (this.page = page) * PAGE_ROWS, rows = this.rows.slice(first, first + PAGE_ROWS);
    const body = /** @type {HTMLTableSectionElement} */ (part("events").querySelector("tbody")), focused = body.contains(document.activeElement);
    /** @param {Occurrence} event */
    const row = (event) => {
      const cells = this.columns.map(({ number, value, text }) => make("td", { className: number ? "number" : "" }, text?.(event) ?? [String(value(event))]));
      const onclick = () => this.onPick(event), onkeydown = (/** @type {KeyboardEvent} */ press) => void (press.key === "Enter" && onclick());
      return make("tr", { tabIndex: 0, ariaCurrent: String(event === this.current), onclick, onkeydown }, cells);
    };
    body.replaceChildren(...rows.map(row));
    if (focused && this.current) body.rows[rows.indexOf(this.current)]?.focus({ preventScroll: true });
    part("shown").textContent = rows.length ? `${first + 1} to ${first + rows.length} of ${counted(this.rows.length, "event")}` : "No events";
    [part("previous").disabled, part("next").disabled] = [page === 0, first + PAGE_ROWS >= this.rows.length];
  }
}
