// Spectrograms: computing them from sound, and shading them.

/** The least and the most decibels from black to white. */
const RANGE_DB = [30, 52];

/** Pixels from quiet to loud, with lightness that rises steadily. */
const SHADES = new Uint32Array(Uint8ClampedArray.from({ length: 1024 }, (_, at) => {
  const stops = [[8, 8, 28, 255], [62, 22, 106, 255], [160, 44, 104, 255], [238, 112, 52, 255], [252, 236, 164, 255]];
  const level = (at >> 2) / 64, low = stops[Math.floor(level)][at % 4], high = stops[Math.floor(level) + 1][at % 4];
  return low + (high - low) * (level % 1);
}).buffer);

/**
 * Pixels for levels in decibels. Black is set by the background, so a loud moment burns out and hides nothing else.
 * @param {Float32Array} levels -Infinity is digital silence.
 */
function shade(levels) {
  const stride = 2 * Math.floor(levels.length / 40000) + 1, some = [];
  for (let at = 0; at < levels.length; at += stride) if (levels[at] > -Infinity) some.push(levels[at]);
  const sorted = Float32Array.from(some).sort();
  /** @param {number} share */
  const quantile = (share) => sorted[Math.floor(share * sorted.length)] ?? 0;
  const black = Math.max(quantile(0.35), quantile(0.7) - RANGE_DB[0]), range = clamp(quantile(0.999) - black, RANGE_DB[0], RANGE_DB[1]);
  const pixels = new Uint32Array(levels.length);
  for (let at = 0; at < levels.length; at++) pixels[at] = SHADES[clamp(((levels[at] - black) / range) * 255, 0, 255) | 0];
  return pixels;
}

/** A radix-2 Fourier transform of one size, with a Hann window. */
class Transform {
  /** @param {number} size */
  constructor(size) {
    this.size = size;
    this.real = new Float32Array(size);
    this.imaginary = new Float32Array(size);
    this.window = this.real.map((_, i) => Math.sin((Math.PI * i) / size) ** 2);
    this.cosines = this.real.map((_, i) => Math.cos((2 * Math.PI * i) / size));
    this.sines = this.real.map((_, i) => -Math.sin((2 * Math.PI * i) / size));
    this.reversed = new Uint16Array(size);
    for (let i = 1; i < size; i++) this.reversed[i] = (this.reversed[i >> 1] >> 1) | (i & 1 ? size >> 1 : 0);
  }

  /** Raises each of `power` to that bin's in the frame round `centre`. @param {Float32Array} samples @param {number} centre @param {Float32Array} power */
  raise(samples, centre, power) {
    const { size, real, imaginary, window, reversed, cosines, sines } = this, first = centre - size / 2;
    real.fill(0);
    imaginary.fill(0);
    for (let i = Math.max(0, -first); i < Math.min(size, samples.length - first); i++) real[reversed[i]] = samples[first + i] * window[i];
    for (let half = 1, step = size >> 1; half < size; half *= 2, step >>= 1) {
      for (let k = 0; k < half; k++) {
        const cosine = cosines[k * step], sine = sines[k * step];
        for (let a = k, b = k + half; a < size; a += 2 * half, b += 2 * half) {
          const x = real[b] * cosine - imaginary[b] * sine, y = real[b] * sine + imaginary[b] * cosine;
          real[b] = real[a] - x;
          imaginary[b] = imaginary[a] - y;
          real[a] += x;
          imaginary[a] += y;
        }
      }
    }
    for (let bin = 0; bin < power.length; bin++) power[bin] = Math.max(power[bin], real[bin] * real[bin] + imaginary[bin] * imaginary[bin]);
  }
}

/**
 * The picture of a sound from `from` to `to`, on a linear scale up to half its rate.
 * @param {Sound} sound @param {number} from @param {number} to @param {number} width
 */
function sharpSpectrogram(sound, from, to, width) {
  const samples = samplesOf(sound), hop = ((to - from) * sound.rate) / width;
  // This size makes a cell about as many pixels wide as it is tall.
  const size = 2 ** clamp(Math.round(Math.log2(Math.sqrt(hop) * 45)), 6, 10), bins = size / 2, frames = Math.ceil(hop / bins);
  const transform = new Transform(size), power = new Float32Array(bins), levels = new Float32Array(width * bins);
  for (let x = 0; x < width; x++) {
    power.fill(0);
    for (let frame = 0; frame < frames; frame++) {
      transform.raise(samples, Math.round((from - sound.start) * sound.rate + (x + (frame + 0.5) / frames) * hop), power);
    }
    for (let bin = 0; bin < bins; bin++) levels[(bins - 1 - bin) * width + x] = 10 * Math.log10(power[bin]);
  }
  return toCanvas(shade(levels), width);
}

/** @param {Uint32Array} pixels @param {number} width */
function toCanvas(pixels, width) {
  const canvas = make("canvas", { width, height: pixels.length / width }), image = new ImageData(width, canvas.height);
  new Uint32Array(image.data.buffer).set(pixels);
  canvas.getContext("2d")?.putImageData(image, 0, 0);
  return canvas;
}

/** Masked cells are clear, and rejected fragments grey. Chosen ones are blue, or orange for a second source. */
const MARKS = new Uint32Array(Uint8ClampedArray.from({ length: 1024 }, (_, at) => {
  const mark = at >> 2, base = [[150, 156, 166], [30, 120, 210], [225, 105, 20]][Math.min(2, mark >> 6)];
  return at % 4 === 3 ? 255 * Math.sign(mark) : base[at % 4] + ((mark * 3) % 7) * 14 - 42;
}).buffer);

/** The spectrogram that came with a recording, on the mel scale. */
class StoredSpectrogram {
  /** @param {Recording} recording */
  constructor(recording) {
    this.recording = recording;
    this.cells = fromBase64(recording.spectrogram);
    this.scale = data.scales[recording.scale];
  }

  /**
   * Each pixel shows the highest of the columns under it, so that short calls survive zooming out.
   * @param {number} layer 0 for levels, and 1 for marks @param {number} from @param {number} to @param {number} width
   */
  picture(layer, from, to, width) {
    const { cells } = this, bands = this.scale.centres.length, layers = data.marked ? 2 : 1, columns = cells.length / bands / layers;
    const highest = new Uint8Array(width * bands), perPixel = (to - from) / this.scale.step / width;
    for (let x = 0; x < width; x++) {
      const at = from / this.scale.step + x * perPixel - this.scale.lead, start = clamp(Math.floor(at), 0, columns - 1);
      for (let column = start; column < clamp(Math.floor(at + perPixel), start + 1, columns); column++) {
        for (let band = 0; band < bands; band++) {
          const pixel = (bands - 1 - band) * width + x;
          highest[pixel] = Math.max(highest[pixel], cells[(column * layers + layer) * bands + band]);
        }
      }
    }
    if (layer === 1) return toCanvas(Uint32Array.from(highest, (mark) => MARKS[mark]), width);
    return toCanvas(shade(Float32Array.from(highest, (level) => (level ? level * data.stepDb : -Infinity))), width);
  }

  /** Hertz at a share of the picture's height. @param {number} share */
  hertz(share) {
    const { centres } = this.scale, at = share * centres.length - 0.5, band = clamp(Math.floor(at), 0, Math.max(0, centres.length - 2));
    return Math.max(0, centres[band] + ((centres[band + 1] ?? centres[band]) - centres[band]) * (at - band));
  }
}
