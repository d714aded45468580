// What both pictures share: a span of a recording that zooms and moves, its axes, the playhead, and drawing a box.

/**
 * @typedef {object} Handlers
 * @property {(event: Occurrence) => void} pick
 * @property {(recording: Recording, from: number, to: number) => void} listen
 * @property {(recording: Recording, onset: number, offset: number, band: number[]) => void} draw
 */

const AXIS_HEIGHT = 20;
const TICK_STEPS = [0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 30, 60, 120, 300, 600, 1800, HOUR, 2 * HOUR, 6 * HOUR, DAY];

class Timeline {
  /** @param {string} id @param {Handlers} handlers */
  constructor(id, handlers) {
    const canvas = (this.canvas = /** @type {HTMLCanvasElement} */ (document.getElementById(id)));
    this.pen = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
    this.handlers = handlers;
    this.playhead = make("div", { className: "playhead", hidden: true });
    this.sketch = make("div", { className: "sketch", hidden: true });
    canvas.after(this.playhead, this.sketch);
    /** @type {?Recording} */
    this.recording = null;
    /** @type {?StoredSpectrogram} */
    this.stored = null;
    /** The seconds that are shown, and those that can be. */
    this.from = this.to = this.earliest = this.latest = 0;
    /** Where the spectrogram is, in pixels. */
    this.left = this.top = this.height = 0;
    this.width = 1;
    /** Hertz at a share of the spectrogram's height. @type {(share: number) => number} */
    this.hertz = (share) => share;
    /** Whether a drag draws a box, rather than moving the picture. */
    this.drawing = false;
    this.listenToPointer();
    canvas.onkeydown = (press) => this.press(press);
    new ResizeObserver(() => Math.abs(canvas.clientWidth - this.left - this.width - 1) > 0.5 && this.draw()).observe(canvas);
  }

  listenToPointer() {
    const { canvas } = this;
    /** @type {?{x: number, y: number, from: number, moved: boolean, draws: boolean}} */
    let drag = null;
    canvas.addEventListener("wheel", (wheel) => {
      const pixels = [1, 33, 400][wheel.deltaMode], [across, down] = [wheel.deltaX * pixels, wheel.deltaY * pixels], span = this.to - this.from;
      const sideways = wheel.shiftKey || Math.abs(across) > Math.abs(down);
      // With nothing more to zoom out to, the page scrolls on.
      if (!sideways && !wheel.ctrlKey && down > 0 && span >= this.latest - this.earliest - 1e-9) return;
      wheel.preventDefault();
      if (sideways) this.show(this.from + ((across || down) / this.width) * span, span);
      else this.zoom(Math.exp(clamp(down * (wheel.ctrlKey ? 0.01 : 0.0025), -1, 1)), this.time(wheel.offsetX));
    }, { passive: false });
    canvas.onpointerdown = (pointer) => {
      if (pointer.button !== 0) return;
      drag = { x: pointer.offsetX, y: pointer.offsetY, from: this.from, moved: false, draws: this.drawing !== pointer.shiftKey };
      canvas.setPointerCapture(pointer.pointerId);
    };
    canvas.onpointercancel = () => ([drag, this.sketch.hidden] = [null, true]);
    canvas.onpointermove = ({ offsetX, offsetY }) => {
      canvas.style.cursor = !drag && this.eventAt(offsetX, offsetY) ? "pointer" : "";
      if (!drag || !(drag.moved ||= Math.abs(offsetX - drag.x) > 3)) return;
      if (!drag.draws) return this.show(drag.from + this.time(drag.x) - this.time(offsetX), this.to - this.from);
      const [left, right, top, bottom] = this.corners(drag.x, drag.y, offsetX, offsetY);
      Object.assign(this.sketch, { hidden: false, style: `left: ${left}px; top: ${top}px; width: ${right - left}px; height: ${bottom - top}px` });
    };
    canvas.onpointerup = ({ offsetX, offsetY }) => {
      const [ended, { recording }] = [drag, this];
      [drag, this.sketch.hidden] = [null, true];
      if (!ended || !recording) return;
      const [left, right, top, bottom] = this.corners(ended.x, ended.y, offsetX, offsetY), event = this.eventAt(offsetX, offsetY);
      if (!ended.moved) {
        if (event) this.handlers.pick(event);
        else if (offsetX >= this.left) this.handlers.listen(recording, this.time(offsetX), this.to);
      } else if (ended.draws && right > left) {
        const band = [bottom, top].map((y) => Math.round(this.hertz(1 - (y - this.top) / this.height)));
        this.handlers.draw(recording, this.time(left), this.time(right), band);
      }
    };
  }

  /** The left, right, top and bottom of a drag. A level one takes the whole height. @param {number[]} points */
  corners(...points) {
    const [x, y, toX, toY] = points, level = Math.abs(toY - y) < 8 || y > this.top + this.height;
    const across = [Math.min(x, toX), Math.max(x, toX)].map((x) => clamp(x, this.left, this.left + this.width));
    const down = level ? [-Infinity, Infinity] : [Math.min(y, toY), Math.max(y, toY)];
    return [...across, ...down.map((y) => clamp(y, this.top, this.top + this.height))];
  }

  /** @param {KeyboardEvent} press */
  press(press) {
    const span = this.to - this.from;
    /** @type {Record<string, (() => void) | undefined>} */
    const actions = {
      ArrowLeft: () => this.show(this.from - span / 4, span),
      ArrowRight: () => this.show(this.from + span / 4, span),
      "+": () => this.zoom(0.5),
      "=": () => this.zoom(0.5),
      "-": () => this.zoom(2),
      Home: () => this.show(0, Infinity),
      Enter: () => this.recording && this.handlers.listen(this.recording, this.from, this.to),
    };
    const action = actions[press.key], whole = span >= this.latest - this.earliest - 1e-9;
    // With nowhere to move to, the arrows go on to the review.
    if (!action || press.ctrlKey || press.metaKey || press.altKey || (whole && press.key.startsWith("Arrow"))) return;
    press.preventDefault();
    action();
  }

  /** @param {Recording} recording @param {number} earliest @param {number} latest */
  open(recording, earliest, latest) {
    if (recording !== this.recording) this.stored = recording.spectrogram ? new StoredSpectrogram(recording) : null;
    [this.recording, this.earliest, this.latest] = [recording, earliest, Math.max(latest, earliest + 0.001)];
    this.show(earliest, Infinity);
  }

  /** @param {number} from @param {number} span */
  show(from, span) {
    span = Math.min(Math.max(span, 0.02), this.latest - this.earliest);
    this.from = clamp(from, this.earliest, this.latest - span);
    this.to = this.from + span;
    this.draw();
  }

  /** @param {number} factor @param {number} about */
  zoom(factor, about = (this.from + this.to) / 2) {
    factor = Math.max(factor, 0.02 / (this.to - this.from));
    this.show(about - (about - this.from) * factor, (this.to - this.from) * factor);
  }

  /** @param {number} x */
  time(x) { return this.from + ((x - this.left) / this.width) * (this.to - this.from); }

  /** @param {number} time */
  x(time) { return this.left + clamp((time - this.from) / (this.to - this.from), 0, 1) * this.width; }

  /** The inverse of `hertz`, in pixels. @param {number} hertz */
  y(hertz) {
    let share = 0.5;
    for (let step = 0.25; step > 1e-4; step /= 2) share += this.hertz(share) < hertz ? step : -step;
    return this.top + (1 - share) * this.height;
  }

  /** @param {Occurrence[]} events */
  visible(events) { return events.filter((event) => event.offset >= this.from && event.onset <= this.to); }

  /** @param {?Recording} recording @param {number} time */
  movePlayhead(recording, time) {
    this.playhead.hidden = !recording || recording !== this.recording || time < this.from || time > this.to;
    this.playhead.style.cssText = `top: ${this.top}px; height: ${this.height}px; translate: ${this.x(time)}px`;
  }

  /** @param {number} _x @param {number} _y @returns {Occurrence | undefined} */
  eventAt(_x, _y) { return undefined; }

  draw() {}

  /** Clears the canvas, which gets a margin and a height, and room below that for the axis. @param {number} left @param {number} height */
  begin(left, height) {
    const { canvas, pen } = this, whole = height + AXIS_HEIGHT + (this.recording?.start ? 14 : 0);
    [this.left, this.width] = [left, Math.max(1, canvas.clientWidth - left - 1)];
    canvas.style.height = `${whole}px`;
    [canvas.width, canvas.height] = [canvas.clientWidth * devicePixelRatio, whole * devicePixelRatio];
    pen.scale(devicePixelRatio, devicePixelRatio);
    [pen.font, pen.textBaseline] = ["12px system-ui, sans-serif", "middle"];
  }

  /** @param {string} text @param {number} y */
  label(text, y) {
    [this.pen.fillStyle, this.pen.textAlign] = [themed("faint"), "right"];
    this.pen.fillText(text, this.left - 6, y);
  }

  /** Draws the sharpest spectrogram that there is of what is shown, and its axis. */
  drawSpectrogram() {
    const { pen, recording, stored, from, to } = this, width = Math.min(1600, Math.round(this.width * devicePixelRatio));
    const alone = this.solo(), sound = alone ?? (recording && soundAt(recording, from));
    const sharp = sound && (alone || !stored || (this.sharpens() && sound.end >= to - 0.01));
    pen.fillStyle = themed("well");
    pen.fillRect(this.left, this.top, this.width, this.height);
    if (sharp) this.hertz = (share) => (share * sound.rate) / 2;
    else if (stored) this.hertz = (share) => stored.hertz(share);
    else return;
    const picture = sharp ? sharpSpectrogram(sound, from, to, width) : stored?.picture(0, from, to, Math.ceil(this.width));
    if (picture) pen.drawImage(picture, this.left, this.top, this.width, this.height);
    this.drawFrequencies(this.top);
  }

  sharpens() { return false; }

  /** One source to show in place of the recording. @returns {Sound | undefined} */
  solo() { return undefined; }

  /** @param {number} top */
  drawFrequencies(top) {
    const [low, high] = [this.hertz(0), this.hertz(1)], step = [100, 200, 500, 1e3, 2e3, 5e3, 1e4, 2e4].find((step) => (high - low) / step <= 12) ?? 5e4;
    for (let hertz = Math.ceil(low / step) * step, last = Infinity; hertz < high; hertz += step) {
      const y = this.y(hertz) - this.top;
      if (last - y < 26 || y < 6 || y > this.height - 6) continue;
      this.label(`${hertz / 1000} kHz`, top + (last = y));
    }
  }

  /** Seconds into the recording and, under them, the recorder's clock. @param {number} top */
  drawAxis(top) {
    const { pen } = this, epoch = this.recording?.epoch ?? NaN, span = this.to - this.from;
    /** @param {number} step */
    const decimals = (step) => Math.max(0, Math.ceil(-Math.log10(step) - 1e-9));
    /** @param {number} step */
    const room = (step) => Math.max(pen.measureText(stamp(this.to, decimals(step))).width, isNaN(epoch) ? 0 : 54) + 24;
    const step = TICK_STEPS.find((step) => (step / span) * this.width > room(step)) ?? 7 * DAY;
    [pen.fillStyle, pen.textAlign] = [themed("faint"), "center"];
    for (let tick = Math.ceil(this.from / step), last = ""; tick * step <= this.to; tick++) {
      const x = this.x(tick * step), time = clock(epoch + tick * step).slice(11);
      pen.fillRect(x, top, 1, 4);
      if (x + room(step) / 2 - 12 > this.left + this.width) continue;
      pen.fillText(stamp(tick * step, decimals(step)), x, top + 12);
      if (time !== last) pen.fillText((last = time), x, top + 26);
    }
  }
}
