// One function for each address. It takes the address's options, and a signal that
// aborts when the reader moves on.

import { MOST_TOP, ask, run } from "./api.js";
import { asCsv, changes, decide, decisions } from "./decisions.js";
import {
  address, changed, counted, empty, entityLink, fill, gauge, h, loading, nameOf, number,
  statement, tripleOf,
} from "./dom.js";
import { explanation } from "./reasons.js";
import { onKeys, review, stamp, verdicts } from "./review.js";
import { summaryOf } from "./search.js";

const MOST_IN_GROUP = 24;
const SLOW = "On a large graph this takes minutes, once. One relation is quicker.";

const heading = (title, lead, ...controls) =>
  h("div.heading", {}, h("div", {}, h("h1", {}, title), lead && h("p.lead", {}, lead)), controls);
const section = (title, ...content) => h("section", {}, h("h2", {}, title), content);
const beside = (pane, ...content) => h("div.split", {}, h("div", {}, content), pane);
const topOf = (options, usual) => Math.min(Number(options.top) || usual, MOST_TOP);

/** A model that has no vectors, or no rules, says so. That is no fault. */
function ifUnable(error) {
  if (error.status === 400) return empty(error.message);
  throw error;
}

function more(rows, top) {
  const href = changed({ top: Math.min(4 * top, MOST_TOP) });
  // The open row may have changed since the link was made.
  const onclick = (event) => (event.target.href = changed({ top: Math.min(4 * top, MOST_TOP) }));
  return rows.length >= top && top < MOST_TOP && h("a.more", { href, onclick }, "Show more");
}

function relationFilter(chosen) {
  const rows = run.relationRows.toSorted((a, b) =>
    nameOf(a, "relation").localeCompare(nameOf(b, "relation")));
  const options = rows.map((row) =>
    h("option", { value: row.relation, selected: row.relation === chosen },
      `${nameOf(row, "relation")} (${number(row.facts)})`));
  const onchange = ({ target }) => (location.hash = changed({ relation: target.value, at: "", top: "" }));
  // On a closed list an arrow changes the choice at once, and each would start a search.
  const onkeydown = (event) => {
    if (!event.key.startsWith("Arrow") || !event.target.showPicker) return;
    event.preventDefault();
    event.target.showPicker();
  };
  return h("select", { onchange, onkeydown, "aria-label": "Relation" },
    h("option", { value: "" }, "All relations"), options);
}

function entityCards(rows) {
  return h("ul.cards", {}, rows.map((row) =>
    h("li", {}, h("a", { href: address("entity", { id: row.entity }) },
      h("span.entity", {}, nameOf(row, "entity")),
      h("span.faint", {}, summaryOf(row)),
      row.description && h("span.description", {}, row.description)))));
}

function home(options, signal) {
  const sizes = [counted(run.entities, "entity", "entities"), counted(run.relations, "relation"),
    counted(run.facts, "fact"), `the ${run.preset} model`];
  const task = (view, title, words) =>
    h("li", {}, h("a", { href: address(view) }, h("span.entity", {}, title), h("span.faint", {}, words)));
  const hits = run.metrics.test?.["hits@10"];
  return [
    heading(run.name, sizes.join(" · ")),
    run.kind !== "classes" && h("ul.cards.tasks", {},
      task("missing", "Missing facts", "Accept or reject what the graph most likely lacks."),
      task("errors", "Suspected errors", "Check the known facts that fit the rest least."),
      task("duplicates", "Duplicates", "Compare entities that may be one and the same."),
      task("rules", "Rules", "Read what the graph taught the model.")),
    section("Entities with the most facts", loading("Loading", async () =>
      entityCards(await ask("entities", { top: 12 }, { signal })))),
    run.note && section("How far to trust it", h("p.lead", {},
      hits != null && `For ${Math.round(100 * hits)}% of held-out facts, the right answer was among the first ten. `,
      run.note)),
  ];
}

function search(options, signal) {
  const [q, top] = [options.q ?? "", topOf(options, 48)];
  return [
    heading(q ? `Entities matching “${q}”` : "Entities"),
    loading("Searching", async () => {
      const rows = await ask("entities", { q, top }, { signal });
      if (!rows.length) return empty("No name or label has these words. Try fewer, or part of one.");
      return [entityCards(rows), more(rows, top)];
    }),
  ];
}

function entity(options, signal) {
  return loading("Loading", async () => {
    const [row] = await ask("entity", { entity: options.id }, { signal });
    const id = row.entity;
    const pane = h("aside");
    document.title = `${nameOf(row, "entity")} · jaxkg`;
    const facts = section("Known facts", loading("Loading", () => knownFacts(row, signal)));
    const top = [heading(nameOf(row, "entity"), summaryOf(row)), row.description && h("p.lead", {}, row.description)];
    if (run.kind === "classes") return [top, section("Classes", classes(id, signal)), facts];
    return [
      top,
      beside(pane,
        h("section", {},
          h("div.heading", {}, h("h2", {}, "Suggested facts"), relationFilter(options.relation)),
          loading("Asking the model", () => suggestions(id, options, pane, signal))),
        facts,
        section("Similar entities", loading("Loading", async () => {
          const rows = await ask("similar", { entity: id }, { signal }).catch(ifUnable);
          if (!Array.isArray(rows)) return rows;
          if (!rows.length) return empty("No other entity resembles it.");
          return h("ul.chips", {}, rows.map((other) =>
            h("li", {}, entityLink(other, "entity"), h("span.faint", {}, other.similarity.toFixed(2)))));
        }))),
    ];
  });
}

async function suggestions(id, options, pane, signal) {
  const [relation, top] = [options.relation, topOf(options, 10)];
  const sides = ["head", "tail"].map((end) => ask("predict", { [end]: id, relation, top }, { signal }));
  const found = (await Promise.all(sides)).flat();
  const distinct = new Map(found.map((row) => [JSON.stringify(tripleOf(row)), row]));
  const worth = (row) => row.probability ?? row.score;
  const rows = [...distinct.values()].sort((a, b) => worth(b) - worth(a)).slice(0, top);
  if (!rows.length) return empty("The model has nothing to suggest here.");
  return [review(rows, pane, signal), more(rows, top)];
}

function classes(entity, signal) {
  return loading("Asking the model", async () => {
    const rows = (await ask("classify", { entity }, { signal })).filter((row) => row.class !== null);
    if (!rows.length) return empty("Nothing that the model trained on reaches this entity.");
    return h("ul.rows", {}, rows.map((row) => h("li.row", {}, gauge(row.probability), row.class)));
  });
}

async function knownFacts(row, signal) {
  const facts = [];
  const box = h("div");
  async function extend() {
    const page = await ask("facts", { entity: row.entity, top: MOST_TOP, skip: facts.length }, { signal });
    facts.push(...page);
    const groups = Map.groupBy(facts, (fact) => `${fact.head === row.entity} ${fact.relation}`);
    const onclick = () => box.lastChild.replaceWith(loading("Loading", () => extend().then(() => [])));
    return fill(box,
      h("dl.facts", {}, [...groups.values()].map((group) => factGroup(group, row))),
      page.length === MOST_TOP && h("button.more", { onclick }, `Show more than these ${number(facts.length)}`));
  }
  return row.facts ? extend() : empty("The graph has no facts about it.");
}

function factGroup(facts, row) {
  const isHead = facts[0].head === row.entity;
  const chips = (shown) => shown.map((fact) => h("li", {}, entityLink(fact, isHead ? "tail" : "head")));
  const onclick = () => fill(list, chips(facts)).children[MOST_IN_GROUP].firstChild.focus();
  const rest = facts.length - MOST_IN_GROUP;
  const list = h("ul.chips", {}, chips(facts.slice(0, MOST_IN_GROUP)),
    rest > 0 && h("li", {}, h("button.link", { onclick }, `${number(rest)} more`)));
  const link = nameOf(facts[0], "relation");
  const title = isHead ? link : `… ${link} ${nameOf(row, "entity")}`;
  return [h("dt", { title: facts[0].relation }, title), h("dd", {}, list)];
}

/** One fact with its reasons, which is the address to send to a colleague. */
function fact({ head, relation, tail }, signal) {
  return loading("Loading", async () => {
    const [row] = await ask("score", {}, { body: [[head, relation, tail]], signal });
    const buttons = h("div");
    const draw = () => fill(buttons, verdicts(row, give).element);
    const give = (decided) => draw(decided.forEach((decision) => decide(...decision)));
    onKeys(() => verdicts(row, give).keys, signal);
    return h("section.opened.alone", {}, explanation({ ...row, probability: row.known ? null : row.probability }, draw(), signal));
  });
}

function list({ route, title, lead, none, byRelation = true, marks }) {
  return (options, signal) => {
    const [relation, top] = [options.relation, topOf(options, 100)];
    const pane = h("aside");
    const words = `Searching the graph. ${relation || !byRelation ? "" : SLOW}`;
    return [
      heading(title, lead, byRelation && relationFilter(relation)),
      beside(pane, loading(words, async () => {
        const found = await ask(route, { relation, top }, { signal, isList: true });
        const rows = found.map((row) => ({ ...row, ...marks }));
        return rows.length ? [review(rows, pane, signal), more(rows, top)] : empty(none);
      })),
    ];
  };
}

function rules(options, signal) {
  const [relation, top] = [options.relation, topOf(options, 50)];
  // A rule is written as "X [relation] Y, if ...".
  const step = (text) => {
    const [, head, relation, tail] = text.match(/^([A-Z]) \[(.*)\] ([A-Z])$/s) ?? [];
    return head ? statement({ head, relation, tail }, { linked: false }) : text;
  };
  const styled = (text) => text.split(/(?<=\] [A-Z])(?:, if| and) (?=[A-Z] \[)/).map((part, index) =>
    h("div", {}, index > 0 && h("span.joint", {}, index === 1 ? "if " : "and "), step(part)));
  const item = (rule) =>
    h("li.row", {}, gauge(rule.confidence),
      h("div.statement", {}, styled(rule.rule), h("span.faint.under", {}, `Supported by ${counted(rule.support, "fact")}`)),
      h("a", { href: address("missing", { relation: rule.relation }) }, "Suggestions"));
  return [
    heading("Rules", "What the graph taught the model, and how often each rule holds.", relationFilter(relation)),
    loading("Loading", async () => {
      const rows = await ask("rules", { relation, top }, { signal }).catch(ifUnable);
      if (!Array.isArray(rows)) return rows;
      return rows.length ? [h("ol.rows", {}, rows.map(item)), more(rows, top)] : empty("No rule was found.");
    }),
  ];
}

function decided(options, signal) {
  const box = h("div");
  const item = (row) =>
    h("li.row", {}, stamp(row), statement(row),
      !("other" in row) && h("a", { href: address("fact", tripleOf(row)) }, "Why"),
      h("button.link", { onclick: () => draw(decide(row, null)) }, "Undo"));
  function clear() {
    const rows = decisions();
    if (confirm(`Forget ${counted(rows.length, "decision")}?`)) draw(rows.forEach((row) => decide(row, null)));
  }
  function draw() {
    const rows = decisions();
    if (!rows.length) {
      const start = h("a", { href: address("missing") }, "Start with the missing facts.");
      return fill(box, empty("Nothing is decided yet. ", start));
    }
    return fill(box,
      loading("Preparing the files", async () => downloads(await changes(signal))),
      h("div.heading", {}, h("h2", {}, counted(rows.length, "decision")), h("button", { onclick: clear }, "Clear all")),
      h("ol.rows", {}, rows.map(item)));
  }
  addEventListener("storage", draw, { signal });
  return [heading("Decisions", "They are kept in this browser. The graph changes only when you update the run."), draw()];
}

function downloads({ add, remove }) {
  function button(name, facts, words) {
    const onclick = () => {
      const href = URL.createObjectURL(new Blob([asCsv(facts)], { type: "text/csv" }));
      h("a", { href, download: name }).click();
      setTimeout(() => URL.revokeObjectURL(href), 60_000);
    };
    return h("p", {}, h("button.primary", { onclick, disabled: !facts.length }, `Download ${name}`),
      h("span.faint", {}, `${counted(facts.length, "fact")} ${words}`));
  }
  const files = [add.length && "add.csv", remove.length && "--remove=remove.csv"].filter(Boolean);
  return h("div.downloads", {},
    button("add.csv", add, "to add"),
    button("remove.csv", remove, "to remove, or never to suggest again"),
    files.length > 0 && h("pre", {}, `jaxkg update RUN ${files.join(" ")} --out=NEW_RUN`));
}

export const VIEWS = new Map(Object.entries({
  "": home,
  search,
  entity,
  fact,
  rules,
  decisions: decided,
  missing: list({
    route: "predict",
    title: "Missing facts",
    lead: "Facts that the graph does not have, the likeliest first.",
    none: "The model has nothing to suggest here.",
  }),
  errors: list({
    route: "audit",
    title: "Suspected errors",
    lead: "Known facts that the rest of the graph supports least, with the chance that each is right.",
    none: "No known fact looks wrong.",
    marks: { known: true },
  }),
  duplicates: list({
    route: "similar",
    title: "Duplicates",
    lead: "Entities that may be the same. Calling them the same moves their facts to one of them.",
    none: "No two entities look the same.",
    byRelation: false,
  }),
}));
