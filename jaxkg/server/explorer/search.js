// The search box, which offers entities as one types.

import { ask } from "./api.js";
import { address, counted, fill, h, nameOf } from "./dom.js";

export const summaryOf = (row) =>
  [row.entity_name && row.entity, row.type, counted(row.facts, "fact")].filter(Boolean).join(" · ");

export function connectSearch() {
  const [form, input, list] = ["search", "words", "matches"].map((id) => document.getElementById(id));
  let rows = [], place = -1, asking;

  function show(found, otherwise) {
    [rows, place] = [found, -1];
    const options = rows.map((row, index) =>
      h("li", { role: "option", id: `match-${index}`, onmousedown: () => go(row) },
        h("span.entity", {}, nameOf(row, "entity")), h("span.faint", {}, summaryOf(row))));
    fill(list, options, !rows.length && h("li.faint", {}, otherwise));
    list.hidden = !rows.length && !otherwise;
    input.ariaExpanded = String(!list.hidden);
    input.removeAttribute("aria-activedescendant");
  }

  function go(row) {
    location.hash = row ? address("entity", { id: row.entity }) : address("search", { q: input.value });
    input.value = "";
    input.blur();
  }

  input.oninput = async () => {
    asking?.abort();
    asking = new AbortController();
    if (!input.value.trim()) return show([]);
    try {
      const found = await ask("entities", { q: input.value, top: 8 }, { signal: asking.signal });
      show(found, "No entity has these words.");
    } catch (error) {
      if (error.name !== "AbortError") show([], error.message);
    }
  };
  input.onkeydown = (event) => {
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (event.key === "Escape") input.blur();
    if (!step || !rows.length) return;
    event.preventDefault();
    place = Math.min(Math.max(place + step, 0), rows.length - 1);
    [...list.children].forEach((option, index) => (option.ariaSelected = String(index === place)));
    input.setAttribute("aria-activedescendant", `match-${place}`);
  };
  input.onblur = () => {
    asking?.abort();
    show([]);
  };
  form.onsubmit = (event) => {
    event.preventDefault();
    go(rows[place]);
  };
  addEventListener("keydown", (event) => {
    if (event.key !== "/" || event.target.matches("input")) return;
    event.preventDefault();
    input.focus();
  });
}
