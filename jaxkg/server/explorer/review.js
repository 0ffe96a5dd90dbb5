// A list to work through: one row is open, and a key accepts or rejects it.

import { decide, decisionOn, keyOf } from "./decisions.js";
import { changed, fill, gauge, h, here, number, speak, statement } from "./dom.js";
import { explanation } from "./reasons.js";

const wide = matchMedia("(min-width: 900px)");

/** What the two verdicts are called, as a button and once given. */
export function wordsFor(row) {
  if ("other" in row) return { accepted: ["Same", "Same"], rejected: ["Different", "Different"] };
  return row.known
    ? { accepted: ["Keep", "Kept"], rejected: ["Remove", "Removed"] }
    : { accepted: ["Accept", "Accepted"], rejected: ["Reject", "Rejected"] };
}

export function stamp(row) {
  const verdict = decisionOn(row)?.verdict;
  return verdict && h(`span.stamp.${verdict}`, {}, wordsFor(row)[verdict][1]);
}

/** The fact that an audit proposes in place of a suspect one. */
export function replacement(row) {
  if (!row.suggestion) return null;
  const end = { [row.replaces]: row.suggestion, [`${row.replaces}_name`]: row.suggestion_name };
  return { ...row, ...end, known: false, suggestion: null };
}

export function measure(row) {
  if (row.probability != null) return gauge(row.probability);
  return "other" in row ? gauge(row.score, row.score.toFixed(2)) : h("span.gauge");
}

/** The buttons of one statement, and the same actions by key. */
export function verdicts(row, give) {
  const given = decisionOn(row)?.verdict;
  const words = wordsFor(row);
  const instead = replacement(row);
  const actions = [
    ["a", words.accepted[0], "accepted", [[row, "accepted"]]],
    ["r", words.rejected[0], "rejected", [[row, "rejected"]]],
    instead && ["s", "Swap", "swapped", [[row, "rejected"], [instead, "accepted"]]],
  ].filter(Boolean);
  const isSwapped = given === "rejected" && instead && decisionOn(instead)?.verdict === "accepted";
  // Another verdict on the suspect fact takes its replacement back.
  const unswap = isSwapped ? [[instead, null]] : [];
  const keys = {};
  const buttons = actions.map(([key, label, verdict, decided]) => {
    keys[key] = () => give([...unswap, ...decided]);
    const isGiven = verdict === (isSwapped ? "swapped" : given);
    const onclick = isGiven ? () => give([...unswap, [row, null]]) : keys[key];
    const properties = { onclick, "aria-pressed": isGiven, "aria-keyshortcuts": key };
    const hint = h("kbd", { "aria-hidden": true }, key.toUpperCase());
    return h(`button.${verdict}`, properties, label, hint);
  });
  return { keys, element: h("div.verdicts", {}, buttons) };
}

export function onKeys(keys, signal) {
  const listener = (event) => {
    const isTyping = event.target.matches("input, select, textarea");
    if (isTyping || event.ctrlKey || event.metaKey || event.altKey) return;
    const action = keys(event)[event.key.length === 1 ? event.key.toLowerCase() : event.key];
    if (!action) return;
    event.preventDefault();
    // A key held down must not decide a whole list unseen.
    if (!event.repeat || /^(j|k|Arrow)/.test(event.key)) action();
  };
  addEventListener("keydown", listener, { signal });
}

/** `pane` shows the open row in a wide window. In a narrow one it opens in its place. */
export function review(rows, pane, signal) {
  const undone = [];
  const tally = h("span");
  const buttons = h("div");
  const opened = h("section.opened", { "aria-label": "The open row" });
  let place, asking;

  const items = rows.map((row, index) => {
    const button = h("button.row", { onclick: () => open(index), tabIndex: -1 });
    return h("li", {}, button);
  });

  function draw() {
    rows.forEach((row, index) => {
      const verdict = decisionOn(row)?.verdict ?? "";
      const button = items[index].firstChild;
      if (button.dataset.verdict === verdict) return;
      button.dataset.verdict = verdict;
      fill(button, measure(row), statement(row, { linked: false }), stamp(row));
    });
    const decided = items.filter((item) => item.firstChild.dataset.verdict).length;
    fill(tally, `${number(decided)} of ${number(rows.length)} decided`);
    fill(buttons, verdicts(rows[place], give).element);
  }

  const mount = () => (wide.matches ? pane : items[place]).append(opened);

  function open(index, { isFirst = false } = {}) {
    if (index < 0 || index >= rows.length) return;
    if (place !== undefined) Object.assign(items[place].firstChild, { tabIndex: -1, ariaCurrent: null });
    const button = Object.assign(items[index].firstChild, { tabIndex: 0, ariaCurrent: "true" });
    if (index !== place) {
      asking?.abort();
      asking = new AbortController();
      fill(opened, explanation(rows[index], buttons, AbortSignal.any([signal, asking.signal])));
    }
    place = index;
    draw();
    mount();
    if (isFirst) return;
    history.replaceState(null, "", changed({ at: keyOf(rows[index]) }));
    button.focus({ preventScroll: true });
    button.scrollIntoView({ block: wide.matches ? "nearest" : "start" });
  }

  function give(decided) {
    undone.push([place, decided.map(([row]) => [row, decisionOn(row)?.verdict]).reverse()]);
    for (const [row, verdict] of decided) decide(row, verdict);
    speak(stamp(rows[place])?.textContent ?? "Undecided");
    const next = rows.findIndex((row, index) => index > place && !decisionOn(row));
    open(decisionOn(rows[place]) && next >= 0 ? next : place);
  }

  function undo() {
    if (!undone.length) return;
    const [index, before] = undone.pop();
    for (const [row, verdict] of before) decide(row, verdict);
    speak("Undone");
    open(index);
  }

  const [down, up] = [() => open(place + 1), () => open(place - 1)];
  onKeys((event) => {
    const Enter = () => opened.querySelector("a").focus();
    const onRow = event.target.matches(".row") && { ArrowDown: down, ArrowUp: up, Enter };
    return { j: down, k: up, u: undo, ...onRow, ...verdicts(rows[place], give).keys };
  }, signal);
  wide.addEventListener("change", mount, { signal });
  addEventListener("storage", draw, { signal });

  const asked = rows.findIndex((row) => keyOf(row) === here().options.at);
  open(asked >= 0 ? asked : Math.max(0, rows.findIndex((row) => !decisionOn(row))), { isFirst: true });
  if (asked >= 0) requestAnimationFrame(() => items[asked].scrollIntoView({ block: "nearest" }));

  const key = (letter) => h("kbd", {}, letter);
  const hints = h("span.hints", {}, key("J"), key("K"), " move ", key("U"), " undo");
  return [h("p.tally", {}, tally, hints), h("ol.rows", {}, items)];
}
