// @ts-check
"use strict";
// The picture of one recording: the count, the spectrogram, and a lane for each class.

/**
 * @typedef {{start: number, end: number, slowed: number, wav: string}} Sound
 * @typedef {{recording: Recording, onset: number, offset: number, kind: number, confidence: number, level: number,
 *            hertz: number[], period: ?number}} Heard
 * @typedef {{name: string, link: ?string, duration: number, start: ?string, notes: string[], spectrogram: string, events: any[][],
 *            sounds: Sound[], heard: Heard[]}} Recording
 * @type {{classes: string[], centres: number[], marks: ?string, stepDb: number, recordings: Recording[]}}
 */
const data = JSON.parse(document.getElementById("data")?.textContent ?? "");

const PALETTE = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#7a5195", "#8c6d31", "#d1335b", "#5b6770"];
const LAYOUT = { left: 110, count: 54, picture: 220, lane: 20, axis: 24, gap: 8 };
const RANGE_DB = 65;
/** Words and alarms add a picture of fragments or tracks under the spectrogram. */
const PICTURES = data.marks ? 2 : 1;

/** @param {number} kind */
const colour = (kind) => PALETTE[kind % PALETTE.length];

/** @param {string} text */
function decode(text) {
  const characters = atob(text), bytes = new Uint8Array(characters.length);
  for (let i = 0; i < bytes.length; i++) bytes[i] = characters.charCodeAt(i);
  return bytes;
}

/** Seconds as m:ss or h:mm:ss. @param {number} seconds @param {number} decimals */
function stamp(seconds, decimals = 0) {
  const rounded = Number(seconds.toFixed(decimals)), minutes = Math.floor(rounded / 60);
  const rest = (rounded % 60).toFixed(decimals).padStart(decimals ? decimals + 3 : 2, "0");
  return minutes < 60 ? `${minutes}:${rest}` : `${Math.floor(minutes / 60)}:${String(minutes % 60).padStart(2, "0")}:${rest}`;
}

/** From quiet to loud, with lightness that rises steadily. */
const SHADES = Array.from({ length: 256 }, (_, level) => {
  const stops = [[8, 8, 28], [62, 22, 106], [160, 44, 104], [238, 112, 52], [252, 236, 164]];
  const at = (level / 256) * 4, low = stops[Math.floor(at)], high = stops[Math.floor(at) + 1];
  return [...low.map((part, i) => part + (high[i] - part) * (at % 1)), 255];
});

/** Masked cells are blank, and rejected fragments grey. Chosen ones are blue, or orange for a second source. */
const MARKS = Array.from({ length: 256 }, (_, mark) => {
  const base = [[165, 170, 178], [20, 110, 200], [225, 105, 20]][Math.min(2, mark >> 6)], tint = ((mark * 3) % 7) * 14 - 42;
  return mark === 0 ? [246, 247, 250, 255] : [...base.map((part) => part + tint), 255];
});

class View {
  /** @param {HTMLCanvasElement} canvas @param {(event: Heard) => void} onPick */
  constructor(canvas, onPick) {
    this.canvas = canvas;
    this.pen = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
    this.recording = data.recordings[0];
    this.levels = new Uint8Array();
    /** @type {number[]} */
    this.lanes = [];
    /** @type {?Heard} */
    this.picked = null;
    this.from = this.to = this.loudest = 0;
    /** @type {?{x: number, from: number, moved: boolean}} */
    let drag = null;
    canvas.onwheel = (wheel) => {
      wheel.preventDefault();
      this.zoom(Math.exp(Math.sign(wheel.deltaY) * 0.25), this.time(wheel.offsetX));
    };
    canvas.onpointerdown = (pointer) => (drag = { x: pointer.offsetX, from: this.from, moved: false });
    canvas.onpointerleave = () => (drag = null);
    canvas.onpointermove = (pointer) => {
      canvas.style.cursor = this.eventAt(pointer) ? "pointer" : "";
      if (!drag || !(drag.moved ||= Math.abs(pointer.offsetX - drag.x) > 3)) return;
      this.show(drag.from + this.time(drag.x) - this.time(pointer.offsetX), this.to - this.from);
    };
    canvas.onpointerup = (pointer) => {
      const event = drag?.moved ? undefined : this.eventAt(pointer);
      drag = null;
      if (event) onPick(event);
    };
    addEventListener("resize", () => this.draw());
  }

  /** @param {Recording} recording */
  open(recording) {
    this.recording = recording;
    this.levels = decode(recording.spectrogram);
    this.loudest = this.levels.reduce((most, level, at) => (at % (PICTURES * data.centres.length) < data.centres.length ? Math.max(most, level) : most), RANGE_DB / data.stepDb);
    this.lanes = [...new Set(recording.heard.map((event) => event.kind))].sort((a, b) => a - b);
    this.show(0, recording.duration);
  }

  /** @param {number} from @param {number} span */
  show(from, span) {
    span = Math.min(Math.max(span, 0.2), this.recording.duration);
    this.from = Math.max(0, Math.min(from, this.recording.duration - span));
    this.to = this.from + span;
    this.draw();
  }

  /** @param {number} factor @param {number} about */
  zoom(factor, about = (this.from + this.to) / 2) {
    this.show(about - (about - this.from) * factor, (this.to - this.from) * factor);
  }

  get width() { return Math.max(1, this.canvas.clientWidth - LAYOUT.left - 1); }

  /** @param {number} x */
  time(x) { return this.from + ((x - LAYOUT.left) / this.width) * (this.to - this.from); }

  /** @param {number} time */
  x(time) { return LAYOUT.left + Math.max(0, Math.min(1, (time - this.from) / (this.to - this.from))) * this.width; }

  /** @param {number} lane */
  laneTop(lane) { return LAYOUT.count + PICTURES * (LAYOUT.picture + LAYOUT.gap) + LAYOUT.gap + lane * LAYOUT.lane; }

  /** @param {PointerEvent} pointer */
  eventAt({ offsetX, offsetY }) {
    const kind = this.lanes[Math.floor((offsetY - this.laneTop(0)) / LAYOUT.lane)];
    const [early, late] = [this.time(offsetX - 2), this.time(offsetX + 2)];
    return this.recording.heard.find((event) => event.kind === kind && event.onset <= late && early <= event.offset);
  }

  draw() {
    const { canvas, pen } = this, height = this.laneTop(this.lanes.length) + LAYOUT.axis;
    canvas.style.height = `${height}px`;
    [canvas.width, canvas.height] = [canvas.clientWidth * devicePixelRatio, height * devicePixelRatio];
    pen.scale(devicePixelRatio, devicePixelRatio);
    [pen.font, pen.textBaseline] = ["12px system-ui, sans-serif", "middle"];
    const visible = this.recording.heard.filter((event) => event.offset > this.from && event.onset < this.to);
    this.drawCount(visible);
    this.drawPicture(0, (level) => SHADES[Math.floor(Math.max(0, 1 - ((this.loudest - level) * data.stepDb) / RANGE_DB) * 255)]);
    if (data.marks) this.drawPicture(1, (mark) => MARKS[mark]);
    this.drawLanes(visible);
    this.drawAxis(height - LAYOUT.axis);
  }

  /** @param {string} text @param {number} y */
  label(text, y) {
    [this.pen.fillStyle, this.pen.textAlign] = ["#3a4456", "right"];
    this.pen.fillText(text.length > 16 ? `${text.slice(0, 15)}…` : text, LAYOUT.left - 8, y, LAYOUT.left - 10);
  }

  /** @param {Heard[]} visible */
  drawCount(visible) {
    const changes = visible.flatMap((event) => [[event.onset, 1], [event.offset, -1]]).sort((a, b) => a[0] - b[0] || a[1] - b[1]);
    let count = 0;
    const steps = changes.map(([time, change]) => [this.x(time), (count += change)]);
    const most = steps.reduce((most, step) => Math.max(most, step[1]), 2), { pen } = this;
    /** @param {number} count */
    const y = (count) => LAYOUT.count - 1 - (count / most) * (LAYOUT.count - 9);
    for (let count = 0; count <= most; count += Math.ceil(most / 3)) {
      this.label(count === 0 ? "sources   0" : String(count), y(count));
      pen.fillStyle = "#e6eaf0";
      pen.fillRect(LAYOUT.left, y(count), this.width, 1);
    }
    pen.beginPath();
    pen.moveTo(LAYOUT.left, y(0));
    steps.forEach(([x, count], i) => [steps[i - 1]?.[1] ?? 0, count].forEach((level) => pen.lineTo(x, y(level))));
    pen.lineTo(LAYOUT.left + this.width, y(0));
    [pen.fillStyle, pen.strokeStyle] = ["#27344d22", "#27344d"];
    pen.fill();
    pen.stroke();
  }

  /**
   * Each pixel shows the highest of the columns under it, so that short calls survive zooming out.
   * @param {number} picture @param {(level: number) => number[]} shade
   */
  drawPicture(picture, shade) {
    const bands = data.centres.length, columns = this.levels.length / bands / PICTURES;
    const perSecond = columns / this.recording.duration, top = LAYOUT.count + LAYOUT.gap + picture * (LAYOUT.picture + LAYOUT.gap);
    const first = Math.floor(this.from * perSecond), count = Math.max(1, Math.ceil(this.to * perSecond) - first);
    const width = Math.min(count, this.width), image = new ImageData(width, bands);
    for (let x = 0; x < width; x++) {
      const [start, end] = [x, x + 1].map((edge) => Math.min(columns, first + Math.floor((edge * count) / width)));
      for (let band = 0; band < bands; band++) {
        let level = 0;
        for (let column = start; column < end; column++) level = Math.max(level, this.levels[(column * PICTURES + picture) * bands + band]);
        image.data.set(shade(level), 4 * ((bands - 1 - band) * width + x));
      }
    }
    const sheet = Object.assign(document.createElement("canvas"), { width, height: bands }), scale = width / count;
    sheet.getContext("2d")?.putImageData(image, 0, 0);
    const [left, span] = [(this.from * perSecond - first) * scale, (this.to - this.from) * perSecond * scale];
    this.pen.imageSmoothingEnabled = picture === 0;
    this.pen.drawImage(sheet, left, 0, span, bands, LAYOUT.left, top, this.width, LAYOUT.picture);
    for (const share of [0.1, 0.3, 0.5, 0.7, 0.9]) {
      const band = Math.floor(share * bands);
      this.label(`${(data.centres[band] / 1000).toFixed(1)} kHz`, top + (1 - (band + 0.5) / bands) * LAYOUT.picture);
    }
  }

  /** @param {Heard[]} visible */
  drawLanes(visible) {
    const { pen } = this;
    this.lanes.forEach((kind, lane) => {
      this.label(data.classes[kind], this.laneTop(lane + 0.5) - 1);
      pen.fillStyle = "#f3f5f8";
      pen.fillRect(LAYOUT.left, this.laneTop(lane), this.width, LAYOUT.lane - 3);
    });
    for (const event of visible) {
      const x = this.x(event.onset), y = this.laneTop(this.lanes.indexOf(event.kind)), width = Math.max(1, this.x(event.offset) - x);
      [pen.fillStyle, pen.globalAlpha] = [colour(event.kind), 0.3 + 0.7 * event.confidence];
      pen.fillRect(x, y, width, LAYOUT.lane - 3);
      [pen.strokeStyle, pen.globalAlpha, pen.lineWidth] = ["#111", 1, 2];
      if (event === this.picked) pen.strokeRect(x, y, width, LAYOUT.lane - 3);
    }
  }

  /** @param {number} top */
  drawAxis(top) {
    const steps = [0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 30, 60, 120, 300, 600, 1800, 3600, 7200, 21600];
    const step = steps.find((step) => (step / (this.to - this.from)) * this.width > 70) ?? 86400;
    this.pen.fillStyle = "#5d6778";
    for (let tick = Math.ceil(this.from / step); tick * step <= this.to; tick++) {
      const x = this.x(tick * step);
      this.pen.textAlign = x > LAYOUT.left + this.width - 25 ? "right" : "center";
      this.pen.fillRect(x, top, 1, 4);
      this.pen.fillText(stamp(tick * step, step < 1 ? 2 : 0), x, top + 14);
    }
  }
}
