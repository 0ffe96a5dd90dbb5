// Why a fact is suggested, with each reason's path drawn; and what two entities share.

import { MOST_TOP, ask } from "./api.js";
import { keyOf } from "./decisions.js";
import { empty, entityLink, h, loading, nameOf, number, percent, statement, tripleOf } from "./dom.js";

const MOST_LISTED = 12;

export function explanation(row, buttons, signal) {
  const title = h("h2", {}, statement(row));
  if ("other" in row) {
    return [title, buttons, loading("Comparing their facts", () => comparison(row, signal))];
  }
  const chance = row.probability != null &&
    h("p.chance", {}, h("strong", {}, percent(row.probability)), " likely to be true",
      row.known ? ", judged as if it were hidden" : "");
  const instead = row.suggestion &&
    h("p", {}, `Likelier than ${nameOf(row, row.replaces)}: `, entityLink(row, "suggestion"));
  const why = row.reason && h("p.faint", {}, row.reason);
  return [
    title, chance, instead, why, buttons,
    row.known && h("h3", {}, "What speaks for keeping it"),
    loading("Finding reasons", () => reasons(row, signal)),
  ];
}

async function reasons(row, signal) {
  const found = await ask("reasons", tripleOf(row), { signal });
  if (!found.length) return empty("No rule or path in the graph supports this.");
  if (found[0].kind === "none") return empty(found[0].text);
  return [
    found.map((reason, index) =>
      h("details.reason", { open: index === 0 },
        h("summary", {}, inWords(row, reason)),
        path(row, reason.facts))),
    found[0].kind === "path" &&
      h("p.faint", {}, "These paths are in the graph, but this model does not reason by them."),
  ];
}

function inWords(row, { kind, facts, support, total }) {
  const said = (fact) => statement(fact, { linked: false });
  const held = total > 0 && `${number(support)} of ${number(total)}`;
  if (kind !== "peers") {
    return [
      facts.map((fact, index) => [index > 0 && ", and ", said(fact)]), ".",
      held && h("span.faint.under", {}, `Where such a path exists, the fact held in ${held} cases.`),
    ];
  }
  const [own, , theirs] = facts;
  const peer = nameOf(theirs, theirs.tail === row.tail ? "head" : "tail");
  const words = `Among others that share this, the fact held in ${held} cases, such as ${peer}.`;
  return [said(own), ".", h("span.faint.under", {}, words)];
}

/** Takes the facts that lead on from one end of `row`, as (fact, the end it reaches). */
function walk(row, end, facts) {
  const steps = [];
  for (let at = row[end]; ; ) {
    const next = facts.findIndex((fact) => fact.head === at || fact.tail === at);
    if (next < 0) return steps;
    const [fact] = facts.splice(next, 1);
    const reached = fact.head === at ? "tail" : "head";
    steps.push([fact, reached]);
    at = fact[reached];
  }
}

/** The known facts run down the page, and the one in question joins its two ends. */
function path(row, facts) {
  const left = [...facts];
  const [down, up] = [walk(row, "head", left), walk(row, "tail", left)];
  const node = (fact, end) => h("div.node", {}, entityLink(fact, end));
  const edge = (fact, pointsDown) =>
    h(`div.edge.${pointsDown ? "down" : "up"}`, { title: fact.relation },
      h("span.unseen", {}, pointsDown ? "" : "the reverse of "), nameOf(fact, "relation"));
  const [last, end] = down.at(-1) ?? [row, "head"];
  const arrives = down.length > 0 && last[end] === row.tail;
  return h("figure.path", {},
    h("div.chain", {},
      node(row, "head"),
      down.map(([fact, reached]) => [edge(fact, reached === "tail"), node(fact, reached)]),
      !arrives && [
        h("div.gap"),
        up.reverse().map(([fact, reached]) => [node(fact, reached), edge(fact, reached === "head")]),
        node(row, "tail"),
      ]),
    h("figcaption", {}, h("span.dashes"), `${nameOf(row, "relation")}?`),
    left.map((fact) => h("p", {}, statement(fact))));
}

async function comparison(row, signal) {
  const roles = ["entity", "other"];
  const sides = await Promise.all(roles.map(async (role) => {
    const facts = await ask("facts", { entity: row[role], top: MOST_TOP }, { signal });
    const blank = (label) => (label === row[role] ? null : label);
    const without = (fact) => keyOf({ ...fact, head: blank(fact.head), tail: blank(fact.tail) });
    return new Map(facts.map((fact) => [without(fact), fact]));
  }));
  const own = (side, isShared) =>
    [...sides[side]].filter(([key]) => sides[1 - side].has(key) === isShared).map(([, fact]) => fact);
  const group = (title, facts, role) => [
    h("h3", {}, title, " ", h("span.count", {}, number(facts.length))),
    h("ul.plain", {}, facts.slice(0, MOST_LISTED).map((fact) => h("li", {}, about(fact, row[role])))),
    facts.length > MOST_LISTED && h("p.faint", {}, `and ${number(facts.length - MOST_LISTED)} more`),
  ];
  const isNamesake = nameOf(row, "entity") === nameOf(row, "other");
  return [
    roles.map((role, side) =>
      group(`Only ${isNamesake ? row[role] : nameOf(row, role)}`, own(side, false), role)),
    group("Both", own(0, true), "entity"),
  ];
}

/** A fact without the entity that it is about. */
function about(fact, entity) {
  const relation = h("span.relation", {}, nameOf(fact, "relation"));
  return fact.head === entity
    ? [relation, " ", entityLink(fact, "tail")]
    : [entityLink(fact, "head"), " ", relation];
}
