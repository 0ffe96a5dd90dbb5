// A curator's verdicts. They are kept in this browser, since the server writes nothing.

import { allFacts, run } from "./api.js";
import { notice } from "./dom.js";

// One entry for each decision, so that two tabs never overwrite each other's. They
// belong to the run's folder, and so outlive a retraining.
const prefix = () => `jaxkg ${run.place} `;
const ROLES = ["head", "relation", "tail", "entity", "other"];
const KEPT = ROLES.flatMap((role) => [role, `${role}_name`]);

export const keyOf = (row) =>
  JSON.stringify(
    "other" in row ? [row.entity, row.other].sort() : [row.head, row.relation, row.tail],
  );

export const decisionOn = (row) => JSON.parse(localStorage.getItem(prefix() + keyOf(row)));

export function decisions() {
  const keys = Object.keys(localStorage).filter((key) => key.startsWith(prefix()));
  return keys.map((key) => JSON.parse(localStorage[key])).sort((a, b) => b.time - a.time);
}

/** `verdict` is "accepted" if the statement is true, "rejected" if not, or null. */
export function decide(row, verdict) {
  const key = prefix() + keyOf(row);
  const labels = Object.fromEntries(KEPT.map((name) => [name, row[name]]));
  const decision = { ...labels, known: row.known, verdict, time: Date.now() };
  try {
    if (verdict) localStorage.setItem(key, JSON.stringify(decision));
    else localStorage.removeItem(key);
  } catch {
    notice("This browser has no room for more decisions. Download them, then clear them.");
  }
  dispatchEvent(new Event("decided"));
}

/** The facts that `jaxkg update` must add and remove to carry out the decisions. */
export async function changes(signal) {
  const [add, remove] = [new Map(), new Map()];
  const all = decisions();
  for (const fact of all.filter((row) => !("other" in row))) {
    if (fact.verdict === "rejected") remove.set(keyOf(fact), fact);
    else if (!fact.known) add.set(keyOf(fact), fact);
  }
  const same = all.filter((row) => "other" in row && row.verdict === "accepted");
  const { into, facts } = await merges(same, signal);
  for (const fact of [...add.values(), ...facts]) {
    const [head, tail] = [into(fact.head), into(fact.tail)];
    if ((head === fact.head && tail === fact.tail) || remove.has(keyOf(fact))) continue;
    if (!add.delete(keyOf(fact))) remove.set(keyOf(fact), fact);
    const moved = { head, relation: fact.relation, tail };
    // A fact between the two duplicates would only join the merged entity to itself.
    if (head !== tail || fact.head === fact.tail) add.set(keyOf(moved), moved);
  }
  for (const key of remove.keys()) add.delete(key);
  return { add: [...add.values()], remove: [...remove.values()] };
}

/** Of entities that are the same, the one with the most facts takes those of the rest. */
async function merges(pairs, signal) {
  const factsOf = new Map();
  for (const label of new Set(pairs.flatMap((pair) => [pair.entity, pair.other]))) {
    factsOf.set(label, await allFacts(label, signal));
  }
  const keeper = new Map();
  const into = (label) => (keeper.has(label) ? into(keeper.get(label)) : label);
  for (const pair of pairs) {
    const [kept, merged] = [into(pair.entity), into(pair.other)].sort(
      (a, b) => factsOf.get(b).length - factsOf.get(a).length,
    );
    if (kept !== merged) keeper.set(merged, kept);
  }
  return { into, facts: [...keeper.keys()].flatMap((label) => factsOf.get(label)) };
}

/** As jaxkg's own CSV files: what a spreadsheet would run gets a leading apostrophe. */
export function asCsv(facts) {
  const cell = (text) => `"${text.replace(/^\s*[=+@-]/, "'$&").replaceAll('"', '""')}"`;
  const lines = facts.map(({ head, relation, tail }) => [head, relation, tail].map(cell));
  return `\ufeff${["head,relation,tail", ...lines].join("\r\n")}\r\n`;
}
