// What all runs share: lanes, roles and the queue.

import * as act from "../actions.js";
import { get, Resource } from "../api.js";
import { h } from "../dom.js";
import { facts, loaded, pill } from "../parts.js";
import { taskLink } from "../route.js";
import { duration, moment, seconds, t, waitsFor } from "../words.js";

const MOST_QUEUED = 200;
const load = (running, size) =>
  size ? t("{n} of {size} in use", { n: running, size }) : t("{n} in use", { n: running });

export function teamView() {
  const [lanes, roles, queue] = ["lanes", "roles", "queue"].map(
    (name) => new Resource(() => get(name)),
  );
  return {
    title: () => t("Team"),
    hear: (news) =>
      (news.shared || news.everything || news.runs.length) &&
      [lanes, roles, queue].forEach((each) => each.refresh()),
    render: () =>
      h(
        ".stack",
        h(".row", h("h1.grow", t("Team")), queue.data && act.pauseAll(queue.data.paused)),
        section(
          t("Lanes"),
          loaded(lanes, (data) => h(".cards", data.lanes.map(lane))),
        ),
        section(t("Queue"), loaded(queue, waiting)),
        section(
          t("Roles"),
          loaded(roles, (data) => h(".cards", data.roles.map(role))),
        ),
      ),
  };
}

const section = (title, body) => h("section.stack", { "aria-label": title }, h("h2", title), body);

const lane = ({ name, agent, model, running, concurrency, health, parking }) =>
  h(
    "article.panel",
    { key: name },
    h(
      ".row",
      h("h3", name),
      pill(health),
      h("span.grow"),
      health === "parked" ? act.unpark(name) : act.park(name),
    ),
    facts(
      agent || t("For pull workers"),
      model,
      load(running, concurrency),
      health === "parked" && parking.until && t("Until {time}", { time: moment(parking.until) }),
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
        each.priority !== 0 && t("Priority {n}", { n: each.priority }),
        each.isPulled ? t("Waits for a pull worker") : waitsFor(each.blockage),
        duration(seconds(each.readySince)),
      ),
    );
  return h(
    ".panel",
    facts(t("{n} running", { n: running }), t("{n} ready", { n: queue.length })),
    queue.length > 0 && h("ol.queue", queue.slice(0, MOST_QUEUED).map(row)),
  );
}
