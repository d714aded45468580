// Asking for a class.

const MAX_CHOICES = 50;

/**
 * Offers the classes that hold what is typed, and the typed text itself as a new class.
 * @param {string} question @param {string[]} classes @param {(label: string) => void} onAnswer
 */
function askForClass(question, classes, onAnswer) {
  const dialog = /** @type {HTMLDialogElement} */ (document.getElementById("picker")), typed = part("typed");
  let [choices, chosen] = [classes, 0];
  /** @param {string} label */
  const answer = (label) => (dialog.close(), onAnswer(label));
  const show = () => {
    const button = (/** @type {string} */ label, /** @type {number} */ at) =>
      make("button", { tabIndex: -1, ariaPressed: String(at === chosen), onclick: () => answer(label) }, classes.includes(label) ? named(label) : [`New class: ${label}`]);
    part("choices").replaceChildren(...choices.map(button));
    part("choices").children[chosen]?.scrollIntoView({ block: "nearest" });
  };
  const filter = () => {
    const text = typed.value.trim(), lower = text.toLowerCase();
    /** @param {string} label */
    const rank = (label) => (label.toLowerCase() === lower ? -1 : label.toLowerCase().indexOf(lower));
    const known = classes.filter((label) => label.toLowerCase().includes(lower)).sort((a, b) => rank(a) - rank(b));
    const fresh = text && isClass(lower) && !PLAIN_VERDICTS.includes(lower) && known[0]?.toLowerCase() !== lower;
    [choices, chosen] = [[...known.slice(0, MAX_CHOICES), ...(fresh ? [text] : [])], 0];
    show();
  };
  typed.oninput = filter;
  typed.onkeydown = (press) => {
    const step = { ArrowUp: -1, ArrowDown: 1, Enter: 0 }[press.key];
    if (step === undefined || press.isComposing || choices.length === 0) return;
    press.preventDefault();
    chosen = clamp(chosen + step, 0, choices.length - 1);
    if (step === 0) answer(choices[chosen]);
    else show();
  };
  part("cancel").onclick = () => dialog.close();
  [part("question").textContent, typed.value] = [question, ""];
  dialog.showModal();
  filter();
}
