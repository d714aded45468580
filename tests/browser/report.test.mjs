// The report, by what a person sees and hears. `tests/it/report.rs` runs this, with OVERHEAR and BROWSER set.

import assert from "node:assert/strict";
import { existsSync, readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import { after, before, test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { folder, isFirefox, launch, open, overhear, record, table, write } from "./fixtures.mjs";

const NORTH = "north/20260504_235950.wav";
const SOUTH = process.platform === "win32" ? "south/20260508_050000&amp;.wav" : "south/20260508_050000<img src=x>.wav";
const ODD = '=frog "green"';
let browser;

const near = (value, wanted, share = 0.05) => assert.ok(Math.abs(value - wanted) <= share * wanted, `${value} is not near ${wanted}`);

before(async () => {
  record(`cards/${NORTH}`, 20, [[2, 2.2, 1000], [6, 6.5, 2000], [7.5, 7.7, 5000], [12, 18, 3000]]);
  record(`cards/${SOUTH}`, 20, [[3, 4, 1500, 40], [15, 15.1, 500, 32000]]);
  table("found.tsv", [[NORTH, 2, 2.2, "owl", 0.996], [NORTH, 6, 6.5, "owl", 0.6], [NORTH, 12, 18, "wren", 0.8], [SOUTH, 3, 4, '"=frog ""green"""', 0.7], [SOUTH, 15, 15.1, "wren", 0.5], [SOUTH, 17, 18, "(unknown)", 0.5]]);
  overhear("report", "found.tsv", "cards", "-o", "report.html");
  browser = await launch();
});

after(async () => {
  await browser?.close();
  rmSync(folder, { recursive: true });
});

async function saved(page) {
  const path = join(folder, "verdicts.tsv");
  rmSync(path, { force: true });
  await page.keys("s");
  for (let tries = 0; tries < 600 && !(existsSync(path) && readFileSync(path, "utf8")); tries++) await sleep(50);
  return readFileSync(path, "utf8");
}

async function drag(page, selector, from, to) {
  await page.$eval(selector, (canvas) => canvas.scrollIntoView({ block: "center" }));
  const box = await (await page.$(selector)).boundingBox();
  await page.mouse.move(box.x + from[0] * box.width, box.y + from[1] * box.height);
  await page.mouse.down();
  await page.mouse.move(box.x + to[0] * box.width, box.y + to[1] * box.height, { steps: 3 });
  await page.mouse.up();
}

test("a verdict takes one key, and the next event sounds", async (context) => {
  const page = await open(browser, context, "report.html");
  await page.keys("y");
  assert.equal(await page.text("#progress"), "0 of 5 reviewed", "an event is heard before it is judged");
  near((await page.heard()).hertz, 1000);
  await page.keys("y");
  near((await page.heard()).hertz, 2000);
  await page.keys("n");
  near((await page.heard()).loud, 6);
  await page.keys("z");
  near((await page.heard()).hertz, 2000);
  await page.keys("2", "u", "c");
  assert.deepEqual((await page.text("#choices")).split("\n"), ["owl", "wren", ODD]);
  await page.keyboard.type("toad\n");
  assert.deepEqual(await page.column(-1), ["right", "wren", "unsure", "toad", ""]);
  await page.reload();
  assert.deepEqual(await page.column(-1), ["right", "wren", "unsure", "toad", ""]);
  assert.match(await page.text("#where"), /0:15\.00/);
  await page.select("#class", "(unknown)");
  assert.deepEqual(await page.column(1), ["(unknown)"]);
  assert.equal(await page.$("img"), null);
});

test("verdicts and a drawn event are saved as a table that eval, report and the page read", async (context) => {
  const page = await open(browser, context, "report.html");
  await page.keys(" ", "y");
  await drag(page, "#closeup", [0.79, 0.25], [0.83, 0.45]);
  await page.keyboard.type("wr\n");
  await page.keys("n", "y", "y");
  const text = await saved(page), rows = text.trim().split("\n").map((line) => line.split("\t"));
  const [, onset, offset, label, confidence, verdict, low, high] = rows[3];
  assert.deepEqual([label, confidence, verdict], ["wren", "", "right"]);
  assert.ok(onset < 7.52 && onset > 7.3 && offset > 7.68 && offset < 7.9 && low < 5000 && high > 5000, rows[3].join(" "));
  assert.equal(rows[5][3], `"'=frog ""green"""`);
  const { classes } = JSON.parse(overhear("eval", "verdicts.tsv", "--json")).thresholds;
  assert.deepEqual([classes.owl.chosen.threshold, classes.wren.chosen.recall.value, classes[ODD].chosen.judged], [0.996, 0.5, 1]);

  const verdicts = ["right", "wrong", "missed", "right", "right", ""];
  await page.evaluate(() => localStorage.clear());
  await page.reload();
  const respelt = `\ufeffMy review\r\n${text.replaceAll("\t", ";").replace(/(\d)\.(\d)/g, "$1,$2").replaceAll("\n", "\r\n")}other.wav;1;2;owl;0,5;Wrong\r\n`;
  await (await page.$("#file")).uploadFile(write("respelt.csv", respelt.replace(SOUTH, `"${SOUTH}"`)));
  await page.waitForFunction(() => document.querySelector("#status").innerText.startsWith("Loaded 5"));
  assert.deepEqual(await page.column(-1), verdicts);
  assert.match(await saved(page), /other\.wav\t1\t2\towl\t0,5\twrong/);
  await (await page.$("#file")).uploadFile(join(folder, "found.tsv"));
  await page.waitForFunction(() => document.querySelector("#problem").innerText.includes("verdict"));
  write("first.tsv", text);
  overhear("report", "first.tsv", "cards", "-o", "again.html");
  assert.deepEqual(await (await open(browser, context, "again.html")).column(-1), verdicts.slice(0, 5));
});

test("the playhead moves, and Playing ends with the sound", { skip: isFirefox && !process.env.PULSE_SERVER && "Firefox needs a sound server" }, async (context) => {
  const page = await open(browser, context, "report.html");
  await page.evaluate(() => {
    const playhead = document.querySelector("#review .playhead");
    window.places = new Set();
    new MutationObserver(() => playhead.hidden || window.places.add(playhead.style.translate)).observe(playhead, { attributes: true });
  });
  await page.keys(" ", "ArrowRight", "w");
  near((await page.heard()).seconds, 4.5);
  assert.match(await page.text("#status"), /^Playing owl/);
  await page.waitForFunction(() => document.querySelector("#status").innerText === "");
  assert.ok(await page.evaluate(() => window.places.size > 2 && document.querySelector("#review .playhead").hidden));
});

test("an event too long for the page plays from its recording, or says what it lacks", async (context) => {
  record("long/a.wav", 700, [[1, 699, 1000]], 32000);
  table("long.tsv", [["a.wav", 1, 699, "rain", 0.9]]);
  overhear("report", "long.tsv", "long", "--sample", "1", "-o", "long.html");
  const page = await open(browser, context, "long.html");
  const says = (start) => page.waitForFunction((start) => document.querySelector("#status").innerText.startsWith(start), {}, start);
  await page.keys(" ");
  await says("Playing rain");
  rmSync(join(folder, "long"), { recursive: true });
  await page.reload();
  await page.keys(" ");
  await says("Playing the first 31.0 s of rain");
  near((await page.heard()).loud, 31);
});

test("a bat is slowed down until it can be heard", async (context) => {
  record("bats/a.wav", 1, [[0.5, 0.51, 45000]], 384000);
  table("bats.tsv", [["a.wav", 0.5, 0.51, "pipistrelle", 0.9]]);
  overhear("report", "bats.tsv", "bats", "-o", "bats.html");
  const page = await open(browser, context, "bats.html");
  await page.keys(" ");
  near((await page.heard()).hertz, 4500);
});

test("filters go by what is shown, and the charts follow them", async (context) => {
  const page = await open(browser, context, "report.html");
  const days = () => page.$$eval('[aria-label="By day"] td[title]', (cells) => cells.map((cell) => [cell.title, getComputedStyle(cell).backgroundColor]));
  const owl = (await days()).slice(0, 5);
  assert.deepEqual(owl.map(([title]) => title.slice(13)), ["04: 7%", "05: 0%", "06: not recorded", "07: not recorded", "08: 0%"]);
  assert.equal(new Set(owl.map(([, colour]) => colour)).size, 3, "the busiest day, a silent one and an unrecorded one differ");
  await page.focus('[aria-label="By day"] td');
  await page.keys("ArrowRight", "ArrowDown");
  assert.match(await page.text("#charts"), /wren, 2026-05-05: 60%/);
  await page.fill("#search", "2026-05-05");
  assert.deepEqual(await page.column(2), ["2026-05-05 00:00:02"]);
  assert.ok((await days()).every(([title]) => title.startsWith("wren")));
  await page.fill("#search", "");
  await page.fill("#least", "1");
  assert.deepEqual(await page.column(5), ["1.00"]);
});

test("the picture is the selected recording's, and a bang does not black it out", async (context) => {
  const page = await open(browser, context, "report.html");
  await page.select("#recording", "1");
  const brightest = await page.$eval("#view", (canvas) => {
    const { data } = canvas.getContext("2d").getImageData(0.225 * canvas.width, 60, 1, 155);
    return Math.max(...data.filter((_, at) => at % 4 === 0));
  });
  assert.ok(brightest > 200, `a tone 58 dB under the bang is drawn at ${brightest}`);
  await page.goto("about:blank");
  await page.evaluate(() => history.back());
  await page.waitForSelector("#recording");
  const chosen = await page.$eval("#recording", (list) => list.selectedOptions[0].text);
  assert.match(await page.text("#facts"), chosen === NORTH ? /2026-05-04/ : /2026-05-08/);
});

/** Notes each text that is drawn, with its box. */
const watchText = (page) => page.evaluate(() => {
  const { fillText, scale } = CanvasRenderingContext2D.prototype;
  CanvasRenderingContext2D.prototype.scale = function (...factors) {
    this.canvas.texts = [];
    scale.apply(this, factors);
  };
  CanvasRenderingContext2D.prototype.fillText = function (text, x, y, most = Infinity) {
    const width = Math.min(most, this.measureText(text).width), left = x - width * { left: 0, center: 0.5, right: 1 }[this.textAlign];
    this.canvas.texts?.push({ text, left, right: left + width, y });
    fillText.call(this, text, x, y, Math.max(1, width));
  };
  document.querySelector("#theme").click();
});

test("at phone width nothing overprints or overflows, and the axis has the clock", async (context) => {
  const page = await open(browser, context, "report.html", 360);
  await watchText(page);
  for (const { texts, width } of await page.$$eval("canvas", (all) => all.map(({ texts, clientWidth }) => ({ texts, width: clientWidth })))) {
    const clash = texts.find((a) => a.left < 0 || a.right > width || texts.some((b) => a !== b && a.left < b.right && b.left < a.right && Math.abs(a.y - b.y) < 11));
    assert.equal(clash, undefined);
    assert.ok(texts.some(({ text }) => text === "23:59:50"));
  }
  assert.ok(await page.evaluate(() => document.documentElement.scrollWidth <= innerWidth));
  assert.equal(await page.$eval("html", (root) => getComputedStyle(root).backgroundColor), "rgb(17, 21, 28)");
});

test("zoom follows the size of a scroll, keys move the picture, and a click leaves the table in place", async (context) => {
  const page = await open(browser, context, "report.html");
  const span = () => page.evaluate(() => [review.overview.from, review.overview.to - review.overview.from]);
  const scroll = (deltaY) => page.$eval("#view", (canvas, deltaY) => canvas.dispatchEvent(new WheelEvent("wheel", { deltaY })), deltaY);
  await scroll(-4);
  near((await span())[1], 19.8, 0.002);
  await scroll(-396);
  near((await span())[1], 20 / Math.E, 0.002);
  await page.focus("#view");
  await page.keys("ArrowRight");
  near((await span())[0], 5 / Math.E, 0.002);
  await page.$eval("#events", (table) => table.scrollIntoView({ block: "end" }));
  const place = () => page.$eval("#events", (table) => Math.round(table.getBoundingClientRect().top)), before = await place();
  await page.click("#events tbody tr:nth-child(4)");
  near((await page.heard()).hertz, 1500);
  assert.ok(Math.abs((await place()) - before) <= 1);
});

test("two talkers' lanes keep their words, and the run is told of", async (context) => {
  table("words.tsv", [[NORTH, 2, 4, "ann:seven", 1], [NORTH, 3, 5, "bob:two", 1], [NORTH, 6, 8, "ann:nine", 1]]);
  const run = "digits.model\toverhear 0.1.0 words decode --method fragments";
  write("words.recordings.tsv", `filename\tsite\tduration_s\tnote\tmodel\tsettings\n${NORTH}\tnorth\t20\tits end is cut\t${run}\nbad.wav\tnorth\t\tno audio\t${run}\n`);
  overhear("report", "words.tsv", "cards", "-o", "words.html");
  const page = await open(browser, context, "words.html");
  await watchText(page);
  const drawn = await page.$eval("#view", ({ texts }) => texts.map(({ text }) => text));
  assert.ok(["ann", "bob", "seven", "two", "nine"].every((text) => drawn.includes(text)), drawn.join());
  assert.equal((await page.text("#transcript")).replace(/\s+/g, " ").trim(), "ann: seven nine bob: two");
  assert.match(await page.text("#trouble"), /1 file could not be read, and 1 file had something skipped/);
  assert.match(await page.text("#about"), /digits\.model[^]*--method fragments[^]*bad\.wav: no audio[^]*its end is cut/);
});

test("a report from detection shows its recording, with events or without", async (context) => {
  record("quiet/a.wav", 3, []);
  overhear("detect", "quiet", "--min-confidence", "1", "-o", "quiet.html");
  const page = await open(browser, context, "quiet.html");
  assert.match(await page.text("#about"), /built-in[^]*--min-confidence 1/);
  await page.click("#mark");
  await drag(page, "#view", [0.3, 0.3], [0.6, 0.6]);
  await page.keyboard.type("dog\n");
  assert.deepEqual([await page.column(1), await page.column(-1)], [["dog"], ["missed"]]);
  await page.keys("z");
  assert.equal(await page.text("#shown"), "No events");
});

test("an event can be heard alone", async (context) => {
  record("classes/low/1.wav", 2, [[0.2, 1.8, 500]]);
  record("classes/high/1.wav", 2, [[0.2, 1.8, 3000]]);
  record("duet.wav", 6, [[1, 3, 500], [0.5, 4, 3000, 6000]]);
  table("duet.tsv", [["duet.wav", 1, 3, "low", 0.9], ["duet.wav", 0.5, 4, "high", 0.9]]);
  overhear("train", "classes", "--no-guide", "-o", "duet.model");
  overhear("report", "duet.tsv", "duet.wav", "-m", "duet.model", "-o", "duet.html");
  const page = await open(browser, context, "duet.html");
  await page.keys("Space", "ArrowRight", "r");
  assert.ok((await page.heard()).hertz > 2000);
  await page.keys("a", "r");
  near((await page.heard()).hertz, 500);
});
