// Small parts that every view is built from. Labels only ever become text nodes.

export function h(tag, properties = {}, ...children) {
  const [name, ...classes] = tag.split(".");
  const element = document.createElement(name);
  element.classList.add(...classes);
  for (const [key, value] of Object.entries(properties)) {
    if (key.startsWith("aria-") || key === "role") element.setAttribute(key, value);
    else element[key] = value;
  }
  return fill(element, ...children);
}

export function fill(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter(Boolean));
  return element;
}

export function address(view, options = {}) {
  const given = Object.entries(options).filter(([, value]) => value);
  return `#/${view}${given.length ? "?" : ""}${new URLSearchParams(given)}`;
}

export function here() {
  const [view, query] = location.hash.replace(/^#\/?/, "").split("?");
  return { view, options: Object.fromEntries(new URLSearchParams(query)) };
}

/** The current address with some options changed. */
export const changed = (options) => address(here().view, { ...here().options, ...options });

export const nameOf = (row, role) => row[`${role}_name`] || row[role];
export const tripleOf = ({ head, relation, tail }) => ({ head, relation, tail });
export const number = (count) => count.toLocaleString("en");
export const counted = (count, one, many = `${one}s`) =>
  `${number(count)} ${count === 1 ? one : many}`;

export function percent(share) {
  if (share > 0.99) return ">99%";
  return share < 0.01 ? "<1%" : `${Math.round(100 * share)}%`;
}

export function entityLink(row, role, properties = {}) {
  const href = address("entity", { id: row[role] });
  return h("a.entity", { href, title: row[role], ...properties }, nameOf(row, role));
}

/** A fact or a pair in words. In a list, the row is the thing to click, not its ends. */
export function statement(row, { linked = true } = {}) {
  const isPair = "other" in row;
  const roles = isPair ? ["entity", "other"] : ["head", "tail"];
  const [one, other] = roles;
  const areNamesakes = nameOf(row, one) === nameOf(row, other) && row[one] !== row[other];
  const [first, last] = roles.map((role) => [
    linked ? entityLink(row, role) : h("span.entity", {}, nameOf(row, role)),
    areNamesakes && h("span.faint", {}, ` (${row[role]})`),
  ]);
  const link = isPair ? "≈" : nameOf(row, "relation");
  const relation = h("span.relation", { title: row.relation ?? "" }, link);
  return h("span.statement", {}, first, " ", relation, " ", last);
}

export function gauge(share, text = percent(share)) {
  const bar = h("span.bar", { "aria-hidden": true });
  bar.style.setProperty("--share", Math.max(0, share));
  return h("span.gauge", {}, h("span", {}, text), bar);
}

export const empty = (...words) => h("p.state", {}, words);
export const speak = (words) => fill(document.getElementById("spoken"), words);

/** A box that shows that it is loading, and then what `load` gives or why it failed. */
export function loading(words, load) {
  const box = h("div");
  async function attempt() {
    const clock = h("span.faint");
    const started = Date.now();
    const ticking = setInterval(() => {
      const seconds = Math.round((Date.now() - started) / 1000);
      if (seconds > 2) fill(clock, `${seconds} s`);
    }, 1000);
    fill(box, h("p.state.waiting", { role: "status" }, h("span.spinner"), words, clock));
    try {
      fill(box, await load());
    } catch (error) {
      if (error.name === "AbortError") return;
      const retry = error.mayPass && h("button", { onclick: attempt }, "Try again");
      fill(box, h("p.state.failed", { role: "alert" }, h("span", {}, error.message), retry));
    } finally {
      clearInterval(ticking);
    }
  }
  attempt();
  return box;
}

export function notice(...words) {
  fill(document.getElementById("notice"), words).hidden = false;
}
