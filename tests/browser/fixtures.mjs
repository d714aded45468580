// Recordings of tones, reports of them, and a browser with an ear.

import { execFileSync } from "node:child_process";
import { mkdirSync, mkdtempSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { pathToFileURL } from "node:url";
import puppeteer from "puppeteer-core";

export const folder = mkdtempSync(join(tmpdir(), "overhear-"));
export const isFirefox = /firefox/i.test(process.env.BROWSER);

export const overhear = (...words) => execFileSync(process.env.OVERHEAR, words, { cwd: folder, encoding: "utf8", stdio: "pipe" });

export function write(name, content) {
  mkdirSync(dirname(join(folder, name)), { recursive: true });
  writeFileSync(join(folder, name), content);
  return join(folder, name);
}

/** Faint noise, and tones given as onset, offset, hertz and amplitude. */
export function record(name, seconds, tones, rate = 16000) {
  const samples = new Int16Array(seconds * rate), header = Buffer.alloc(44);
  for (let i = 0, state = 1; i < samples.length; i++) samples[i] = ((state = (state * 48271) % 2147483647) % 9) - 4;
  for (const [onset, offset, hertz, amplitude = 3000] of tones) {
    for (let i = Math.round(onset * rate); i < offset * rate; i++) samples[i] += amplitude * Math.sin((2 * Math.PI * hertz * i) / rate);
  }
  header.write("RIFF....WAVEfmt ");
  [[4, 36 + samples.byteLength], [16, 16], [20, 0x10001], [24, rate], [28, 2 * rate], [32, 0x100002], [40, samples.byteLength]]
    .forEach(([at, value]) => header.writeUInt32LE(value, at));
  header.write("data", 36);
  write(name, Buffer.concat([header, Buffer.from(samples.buffer)]));
}

export const table = (name, rows) => write(name, ["filename\tonset\toffset\tevent_label\tconfidence", ...rows.map((row) => row.join("\t")), ""].join("\n"));

export const launch = () => puppeteer.launch({
  executablePath: process.env.BROWSER,
  ...(isFirefox
    ? { browser: "firefox", extraPrefsFirefox: { "browser.download.folderList": 2, "browser.download.dir": folder } }
    : {
      downloadBehavior: { policy: "allow", downloadPath: folder },
      // Chromium refuses to start its sandbox as root.
      args: ["--disable-gpu", "--disable-quic", "--disable-component-update", ...(process.getuid?.() === 0 ? ["--no-sandbox"] : [])],
    }),
});

/** Runs in the page, and notes the length and the pitch of each sound that it sends to the speakers. */
function listen() {
  window.sounds = [];
  const { connect, start } = AudioBufferSourceNode.prototype;
  AudioBufferSourceNode.prototype.connect = function (node) {
    this.isHeard = node instanceof AudioDestinationNode;
    return connect.call(this, node);
  };
  AudioBufferSourceNode.prototype.start = function () {
    const samples = this.buffer.getChannelData(0), rate = this.buffer.sampleRate * this.playbackRate.value;
    const crossings = [];
    for (let i = 0, sign = 1; i < samples.length; i++) if (sign * samples[i] > 0.3) sign = -Math.sign(samples[crossings[crossings.push(i) - 1]]);
    const loud = (crossings.at(-1) - crossings[0]) / rate;
    if (this.isHeard) window.sounds.push({ seconds: samples.length / rate, loud, hertz: crossings.length / 2 / loud });
    start.call(this);
  };
}

/** A page that fails the test on any error of its own. */
export async function open(browser, context, name, width = 1200) {
  const page = await browser.newPage(), errors = [];
  page.on("pageerror", (error) => errors.push(error));
  await page.evaluateOnNewDocument(listen);
  await page.setViewport({ width, height: 900 });
  await page.goto(pathToFileURL(join(folder, name)).href);
  context.after(async () => {
    await page.evaluate(() => localStorage.clear());
    await page.close();
    if (errors.length > 0) throw errors[0];
  });
  return Object.assign(page, {
    text: (selector) => page.$eval(selector, (element) => element.innerText),
    column: (at) => page.$$eval("#events tbody tr", (rows, at) => rows.map((row) => [...row.cells].at(at).innerText), at),
    keys: async (...keys) => { for (const key of keys) await page.keyboard.press(key); },
    heard: () => page.evaluate(() => window.sounds.at(-1)),
    fill: (selector, value) => page.$eval(selector, (input, value) => Object.assign(input, { value }).dispatchEvent(new Event("input")), value),
  });
}
