// The head and foot of the page, the theme, and the start.

function showTotals() {
  const events = data.classes.reduce((sum, { name, events }) => sum + (name === UNKNOWN ? 0 : events), 0), { recordings, seconds } = data.whole;
  const whole = `${counted(events, "event")} in ${counted(recordings, "recording")}${seconds === null ? "" : `, ${lasting(seconds)} of audio`}.`;
  const sample = data.recordings.reduce((sum, recording) => sum + recording.packed.length, 0);
  part("summary").textContent = data.sampled ? `${whole} This report holds a sample of ${sample.toLocaleString("en")}, spread over confidence and recordings.` : whole;
  for (const { name, events, seconds } of data.classes.filter(({ events }) => events > 0)) {
    part("totals").append(make("li", {}, [...named(name), make("span", { className: "faint" }, [` ${counted(events, "event")}, ${lasting(seconds)}`])]));
  }
}

function showAbout() {
  const silent = data.classes.filter(({ name, events }) => events === 0 && isClass(name)).map(({ name }) => name).join(", ");
  for (const [name, value] of [...data.run, ["Never found", silent]].filter(([, value]) => value)) {
    part("run").append(make("dt", {}, [name]), make("dd", {}, [value]));
  }
  /** @type {[[string, string][], string][]} */
  const lists = [[data.unread, "could not be read"], [data.noted, "had something skipped or guessed"]];
  const headings = lists.filter(([files]) => files.length > 0).map(([files, what]) => {
    const heading = `${counted(files.length, "file")} ${what}`;
    part("files").append(make("h3", {}, [heading]), make("ul", {}, files.map(([name, text]) => make("li", {}, [make("b", {}, [name]), `: ${text}`]))));
    return heading;
  });
  part("trouble").hidden = headings.length === 0;
  part("trouble").children[0].textContent = `${headings.join(", and ")}.`;
}

/** @param {boolean} dark */
function setTheme(dark) {
  document.documentElement.classList.toggle("dark", dark);
  Object.assign(part("theme"), { textContent: dark ? "Light" : "Dark", onclick: () => setTheme(!dark) });
  review.overview?.draw();
  review.closeup.draw();
}

const review = new Review(), darkness = matchMedia("(prefers-color-scheme: dark)");
darkness.onchange = () => setTheme(darkness.matches);
setTheme(darkness.matches);
showTotals();
showAbout();
part("overview").hidden = data.sampled || data.recordings.length === 0;
review.table.refresh();
review.restart();
if (!review.current && data.recordings.length > 0) review.overview?.select(data.recordings[0]);
