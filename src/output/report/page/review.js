// The review: one event at a time, a key for its verdict, and on to the next.

/** An event is played from this many seconds before it to this many after, and for at least the last, as heard. */
const HEARD = { before: 0.1, after: 0.3, least: 1.2 };
const DIGITS = "1234567890";

class Review {
  constructor() {
    /** @type {Handlers} */
    const handlers = {
      pick: (event) => this.go(event),
      listen: (recording, from, to) => this.player.play(recording, [from, from, to, to], `the stretch from ${stamp(from, 1)}`),
      draw: (recording, onset, offset, band) => this.addMissed(recording, onset, offset, band),
    };
    this.overview = data.sampled ? null : new Overview(handlers);
    this.closeup = new Closeup(handlers);
    this.player = new Player((recording, time) => [this.overview, this.closeup].forEach((picture) => picture?.movePlayhead(recording, time)));
    this.verdicts = new Verdicts(() => this.refresh());
    this.table = new EventTable(handlers.pick, () => this.restart());
    /** @type {?Occurrence} */
    this.current = null;
    /** Whether the present event has been played. No verdict is taken before that, so a stray key gives none. */
    this.heard = false;
    /** Where M was first pressed while sound played. @type {?number} */
    this.marked = null;
    /** @type {string[]} */
    this.shortcuts = [];
    this.connect();
  }

  connect() {
    /** Each button's id, its keys, and what they do. @type {[string, string[], () => void][]} */
    const commands = [
      ["right", ["y"], () => this.judge("right")],
      ["wrong", ["n"], () => this.judge("wrong")],
      ["unsure", ["u"], () => this.judge("unsure")],
      ["other", ["c"], () => this.current && askForClass("Which class is it?", this.classes(), (label) => this.relabel(label))],
      ["undo", ["z", "backspace"], () => this.undo()],
      ["clear", ["delete"], () => this.clear()],
      ["replay", [" ", "r"], () => this.play()],
      ["wide", ["w"], () => this.play(true)],
      ["alone", ["a"], () => this.toggleAlone()],
      ["stop", ["escape"], () => this.player.stop()],
      ["back", ["arrowleft"], () => this.step(-1)],
      ["skip", ["arrowright"], () => this.step(1)],
      ["missed", ["m"], () => this.markMissed()],
      ["save", ["s"], () => this.save()],
      ["load", [], () => part("file").click()],
      ["begin", [], () => this.play()],
    ];
    for (const [id, , action] of commands) {
      part(id).onclick = (click) => {
        // After a click, Space is to replay, and not to press the button again.
        if (click.detail > 0 || id === "begin") part("review").focus({ preventScroll: id !== "begin" });
        action();
      };
    }
    addEventListener("keydown", (press) => {
      const target = /** @type {HTMLElement} */ (press.target), key = press.key.toLowerCase();
      const taken = target.closest("input, select, dialog") || (key === " " && target.closest("button"));
      if (taken || press.defaultPrevented || press.altKey || ((press.ctrlKey || press.metaKey) && key !== "z" && key !== "s")) return;
      const label = key.length === 1 ? this.shortcuts[DIGITS.indexOf(key)] : undefined;
      const action = label === undefined ? commands.find(([, keys]) => keys.includes(key))?.[2] : () => this.relabel(label);
      if (!action) return;
      press.preventDefault();
      // A key that is held down must not judge events unheard.
      if (press.repeat && !key.startsWith("arrow")) return;
      if (!target.closest("#overview")) part("review").scrollIntoView({ block: "nearest" });
      action();
    });
    // A list that was picked from with the pointer gives the keys back.
    for (const list of document.querySelectorAll("select")) {
      let pointed = false;
      list.onpointerdown = () => (pointed = true);
      list.onkeydown = () => void (pointed = false);
      list.addEventListener("change", () => pointed && list.blur());
    }
    part("alone").hidden = !data.recordings.some(({ alone }) => alone.length);
    part("speed").onchange = () => ((this.player.slowed = Number(part("speed").value)), this.play());
    part("file").onchange = () => void this.load();
    if (data.recordings.some(({ sounds }) => sounds.some((sound) => sound.rate > AUDIBLE_RATE))) part("speed").value = String((this.player.slowed = 10));
  }

  /** The model's classes, and those that the reviewer has added. */
  classes() {
    const added = [...this.verdicts.judged].map((event) => (verdictKind(event) === "other" ? event.verdict : event.label));
    return [...new Set([...data.classes.map(({ name }) => name), ...added])].filter(isClass);
  }

  /** Shows the first event without a verdict among those that the filters leave. */
  restart() {
    const { rows, page } = this.table, first = rows.find((event) => !event.verdict) ?? rows.at(0);
    this.player.stop();
    showActivity(rows);
    if (first) this.show(first);
    else this.showProgress();
    this.table.showPage(page);
    part("status").textContent = first ? "Press Space to hear it, then a key for your verdict. Drag on the picture to draw a missed event." : "";
  }

  /** After a change to more than one verdict, or to which events there are. */
  refresh() {
    const { current } = this;
    this.table.refresh();
    if (!current || (current.drawn && !current.verdict)) return this.restart();
    showActivity(this.table.rows);
    this.show(current);
  }

  /** @param {Occurrence} event */
  show(event) {
    if (event !== this.current) [this.current, this.heard, this.marked] = [event, false, null];
    part("current").replaceChildren(...named(event.label));
    Object.assign(part("verdict"), { textContent: verdictText(event), className: `badge ${verdictKind(event)}` });
    const confidence = event.confidence === null ? "" : `confidence ${shownConfidence(event)}`;
    part("where").textContent = [confidence, event.recording.name, `${stamp(event.onset, 2)} to ${stamp(event.offset, 2)}`, clockOf(event)].filter(Boolean).join(" · ");
    this.showProgress();
    this.closeup.reveal(event);
    this.overview?.reveal(event);
    this.table.reveal(event);
    // A long recording takes a while to decode, so the next event's is made ready while this one is heard.
    const next = this.table.rows[this.table.rows.indexOf(event) + 1], sound = next && soundAt(next.recording, next.onset);
    if (sound) setTimeout(() => samplesOf(sound), 100);
  }

  showProgress() {
    const { rows } = this.table, done = rows.filter((event) => event.verdict).length, classes = this.classes().slice(0, DIGITS.length);
    part("progress").textContent = `${done.toLocaleString("en")} of ${rows.length.toLocaleString("en")} reviewed`;
    Object.assign(part("done"), { max: Math.max(1, rows.length), value: done });
    part("undo").disabled = this.verdicts.history.length === 0;
    part("clear").disabled = !this.current?.verdict;
    part("save").classList.toggle("primary", done > 0 && done === rows.length);
    part("missed").ariaPressed = String(this.closeup.canvas.classList.toggle("drawing", false));
    for (const id of ["begin", "right", "wrong", "unsure", "other", "replay", "wide", "back", "skip", "missed"]) part(id).disabled = !this.current;
    this.closeup.canvas.hidden = !this.current;
    if (!this.current) part("current").textContent = "No events";
    if (classes.join("\n") === this.shortcuts.join("\n")) return;
    const button = (/** @type {string} */ label, /** @type {number} */ at) =>
      make("button", { tabIndex: -1, onclick: () => (part("review").focus({ preventScroll: true }), this.relabel(label)) }, [make("kbd", {}, [DIGITS[at]]), label]);
    part("shortcuts").replaceChildren(make("span", { className: "faint" }, ["It is:"]), ...(this.shortcuts = classes).map(button));
  }

  /** The sound starts before the pictures are drawn. @param {Occurrence} event */
  go(event) {
    const anchor = document.activeElement?.closest("#events, #overview") ?? part("verdicts"), { top } = anchor.getBoundingClientRect();
    [this.current, this.marked] = [event, null];
    this.play();
    this.show(event);
    // The pictures change height from one recording to the next, and what the reader is using must stay put.
    scrollBy(0, anchor.getBoundingClientRect().top - top);
  }

  /** @param {boolean} wide */
  play(wide = false) {
    if (!this.current) return;
    const { recording, onset, offset, label } = this.current, { slowed } = this.player, alone = this.closeup.alone ? this.current.alone : undefined;
    const near = [onset - HEARD.before / slowed, Math.max(offset + HEARD.after / slowed, onset + HEARD.least / slowed)];
    const [from, to] = wide ? [onset - recording.context, offset + recording.context] : near;
    this.heard = true;
    this.player.play(recording, [from, onset, offset, to], `${label}${alone ? " alone" : ""}, ${stamp(onset, 2)} to ${stamp(offset, 2)}`, alone);
  }

  /** It holds for the events that follow, too. */
  toggleAlone() {
    if (part("alone").hidden) return;
    part("alone").ariaPressed = String((this.closeup.alone = !this.closeup.alone));
    this.play();
    this.closeup.draw();
  }

  /** @param {number} by */
  step(by) {
    const { rows } = this.table, next = this.current && rows[rows.indexOf(this.current) + by];
    if (next) this.go(next);
  }

  /** @param {string} verdict */
  judge(verdict) {
    const { current } = this, { rows } = this.table;
    if (!current) return;
    if (!this.heard) return this.play();
    const at = rows.indexOf(current), again = Boolean(current.verdict);
    this.verdicts.set(current, verdict);
    // Someone who goes through verdicts again is given the next in line, with a verdict or without.
    const next = (again ? rows[at + 1] : rows.find((event, index) => index > at && !event.verdict)) ?? rows.find((event) => !event.verdict);
    if (next) return this.go(next);
    this.player.stop();
    this.show(current);
    part("status").textContent = "Every event here has a verdict. Press S to save them.";
  }

  /** @param {string} label */
  relabel(label) {
    this.heard ||= !this.shortcuts.includes(label);
    this.judge(label === this.current?.label ? "right" : label);
  }

  undo() {
    const several = (this.verdicts.history.at(-1)?.length ?? 0) > 1, event = this.verdicts.undo();
    if (event?.drawn || several) this.refresh();
    else if (event) this.go(event);
  }

  clear() {
    if (!this.current?.verdict) return;
    this.verdicts.set(this.current, "");
    if (this.current.drawn) this.refresh();
    else this.show(this.current);
  }

  /** While sound plays, marks the start of a missed event and then its end. Otherwise lets a finger draw one. */
  markMissed() {
    const { playing } = this.player, { marked } = this;
    if (playing && marked !== null && playing.now() > marked) {
      this.marked = null;
      return this.addMissed(playing.recording, marked, playing.now(), null);
    }
    this.marked = playing?.now() ?? null;
    part("missed").ariaPressed = String(this.closeup.canvas.classList.toggle("drawing", true));
    part("status").textContent = playing ? "Press M again where the missed event ends." : "Drag round the missed event, or press M at its start and end while it plays.";
  }

  /** @param {Recording} recording @param {number} onset @param {number} offset @param {?number[]} band */
  addMissed(recording, onset, offset, band) {
    const likeliest = this.current && isClass(this.current.label) ? [this.current.label] : [];
    this.player.play(recording, [onset, onset, offset, offset], "the stretch that you marked");
    askForClass("Which class was missed?", [...new Set([...likeliest, ...this.classes()])], (label) => {
      const event = drawnEvent(recording, onset, offset, label, band), stays = this.current?.recording === recording;
      this.verdicts.set(event, "right");
      this.overview?.setDrawing(false);
      if (!stays) this.current = event;
      this.refresh();
      part("status").textContent = `Added ${label}, ${stamp(onset, 2)} to ${stamp(offset, 2)}.`;
    });
  }

  save() {
    this.verdicts.save();
    part("status").textContent = `Saved ${counted(this.verdicts.rows().length, "verdict")} as verdicts.tsv, among your downloads.`;
  }

  async load() {
    const file = part("file").files?.[0];
    if (!file) return;
    try {
      const rows = readTable(await file.arrayBuffer()), here = this.verdicts.merge(rows);
      this.verdicts.store();
      this.table.refresh();
      this.restart();
      const others = rows.length > here ? `, and kept ${counted(rows.length - here, "verdict")} on events that are not in this report` : "";
      part("status").textContent = `Loaded ${counted(here, "verdict")}${others}.`;
    } catch (error) {
      say("problem", `${file.name}: ${error instanceof Error ? error.message : error}.`);
    }
    part("file").value = "";
  }
}
