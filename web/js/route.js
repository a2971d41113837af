// Every view has an address: #/runs/<id>/tasks/<id>?tab=files

import { withQuery } from "./api.js";

export function currentRoute() {
  const url = new URL(location.hash.slice(1).replace(/^\/*/, "/"), location.origin);
  const decode = (part) => new URLSearchParams(`x=${part}`).get("x"); // never throws
  const parts = url.pathname.split("/").filter(Boolean).map(decode);
  return { parts, query: Object.fromEntries(url.searchParams) };
}

export const link = (parts, query) =>
  withQuery(`#/${parts.map(encodeURIComponent).join("/")}`, query);
export const runLink = (runId, tab, query) => link(["runs", runId, ...(tab ? [tab] : [])], query);
export const workflowLink = (name) => link(["workflows", name]);
export const taskLink = (runId, taskId, query) => link(["runs", runId, "tasks", taskId], query);

/** Change the address without adding to the history, as while typing. */
export function setQuery(changes) {
  const { parts, query } = currentRoute();
  history.replaceState(history.state, "", link(parts, { ...query, ...changes }));
  dispatchEvent(new HashChangeEvent("hashchange"));
}
