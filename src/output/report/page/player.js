// Playing stretches of recordings: from the sound in the page, or else from the recordings themselves.

/** Decoded sounds are kept for this many stretches. */
const DECODED = 8;
/** Seconds over which sound fades in and out, so that it does not click. */
const FADE = 0.005;
/** Above this rate, sound starts out ten times slower, as in a bat detector. */
const AUDIBLE_RATE = 48000;

/** @type {Map<Sound, Float32Array>} */
const decoded = new Map();
const MU_LAW = Float32Array.from({ length: 256 }, (_, code) => (Math.sign(code - 128) * (256 ** (Math.abs(code - 128) / 127) - 1)) / 255);

/** Undoes `encode` of `report/sound.rs`. @param {Sound} sound */
function samplesOf(sound) {
  let samples = decoded.get(sound);
  if (!samples) {
    const codes = fromBase64(sound.codes);
    samples = new Float32Array(codes.length);
    for (let i = 0, last = 0; i < codes.length; i++) samples[i] = last = MU_LAW[codes[i]] + sound.emphasis * last;
  }
  decoded.delete(sound);
  decoded.set(sound, samples);
  if (decoded.size > DECODED) decoded.delete([...decoded.keys()][0]);
  return samples;
}

/** The embedded sound that holds a moment. @param {Recording} recording @param {number} time */
const soundAt = (recording, time) => recording.sounds.find((sound) => sound.start <= time && time < sound.end);

/** @typedef {{recording: Recording, from: number, to: number, now: () => number, halt: () => void}} Playing */

class Player {
  /** @param {(recording: ?Recording, time: number) => void} onMove is given no recording once the sound has ended */
  constructor(onMove) {
    this.onMove = onMove;
    /** @type {?AudioContext} */
    this.context = null;
    /** @type {?Playing} */
    this.playing = null;
    this.slowed = 1;
  }

  /**
   * Plays from `from` to `to`, as far as there is sound. The part from `onset` to `offset` is the one that matters.
   * @param {Recording} recording @param {number[]} times @param {string} what @param {Sound} [alone]
   */
  play(recording, [from, onset, offset, to], what, alone) {
    this.stop();
    const sound = alone ?? soundAt(recording, onset), slower = this.slowed > 1 ? `, ${this.slowed} times slower` : "";
    const whole = sound && sound.end >= Math.min(offset, recording.duration) - 0.01;
    /** @param {string} text */
    const announce = (text) => (part("status").textContent = text);
    const embedded = () => {
      if (!sound) return void announce(`The sound of ${what} is not in this report, and ${recording.name} cannot be played from here.`);
      this.follow(this.fromPage(recording, sound, Math.max(from, sound.start), Math.min(to, sound.end)));
      announce(`Playing ${whole ? "" : `the first ${lasting(sound.end - onset)} of `}${what}${slower}.`);
    };
    if (whole || alone || !recording.link) return embedded();
    const element = new Audio(`${recording.link}#t=${Math.max(0, from).toFixed(3)}`);
    const playing = { recording, from, to, now: () => Math.max(from, element.currentTime), halt: () => element.pause() };
    const finish = () => this.playing === playing && this.stop();
    Object.assign(element, { preservesPitch: false, playbackRate: 1 / this.slowed, onended: finish });
    // Frames stop in a hidden tab, and these events do not.
    element.ontimeupdate = () => element.currentTime >= to && finish();
    this.follow(playing);
    element.play().then(
      () => this.playing === playing && announce(`Playing ${what}${slower}.`),
      () => this.playing === playing && (this.stop(), embedded()),
    );
  }

  /** @param {Recording} recording @param {Sound} sound @param {number} from @param {number} to @returns {Playing} */
  fromPage(recording, sound, from, to) {
    const context = (this.context ??= new AudioContext()), { slowed } = this;
    void context.resume();
    const [first, last] = [from, to].map((time) => Math.round((time - sound.start) * sound.rate));
    const samples = samplesOf(sound).subarray(first, Math.max(last, first + 1));
    // Browsers take buffers at these rates, and the source's own speed makes up the rest.
    const rate = clamp(sound.rate / slowed, 8000, 96000), buffer = context.createBuffer(1, Math.max(1, samples.length), rate);
    let peak = 1e-9;
    for (let i = 0; i < samples.length; i++) peak = Math.max(peak, Math.abs(samples[i]));
    const out = buffer.getChannelData(0), fade = (FADE * sound.rate) / slowed;
    for (let i = 0; i < samples.length; i++) out[i] = samples[i] * (0.8 / peak) * Math.min(1, i / fade, (samples.length - i) / fade);
    const source = new AudioBufferSourceNode(context, { buffer, playbackRate: sound.rate / slowed / rate }), began = context.currentTime + (context.outputLatency || 0);
    const playing = { recording, from, to, now: () => from + Math.max(0, context.currentTime - began) / slowed, halt: () => source.stop() };
    source.onended = () => this.playing === playing && this.stop();
    source.connect(context.destination);
    source.start();
    return playing;
  }

  /** @param {Playing} playing */
  follow(playing) {
    this.playing = playing;
    part("stop").disabled = false;
    const frame = () => {
      if (this.playing !== playing) return;
      if (playing.now() > playing.to) return this.stop();
      this.onMove(playing.recording, playing.now());
      requestAnimationFrame(frame);
    };
    frame();
  }

  stop() {
    this.playing?.halt();
    this.playing = null;
    part("stop").disabled = true;
    part("status").textContent = "";
    this.onMove(null, 0);
  }
}
