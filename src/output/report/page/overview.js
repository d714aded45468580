// The picture of a whole recording: the count, the spectrogram, and a lane for each class or talker.

const OVERVIEW = { count: 44, picture: 170, lane: 20, gap: 8, margin: 58 };

/** With two talkers, a word's label is the talker, a colon, and the word. */
const TALKERS = data.kind === "Words" && data.classes.every(({ name }) => name.includes(":") || !isClass(name));

/** An event's lane, and the text in its box. @param {{label: string}} event */
function placeOf({ label }) {
  if (data.kind !== "Words" || !isClass(label)) return { lane: label, text: "" };
  const colon = TALKERS ? label.lastIndexOf(":") : -1;
  return { lane: colon < 0 ? "words" : label.slice(0, colon), text: label.slice(colon + 1) };
}

class Overview extends Timeline {
  /** @param {Handlers} handlers */
  constructor(handlers) {
    super("view", handlers);
    /** @type {string[]} */
    this.lanes = [];
    /** @type {?Occurrence} */
    this.picked = null;
    /** Where the margin has no room for the lanes' names, each gets this many pixels above its lane. */
    this.heading = 0;
    [this.top, this.height] = [OVERVIEW.count + OVERVIEW.gap, OVERVIEW.picture];
    data.recordings.forEach((recording, index) => part("recording").append(new Option(recording.name, String(index))));
    part("recording").onchange = () => this.select(data.recordings[Number(part("recording").value)]);
    part("zoom-in").onclick = () => this.zoom(0.5);
    part("zoom-out").onclick = () => this.zoom(2);
    part("zoom-all").onclick = () => this.show(0, Infinity);
    part("mark").onclick = () => this.setDrawing(!this.drawing);
    const marks = {
      Sounds: "",
      Calls: "",
      Words: "The lower picture shows the fragments: blue ones were taken for words (orange for a second source), grey ones were rejected, and blank cells were masked.",
      Alarms: "The lower picture shows the tracks of spectral peaks: the blue ones look like an alarm, and the grey ones do not.",
    };
    part("key").textContent = `Click an event or the spectrogram to hear it. Scroll to zoom, and drag to move. ${data.marked ? marks[data.kind] : ""}`;
  }

  /** @param {boolean} drawing */
  setDrawing(drawing) {
    this.drawing = this.canvas.classList.toggle("drawing", drawing);
    part("mark").ariaPressed = String(drawing);
  }

  /** @param {Recording} recording */
  select(recording) {
    part("recording").value = String(data.recordings.indexOf(recording));
    part("facts").textContent = [lasting(recording.duration), counted(recording.events.filter((event) => event.label !== UNKNOWN).length, "event"), clock(recording.epoch)].filter(Boolean).join(" · ");
    say("notes", recording.notes.join("; "));
    this.open(recording, 0, recording.duration);
    if (data.kind === "Words") this.showTranscript(recording);
  }

  /** Brings an event into the picture, at the zoom that the reader has chosen. @param {Occurrence} event */
  reveal(event) {
    const span = this.to - this.from;
    this.picked = event;
    if (event.recording !== this.recording) this.select(event.recording);
    else this.show(this.visible([event]).length ? this.from : (event.onset + event.offset - span) / 2, span);
  }

  /** @param {Recording} recording */
  showTranscript(recording) {
    const lines = this.lanes.map((lane) => {
      const words = recording.events.filter((event) => placeOf(event).lane === lane).flatMap((event) =>
        [make("button", { tabIndex: -1, onclick: () => this.handlers.pick(event) }, [placeOf(event).text || event.label]), " "]);
      return make("p", {}, [make("b", {}, [`${lane === "words" ? "Transcript" : lane}: `]), ...words]);
    });
    part("transcript").replaceChildren(...lines);
    part("transcript").hidden = false;
  }

  /** @param {number} lane */
  laneTop(lane) { return this.top + (data.marked ? 2 : 1) * (this.height + OVERVIEW.gap) + lane * (OVERVIEW.lane + this.heading) + this.heading; }

  /** @param {number} x @param {number} y */
  eventAt(x, y) {
    const lane = this.lanes[Math.floor((y - this.laneTop(0)) / (OVERVIEW.lane + this.heading))];
    if (lane === undefined || x < this.left) return undefined;
    /** @param {number} slack */
    const within = (slack) => this.recording?.events.find((event) =>
      event.onset <= this.time(x + slack) && this.time(x - slack) <= event.offset && placeOf(event).lane === lane);
    return within(0) ?? within(4);
  }

  draw() {
    const { recording, pen, stored } = this;
    if (!recording) return;
    const labels = [...new Set(recording.events.map((event) => event.label))].sort((a, b) => position(a) - position(b));
    this.lanes = [...new Set(labels.map((label) => placeOf({ label }).lane))];
    pen.font = "12px system-ui, sans-serif";
    const margin = Math.ceil(Math.max(OVERVIEW.margin, ...this.lanes.map((lane) => pen.measureText(lane).width + 10)));
    this.heading = margin > Math.max(OVERVIEW.margin, this.canvas.clientWidth / 5) ? 15 : 0;
    const bottom = this.laneTop(this.lanes.length) - this.heading, visible = this.visible(recording.events);
    this.begin(this.heading ? OVERVIEW.margin : margin, bottom);
    this.drawCount(visible.filter((event) => event.label !== UNKNOWN));
    this.drawSpectrogram();
    if (data.marked && stored) {
      const top = this.top + this.height + OVERVIEW.gap;
      pen.fillStyle = themed("well");
      pen.fillRect(this.left, top, this.width, this.height);
      pen.imageSmoothingEnabled = false;
      pen.drawImage(stored.picture(1, this.from, this.to, Math.ceil(this.width)), this.left, top, this.width, this.height);
      this.drawFrequencies(top);
    }
    this.drawLanes(visible);
    this.drawAxis(bottom);
  }

  /** @param {Occurrence[]} visible */
  drawCount(visible) {
    const changes = visible.flatMap((event) => [[event.onset, 1], [event.offset, -1]]).sort((a, b) => a[0] - b[0] || a[1] - b[1]);
    let count = 0;
    const steps = changes.map(([time, change]) => [this.x(time), (count += change)]);
    const most = steps.reduce((most, step) => Math.max(most, step[1]), 2), { pen } = this;
    /** @param {number} count */
    const y = (count) => OVERVIEW.count - 1 - (count / most) * (OVERVIEW.count - 9);
    this.label("sources", y(most / 2));
    for (const count of [0, most]) {
      this.label(String(count), y(count));
      pen.fillStyle = themed("line");
      pen.fillRect(this.left, y(count), this.width, 1);
    }
    pen.beginPath();
    pen.moveTo(this.left, y(0));
    steps.forEach(([x, count], i) => [steps[i - 1]?.[1] ?? 0, count].forEach((level) => pen.lineTo(x, y(level))));
    pen.lineTo(this.left + this.width, y(0));
    [pen.fillStyle, pen.strokeStyle] = [themed("line"), themed("faint")];
    pen.fill();
    pen.stroke();
  }

  /** @param {Occurrence[]} visible */
  drawLanes(visible) {
    const { pen } = this, height = OVERVIEW.lane - 3, ink = themed("ink");
    this.lanes.forEach((name, lane) => {
      [pen.fillStyle, pen.textAlign] = [themed("faint"), "left"];
      if (this.heading) pen.fillText(name, this.left, this.laneTop(lane) - 7, this.width);
      else this.label(name, this.laneTop(lane) + height / 2);
      pen.fillStyle = themed("well");
      pen.fillRect(this.left, this.laneTop(lane), this.width, height);
    });
    for (const event of visible) {
      const { lane, text } = placeOf(event), x = this.x(event.onset), y = this.laneTop(this.lanes.indexOf(lane));
      const width = Math.max(1, this.x(event.offset) - x), strength = text ? 0.45 : 0.3 + 0.7 * clamp(event.confidence ?? 1, 0, 1);
      [pen.fillStyle, pen.globalAlpha] = [colour(event.label), event.verdict === "wrong" ? 0.12 : strength];
      pen.fillRect(x, y, width, height);
      [pen.fillStyle, pen.strokeStyle, pen.globalAlpha, pen.lineWidth, pen.textAlign] = [ink, ink, 1, 2, "center"];
      if (text && pen.measureText(text).width < 1.3 * width) pen.fillText(text, x + width / 2, y + height / 2, width);
      if (event === this.picked) pen.strokeRect(x, y, width, height);
    }
  }
}
