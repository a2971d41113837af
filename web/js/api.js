import { redraw } from "./dom.js";

/** "connecting", "live", "lost", or "locked" when the browser is not logged in. */
export const connection = { state: "connecting" };

// Logging in sets a cookie, and redirects here with a key. The server wants both with each request.
const login = new URLSearchParams(location.search);
if (login.has("key")) localStorage.pageKey = login.get("key");
if (location.search) history.replaceState(history.state, "", location.pathname + location.hash);
export const wasLinkRefused = login.has("refused");

export const runPath = (runId) => `runs/${encodeURIComponent(runId)}`;
export const taskPath = (runId, taskId) => `${runPath(runId)}/tasks/${encodeURIComponent(taskId)}`;

export function withQuery(path, query = {}) {
  const given = Object.entries(query).filter(([, value]) => value != null && value !== "");
  return given.length ? `${path}?${new URLSearchParams(given)}` : path;
}

/** For a link or an event stream, which cannot send the key as a header. */
export const apiUrl = (path, query) =>
  withQuery(`api/${path}`, { ...query, key: localStorage.pageKey });

export const get = (path, query) => request(withQuery(path, query));

/** With a run's `version`, the server refuses if the run has changed since. */
export function send(path, body = {}, method = "POST", version = null) {
  const headers = { "Content-Type": "application/json" };
  if (version) headers["Run-Version"] = version;
  return request(path, { method, headers, body: JSON.stringify(body) });
}

/** Change a run, if it is still as the user saw it. */
export const change = ({ runId, version }, route, body) =>
  send(`${runPath(runId)}/${route}`, body, "POST", version);

async function request(path, options = {}) {
  const headers = { ...options.headers, "Page-Key": localStorage.pageKey ?? "" };
  const response = await fetch(`api/${path}`, { ...options, headers });
  if (response.status === 401) setState("locked");
  const isJson = response.headers.get("Content-Type") === "application/json";
  const answer = await (isJson ? response.json() : response.text());
  if (response.ok) return answer;
  throw Object.assign(new Error(answer), answer.error);
}

const toRetry = new Set(); // resources to read again once the server is back

/** Something that is read again and again. At most one request is in flight, and one waiting. */
export class Resource {
  data = null;
  error = null;
  #load;
  #loading = null;
  #isStale = false;

  constructor(load) {
    this.#load = load;
  }

  get #isUsed() {
    return Boolean(this.data !== null || this.error || this.#loading);
  }

  /** For a resource that is read only once it is shown. */
  use() {
    if (!this.#isUsed) this.refresh();
    return this;
  }

  refreshIfUsed() {
    if (this.#isUsed) this.refresh();
  }

  refresh() {
    this.#isStale = true;
    return (this.#loading ??= this.#readUntilFresh());
  }

  async #readUntilFresh() {
    while (this.#isStale) {
      this.#isStale = false;
      try {
        this.data = await this.#load();
        this.error = null;
      } catch (error) {
        // An error without a code is a lost connection. Then keep showing the last data.
        if (error.code) this.data = null;
        else toRetry.add(this);
        this.error = error;
      }
      redraw();
    }
    this.#loading = null;
  }
}

/** The first event of a connection says that everything has changed, so none is missed. */
export function listen(onChange, isNeededWhenHidden) {
  let source;
  let isFirstTab = false;
  navigator.locks?.request("listener", () => {
    isFirstTab = true;
    if (document.hidden) connect();
    return new Promise(() => {}); // held until this tab closes
  });
  function connect() {
    source?.close();
    // A browser has six connections to a server, which hidden tabs must not use up.
    if (document.hidden && !(isNeededWhenHidden() && isFirstTab)) return;
    const mine = new EventSource(apiUrl("events"));
    source = mine;
    mine.addEventListener("change", (event) => {
      setState("live");
      const failed = [...toRetry];
      toRetry.clear();
      failed.forEach((resource) => resource.error && resource.refresh());
      onChange(JSON.parse(event.data));
    });
    mine.onerror = async () => {
      mine.close();
      const status = await fetch(apiUrl("info")).then(
        (answer) => answer.status,
        () => 0,
      );
      setState(status === 401 ? "locked" : "lost");
      setTimeout(() => source === mine && connect(), status === 401 ? 3000 : 1000);
    };
  }
  document.addEventListener("visibilitychange", connect);
  connect();
}

function setState(state) {
  if (connection.state === state) return;
  connection.state = state;
  redraw();
}
