// Opens the run, and shows the view that the address names.

import { open, run, setToken } from "./api.js";
import { decisions } from "./decisions.js";
import { empty, fill, h, here, loading, number } from "./dom.js";
import { connectSearch } from "./search.js";
import { VIEWS } from "./views.js";

const main = document.querySelector("main");
const nav = document.querySelector("nav");
let showing;

function show() {
  showing?.abort();
  showing = new AbortController();
  const { view, options } = here();
  const unknown = () => empty("There is no such page. ", h("a", { href: "#/" }, "Go to the start."));
  fill(main, (VIEWS.get(view) ?? unknown)(options, showing.signal));
  document.title = `${main.querySelector("h1")?.textContent ?? run.name} · jaxkg`;
  for (const link of nav.children) link.ariaCurrent = link.hash === `#/${view}` ? "page" : null;
  main.focus({ preventScroll: true });
  scrollTo(0, 0);
}

function count() {
  const total = decisions().length;
  fill(document.getElementById("decided"), number(total)).hidden = !total;
}

function tokenForm(wasWrong) {
  const input = h("input", { type: "password", required: true, pattern: "[!-~]+", "aria-label": "Token" });
  const onsubmit = (event) => {
    event.preventDefault();
    setToken(input.value);
    start(true);
  };
  requestAnimationFrame(() => input.focus());
  return h("form.token", { onsubmit },
    h("h1", {}, "This server needs its token"),
    h("p.lead", {}, "Whoever started it has the token, in JAXKG_TOKEN."),
    h("p.entry", {}, input, h("button.primary", {}, "Open")),
    wasWrong && h("p.wrong", { role: "alert" }, "That is not the token."));
}

function start(hasTried) {
  fill(main, loading("Opening the run", async () => {
    try {
      await open();
    } catch (error) {
      if (error.status === 401) return tokenForm(hasTried);
      throw error;
    }
    fill(document.getElementById("run-name"), run.name);
    nav.hidden = run.kind === "classes";
    addEventListener("hashchange", show);
    for (const event of ["decided", "storage"]) addEventListener(event, count);
    count();
    show();
  }));
}

connectSearch();
start(false);
