// What all runs share: lanes, roles and the queue.

import { get, Resource } from "../api.js";
import { capitalized, seconds } from "../display.js";
import { h } from "../dom.js";
import { duration, moment, t } from "../i18n.js";
import { facts, loaded, pill } from "../parts.js";
import { taskLink } from "../route.js";
import { isParked, parkSwitch, pauseSwitch, watchedLanes, whyParked } from "./lanes.js";

const MOST_QUEUED = 200;
const load = (running, size) =>
  size ? t("team.load_of", { n: running, size }) : t("team.load", { n: running });

export function teamView() {
  const lanes = watchedLanes();
  const roles = new Resource(() => get("roles"));
  const queue = new Resource(() => get("queue"));
  function laneCards(data) {
    const byLane = Map.groupBy(queue.data?.atWork ?? [], (each) => each.lane);
    return h(
      ".cards.wide",
      data.lanes.map((each) => lane(each, byLane.get(each.name))),
    );
  }
  return {
    title: () => t("team.title"),
    onChange({ shared, everything, runs }) {
      if (shared || everything || runs.length)
        [lanes, roles, queue].forEach((each) => each.refresh());
    },
    render: () =>
      h(
        ".stack",
        h(".row", h("h1.grow", t("team.title")), lanes.data && pauseSwitch(lanes.data.paused)),
        section(t("team.lanes"), loaded(lanes, laneCards)),
        section(t("team.queue"), loaded(queue, waiting)),
        section(
          t("team.roles"),
          loaded(roles, (data) => h(".cards", data.roles.map(role))),
        ),
      ),
  };
}

const section = (title, body) => h("section.stack", { "aria-label": title }, h("h2", title), body);

const taskRow = ({ runId, taskId, label }, since, ...details) =>
  h(
    "li.ticking",
    { key: `${runId} ${taskId}` },
    h("span", h("a", { href: taskLink(runId, taskId) }, taskId), " ", label),
    facts(...details, duration(seconds(since))),
  );

function lane(it, atWork) {
  const { name, agent, model, running, concurrency, health, parking } = it;
  const row = (each) => taskRow(each, each.startedAt, each.member, each.role);
  return h(
    "article.panel",
    { key: name },
    h(".row", h("h3", name), pill(health), h("span.grow"), parkSwitch(it)),
    facts(
      agent || t("team.for_pull_workers"),
      model,
      load(running, concurrency),
      isParked(it) && parking.until && t("team.until", { time: moment(parking.until) }),
    ),
    isParked(it) && [
      parking.fault !== "manual" && h("p", whyParked(it)),
      parking.reason && h("p.quiet", parking.reason),
    ],
    atWork && h("ul.queue", atWork.map(row)),
  );
}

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
    taskRow(
      each,
      each.readySince,
      each.priority !== 0 && t("fact.priority", { n: each.priority }),
      capitalized(t("wait.for", { what: each.wording })),
    );
  return h(
    ".panel",
    facts(t("team.running", { n: running }), t("team.ready", { n: queue.length })),
    queue.length > 0 && h("ol.queue", queue.slice(0, MOST_QUEUED).map(row)),
    queue.length > MOST_QUEUED && h("p.quiet", t("team.more", { n: queue.length - MOST_QUEUED })),
  );
}
