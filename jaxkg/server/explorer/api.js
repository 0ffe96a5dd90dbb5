// Requests to the server that this page came from.

import { h, notice } from "./dom.js";

export const MOST_TOP = 1000;
// Browsers and proxies give up on a long wait. The server keeps working on a list, so
// asking again loses nothing.
const PATIENCE = 25_000;

/** The run in service, and `relations`, once `open` has returned. */
export const run = {};

export async function open() {
  Object.assign(run, await ask("run"), { relationRows: await ask("relations") });
}

export const setToken = (token) => sessionStorage.setItem("jaxkg token", token);

export async function ask(route, options = {}, { body, signal, isList } = {}) {
  const given = Object.entries(options).filter(([, value]) => value !== undefined);
  const token = sessionStorage.getItem("jaxkg token");
  const signals = [signal, isList && AbortSignal.timeout(PATIENCE)].filter(Boolean);
  let response;
  try {
    response = await fetch(`api/${route}?${new URLSearchParams(given)}`, {
      method: body ? "POST" : "GET",
      body: body && JSON.stringify(body),
      headers: {
        "Content-Type": "application/json",
        ...(token && { Authorization: `Bearer ${token}` }),
      },
      signal: AbortSignal.any(signals),
    });
  } catch (error) {
    if (error.name === "TimeoutError") return ask(route, options, { signal, isList });
    if (error.name === "AbortError") throw error;
    throw failure("The server does not answer. Is jaxkg serve still running?", 503);
  }
  if (!response.ok) {
    const { detail } = await response.json().catch(() => ({}));
    throw failure(detail ?? `The server failed (${response.status}).`, response.status);
  }
  const id = response.headers.get("Jaxkg-Run");
  if (id && run.id && id !== run.id) {
    const reload = h("button", { onclick: () => location.reload() }, "Reload");
    notice("A newer run has taken over. Your decisions are kept. ", reload);
  }
  return response.json();
}

function failure(message, status) {
  return Object.assign(new Error(message), { status, mayPass: status >= 500 });
}

export async function allFacts(entity, signal) {
  const facts = [];
  for (let page; !page || page.length === MOST_TOP; facts.push(...page)) {
    page = await ask("facts", { entity, top: MOST_TOP, skip: facts.length }, { signal });
  }
  return facts;
}
