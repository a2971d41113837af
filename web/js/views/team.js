// What all runs share: lanes, roles and the queue.

import { control } from "../actions.js";
import { get, Resource } from "../api.js";
import { capitalized, seconds } from "../display.js";
import { h } from "../dom.js";
import { duration, moment, t } from "../i18n.js";
import { facts, loaded, pill } from "../parts.js";
import { taskLink } from "../route.js";

const MOST_QUEUED = 200;
const load = (running, size) =>
  size ? t("team.load_of", { n: running, size }) : t("team.load", { n: running });

export function teamView() {
  const [lanes, roles, queue] = ["lanes", "roles", "queue"].map(
    (name) => new Resource(() => get(name)),
  );
  return {
    title: () => t("team.title"),
    hear: (news) =>
      (news.shared || news.everything || news.runs.length) &&
      [lanes, roles, queue].forEach((each) => each.refresh()),
    render: () =>
      h(
        ".stack",
        h(".row", h("h1.grow", t("team.title")), queue.data && pauseSwitch(queue.data.paused)),
        section(
          t("team.lanes"),
          loaded(lanes, (data) => h(".cards", data.lanes.map(lane))),
        ),
        section(t("team.queue"), loaded(queue, waiting)),
        section(
          t("team.roles"),
          loaded(roles, (data) => h(".cards", data.roles.map(role))),
        ),
      ),
  };
}

const pauseSwitch = (isPaused) =>
  isPaused
    ? control(null, { name: "resume_all", label: { code: "action.resume_all" } }, "primary")
    : control(null, { name: "pause_all", label: { code: "button.pause_all" } });

const parkSwitch = (target, isParked) =>
  isParked
    ? control(null, { name: "unpark", target, label: { code: "action.unpark" } }, "primary")
    : control(null, { name: "park", target, label: { code: "button.park" } });

const section = (title, body) => h("section.stack", { "aria-label": title }, h("h2", title), body);

const lane = ({ name, agent, model, running, concurrency, health, parking }) =>
  h(
    "article.panel",
    { key: name },
    h(".row", h("h3", name), pill(health), h("span.grow"), parkSwitch(name, health === "parked")),
    facts(
      agent || t("team.for_pull_workers"),
      model,
      load(running, concurrency),
      health === "parked" && parking.until && t("team.until", { time: moment(parking.until) }),
    ),
    health === "parked" && parking.reason && h("p.quiet", parking.reason),
  );

const role = ({ name, description, sandbox, lanes, slots, running }) =>
  h(
    "article.panel",
    { key: name },
    h("h3", name),
    description && h("p", description),
    facts(lanes.join(", "), sandbox, load(running, slots)),
  );

function waiting({ queue, running }) {
  const row = (each) =>
    h(
      "li.row.wrap",
      { key: `${each.runId} ${each.taskId}` },
      h("a", { href: taskLink(each.runId, each.taskId) }, each.taskId),
      h("span.grow.quiet", each.label),
      facts(
        each.priority !== 0 && t("fact.priority", { n: each.priority }),
        capitalized(t("wait.for", { what: each.wording })),
        duration(seconds(each.readySince)),
      ),
    );
  return h(
    ".panel",
    facts(t("team.running", { n: running }), t("team.ready", { n: queue.length })),
    queue.length > 0 && h("ol.queue", queue.slice(0, MOST_QUEUED).map(row)),
  );
}
