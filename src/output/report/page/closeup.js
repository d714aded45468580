// The picture of one event in its surroundings.

const CLOSEUP = { margin: 58, strip: 18 };

class Closeup extends Timeline {
  /** @param {Handlers} handlers */
  constructor(handlers) {
    super("closeup", handlers);
    /** @type {?Occurrence} */
    this.event = null;
    /** Whether events are seen and heard without the other sounds. */
    this.alone = false;
    this.drawing = true;
    this.top = CLOSEUP.strip;
  }

  /** @param {Occurrence} event */
  reveal(event) {
    const { recording, onset, offset } = (this.event = event), sound = soundAt(recording, onset);
    const [earliest, latest] = sound ? [sound.start, sound.end] : [0, recording.duration];
    this.open(recording, Math.max(earliest, onset - recording.context), Math.min(latest, offset + recording.context));
  }

  /** Past a minute, the stored spectrogram is about as sharp, and takes no time. */
  sharpens() { return this.to - this.from <= 60; }

  solo() { return this.alone ? this.event?.alone : undefined; }

  /** @param {number} x @param {number} y */
  eventAt(x, y) {
    if (y > this.top) return undefined;
    return this.recording?.events.find((event) => event.onset <= this.time(x + 2) && this.time(x - 2) <= event.offset);
  }

  draw() {
    const { event, pen } = this;
    if (!event) return;
    this.height = this.canvas.clientWidth < 600 ? 190 : clamp(Math.round(innerHeight * 0.27), 190, 320);
    this.begin(CLOSEUP.margin, this.top + this.height);
    this.drawSpectrogram();
    const others = this.visible([...event.recording.events, ...event.recording.neighbours]).filter((other) => other !== event);
    /** The stretches of the strip that names have taken. @type {number[][]} */
    const taken = [];
    for (const one of [event, ...others]) {
      const left = this.x(one.onset), width = Math.max(2, this.x(one.offset) - left), length = pen.measureText(one.label).width;
      const start = Math.max(this.left, Math.min(left, this.left + this.width - length));
      [pen.fillStyle, pen.textAlign] = [colour(one.label), "left"];
      pen.fillRect(left, this.top - 4, width, 4);
      if (taken.some(([from, to]) => from < start + length + 8 && start < to + 8)) continue;
      taken.push([start, start + length]);
      pen.fillStyle = themed(one === event ? "ink" : "faint");
      pen.fillText(one.label, start, 7);
    }
    others.filter((other) => other.drawn).forEach((other) => this.drawBox(other, "#fff8"));
    this.drawBox(event, "#fff");
    this.drawAxis(this.top + this.height);
  }

  /** The box stands a little off the event, so as to hide none of it. @param {Occurrence} event @param {string} stroke */
  drawBox({ onset, offset, band, drawn }, stroke) {
    const { pen } = this, [left, right] = [this.x(onset) - 2, this.x(offset) + 2];
    const [bottom, top] = band ? [this.y(band[0]) + 3, this.y(band[1]) - 3] : [Infinity, 0];
    const [y, end] = [top, bottom].map((y) => clamp(y, this.top + 1, this.top + this.height - 1));
    pen.setLineDash(drawn ? [5, 3] : []);
    [pen.strokeStyle, pen.lineWidth] = [stroke, 1.5];
    pen.strokeRect(left, y, right - left, end - y);
  }
}
