// The frame of the page: the bar at the top, the state of the connection, and which view is shown.
// A view is `{ title(), render(route), onChange(changed) }`, and is kept until its key changes.

import { alertOn, canAlert, isAlerting, toggleAlerts } from "./alerts.js";
import { connection, listen, wasLinkRefused } from "./api.js";
import { dotted } from "./display.js";
import { h, onRedraw, patch, redraw } from "./dom.js";
import { changePage } from "./guard.js";
import { language, t } from "./i18n.js";
import { button, copyable, empty, icon, problem } from "./parts.js";
import { currentRoute } from "./route.js";
import { boardView } from "./views/board.js";
import { newRunView } from "./views/new-run.js";
import { overviewView } from "./views/overview.js";
import { runView } from "./views/run.js";
import { teamView } from "./views/team.js";

const root = document.documentElement;
const scrollPositions = new Map(); // by the number of an entry in the history
let entries = Date.now();
let route, view, viewKey, path, wantedScroll;

function navigate() {
  route = currentRoute();
  const [section = "", id] = route.parts;
  const key = `${section}/${id ?? ""}`;
  if (key !== viewKey) view = choose(section, id);
  // Each entry in the history has a number, so that Back finds its place again.
  const isNew = !history.state;
  if (isNew) history.replaceState({ entry: (entries += 1) }, "");
  const hasMoved = path !== undefined && path !== route.parts.join("/");
  // Choosing another of a run's tabs keeps the scroll position. A task's page is not a tab.
  const isTabChange = isNew && key === viewKey && !route.parts[3] && !path.split("/")[3];
  if (hasMoved && !isTabChange) {
    wantedScroll = scrollPositions.get(history.state.entry) ?? 0;
    document.querySelector("main")?.focus({ preventScroll: true });
  }
  viewKey = key;
  path = route.parts.join("/");
  redraw();
}

function choose(section, id) {
  if (!section) return boardView();
  if (section === "workflows" && id) return boardView(id);
  if (section === "overview") return overviewView();
  if (section === "team") return teamView();
  if (section === "new") return newRunView();
  if (section === "runs" && id) return runView(id);
  return {
    title: () => "",
    render: () => empty(t("app.no_such_page"), h("a", { href: "#/" }, t("app.board"))),
  };
}

function toggleTheme() {
  const preferred = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  localStorage.theme = (localStorage.theme ?? preferred) === "dark" ? "light" : "dark";
  redraw();
}

function toggleLanguage() {
  localStorage.language = language() === "zh" ? "en" : "zh";
  redraw();
}

const bar = () =>
  h(
    "header.bar",
    h(
      "a.brand",
      { href: "#/" },
      h("img", { src: "icon.svg", alt: "", width: 24, height: 24 }),
      "kanban",
    ),
    connection.state === "live" && h("span.live", t("app.live")),
    h("span.grow"),
    connection.state !== "locked" && h("a.button.quiet", { href: "#/team" }, t("team.title")),
    button(language() === "zh" ? "English" : "中文", toggleLanguage, "quiet"),
    canAlert() &&
      connection.state !== "locked" &&
      button(icon("bell"), toggleAlerts, "quiet", {
        "aria-label": t("alert.toggle"),
        title: t("alert.toggle"),
        "aria-pressed": String(isAlerting()),
      }),
    button(icon("theme"), toggleTheme, "quiet", { "aria-label": t("app.theme") }),
    connection.state !== "locked" &&
      h("a.button.primary", { href: "#/new", title: "N" }, icon("plus"), t("form.title")),
  );

const locked = () =>
  empty(
    t("app.locked"),
    wasLinkRefused && problem(t("app.link_refused")),
    h("p", t("app.locked.why")),
    copyable("kanban open"),
  );

function draw() {
  const lang = language() === "zh" ? "zh-CN" : "en";
  if (root.lang !== lang) root.lang = lang; // even the same value would restyle every element
  root.style.colorScheme = localStorage.theme ?? "";
  const content =
    connection.state === "locked" ? locked() : h("", { key: viewKey }, view.render(route));
  document.title = dotted(view.title(), "kanban");
  patch(document.getElementById("app"), [
    bar(),
    connection.state === "lost" && h(".offline", { role: "alert" }, t("app.disconnected")),
    h("main", { tabindex: -1, "data-subject": path }, content),
  ]);
  if (wantedScroll !== undefined && !document.querySelector("main > div > .loading")) {
    scrollTo(0, wantedScroll);
    wantedScroll = undefined;
  }
}

onRedraw(() => changePage(draw));

history.scrollRestoration = "manual";
addEventListener(
  "scroll",
  () => wantedScroll === undefined && scrollPositions.set(history.state?.entry, scrollY),
);
addEventListener("hashchange", navigate);
// No form is sent by the browser. Each has a handler that calls the API.
addEventListener("submit", (event) => event.preventDefault(), { capture: true });
addEventListener("keydown", (event) => {
  const hasModifier = event.ctrlKey || event.metaKey || event.altKey;
  if (hasModifier || event.target.closest("input, textarea, select, dialog")) return;
  if (event.key === "n") location.hash = "#/new";
  else if (event.key === "/") document.querySelector("[type=search]")?.focus();
  else return;
  event.preventDefault();
});
const hasClocks = () => !document.hidden && document.querySelector(".icon-busy, .ticking");
setInterval(() => hasClocks() && redraw(), 1000);
navigate();
listen((changed) => {
  alertOn(changed);
  if (!document.hidden) view.onChange?.(changed);
}, isAlerting);
