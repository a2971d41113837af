// The overview: recent runs, grouped by what is to be done about them.

import { get, Resource } from "../api.js";
import { pullRequestLink } from "../delivery.js";
import { capitalized, elapsed, folderName, money, tokens } from "../display.js";
import { h } from "../dom.js";
import { say, t } from "../i18n.js";
import { empty, facts, loaded, pill } from "../parts.js";
import { currentRoute, runLink, setQuery } from "../route.js";
import { whyWaiting } from "./card.js";
import { landAllButton, landAllReport } from "./land-all.js";
import { listPage } from "./list-page.js";
import { namedSituation } from "./situation.js";

const DAYS = [1, 3, 7, 30];
const USUAL_DAYS = 3;

export function overviewView() {
  const overview = new Resource(() => {
    const { workspace, days = USUAL_DAYS } = currentRoute().query;
    return get("overview", { workspace, since: `${days}d` });
  });
  const toLand = () =>
    (overview.data?.groups ?? [])
      .flatMap((group) => group.entries.filter((entry) => entry.lands))
      .map((entry) => entry.run)
      .sort((a, b) => Date.parse(a.createdAt) - Date.parse(b.createdAt));

  function content(found) {
    if (!found.count) return empty(t("overview.empty"));
    const totals = [t("overview.runs", { n: found.count }), tokens(found.tokens), money(found)];
    return h(
      ".stack",
      h(".row.wrap.apart", facts(...totals), landAllButton(toLand)),
      landAllReport(),
      found.groups.map(group),
    );
  }

  const page = listPage(overview, period, () => loaded(overview, content));
  return { title: () => t("board.overview"), ...page };
}

const period = ({ days = USUAL_DAYS }) =>
  h(
    "select",
    {
      "aria-label": t("overview.period"),
      value: String(days),
      onchange: (event) => setQuery({ days: event.target.value }),
    },
    DAYS.map((n) => h("option", { value: String(n) }, t("overview.days", { n }))),
  );

function group({ kind, title, entries }) {
  // A run that waits is answered right here, as on the board.
  const rows = entries.map((each) =>
    each.run.needsPerson && each.run.situation ? namedSituation(each.run) : row(each),
  );
  return h(
    "section.group",
    { key: kind, "aria-label": say(title) },
    h("h2", say(title), h("span.count", entries.length)),
    rows,
  );
}

function row({ run, wording }) {
  const note = run.stage ? whyWaiting(run) : say(wording);
  const link = run.standing === "pull_request" && pullRequestLink(run);
  return h(
    "article.entry",
    { key: run.runId },
    h(".row", pill(run.state), h("a", { href: runLink(run.runId) }, run.label || run.runId)),
    facts(folderName(run.workspacePath), run.baseBranch, elapsed(run), money(run)),
    link ? h("p", link) : note && h("p", capitalized(note)),
  );
}
