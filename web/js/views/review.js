// The Review tab: which diff it shows, the choices above it, and the buttons below.

import { allowed, control, isDelivery } from "../actions.js";
import { get, Resource, runPath } from "../api.js";
import { h, redraw } from "../dom.js";
import { draft } from "../drafts.js";
import { say, t } from "../i18n.js";
import { button, empty, loaded } from "../parts.js";
import { runLink, setQuery } from "../route.js";
import { annotationList } from "./review/annotations.js";
import { commentStore } from "./review/comments.js";
import { diffOf } from "./review/diff.js";
import { currentPlace, handleKey, keysHelp } from "./review/keys.js";
import { fromQuery } from "./review/places.js";

const POLL_MS = 2000;
const NO_PLACE = { file: null, line: null, side: null };

const hasRoomToSplit = matchMedia("(min-width: 701px)");
hasRoomToSplit.onchange = redraw;
const isSplit = () => hasRoomToSplit.matches && localStorage.diffLayout === "split";

let onScreen = null;
addEventListener("keydown", (event) => {
  if (document.querySelector(".review")) handleKey(event, onScreen);
});

export function reviewTab(runId) {
  const annotations = new Resource(() => get(`${runPath(runId)}/diff/annotations`));
  let comments, reviewedCommits;
  let shown = null; // `{ diff, name, version, isChosen }`
  let annotatedAt, followedQuery, poll;

  /** A diff that is being read stays until the reader asks for the newer one, unless it is live. */
  function choose(run, task, query) {
    const version = task ? `${task.status} ${task.attempts.length}` : run.commit;
    const name = JSON.stringify([task?.id, query.attempt, query.live, query.since]);
    const isOther = shown?.name !== name;
    const isBeingRead =
      shown?.diff.listing.data?.total > 0 &&
      (scrollY > 0 || comments.isEditing() || shown.isOutdated);
    if (!isOther && shown.diff.source.live) {
      if (shown.version !== version) shown.diff.listing.refresh();
      shown.version = version;
    } else if (isOther || (shown.version !== version && !isBeingRead)) {
      const live = Boolean(query.live) || task?.status === "running" || null;
      const source = { task: task?.id, attempt: query.attempt, live, since: query.since };
      shown = { diff: diffOf(run.runId, source, comments), name, version, isChosen: isOther };
    }
    shown.isOutdated = shown.version !== version;
    shown.isChosen ||= isBeingRead && scrollY > 0;
  }

  /** No event says that an agent has saved a file. */
  function keepLive() {
    poll ??= setTimeout(async () => {
      const isTyping = document.activeElement.closest("form.remark");
      if (!document.hidden && !isTyping) await shown?.diff.listing.refresh();
      poll = null;
      redraw();
    }, POLL_MS);
  }

  /** They are on the lines of the run's latest commit. */
  function annotationsFor(run, { source, listing }) {
    if (source.task) return [];
    if (annotatedAt !== run.updatedAt) annotations.refresh();
    annotatedAt = run.updatedAt;
    if (!annotations.data || annotations.data.commit !== listing.data?.commit) return [];
    const isOnOtherBase = (it) => source.since && it.side === "old";
    return annotations.data.annotations.map((it) =>
      isOnOtherBase(it) ? { ...it, line: null } : it,
    );
  }

  /** The commit that was reviewed before this one. One that the user did not open is ignored. */
  function previouslyReviewed({ source, listing }) {
    if (source.task || source.live || !listing.data) return null;
    const { commit, total } = listing.data;
    const [latest, earlier] = reviewedCommits.read([]);
    if (latest === commit) return earlier;
    if (shown.isChosen && total && !shown.isRecorded) reviewedCommits.write([commit, latest]);
    shown.isRecorded ||= shown.isChosen; // only once, or two tabs would overwrite each other
    return latest;
  }

  function toggleLayout() {
    const place = currentPlace();
    localStorage.diffLayout = isSplit() ? "unified" : "split";
    redraw();
    if (place) shown.diff.goTo(place);
  }

  function showNewer() {
    shown = null;
    redraw();
  }

  function toolbar(run, query) {
    const { diff } = shown;
    const toggle = (kind, label, isOn, onclick) =>
      button(t(label), onclick, `harmless ${kind}`, { "aria-pressed": String(Boolean(isOn)) });
    const narrow = (name, value) => () =>
      setQuery({ ...NO_PLACE, since: null, live: null, [name]: query[name] ? null : value });
    const since = previouslyReviewed(diff) ?? query.since;
    const isAtWork = run.tasks.some((task) => task.status === "running");
    return h(
      ".buttons.choices",
      since && toggle("since", "review.since", query.since, narrow("since", since)),
      !diff.source.task &&
        (isAtWork || query.live) &&
        toggle("", "review.live", query.live, narrow("live", true)),
      h("span.grow"),
      hasRoomToSplit.matches && toggle("layout", "review.split", isSplit(), toggleLayout),
      button(t("review.keys"), null, "harmless", { popovertarget: "keys", title: "?" }),
    );
  }

  function actionBar(run, task, { commit }) {
    const count = comments.all().length;
    const isAllForTask = task && comments.all().every((each) => each.task === task.id);
    const isAtWork = isAllForTask && task.status === "running";
    const send =
      (isAtWork && allowed(task, "tell")) || allowed(run, "revise") || allowed(run, "tell");
    const candidate = run.candidates.find((each) => each.taskId === task?.id);
    const choice = candidate && allowed(candidate, "choose");
    const isOfTip = !task && !shown.diff.source.live && !shown.isOutdated;
    const deliveries = isOfTip ? run.actions.filter(isDelivery) : [];
    const isNext = (action) => action === deliveries[0] && action.name !== "force_apply" && !count;
    return h(
      ".buttons.end.dock",
      h("span.grow.quiet", count && !send ? t("review.not_at_rest") : t("review.how_to_comment")),
      send &&
        count > 0 &&
        button(
          t("review.send_comments", { n: count }),
          () => comments.askToSend(run, send),
          "primary harmless send",
        ),
      shown.isOutdated && button(t("review.show_newer"), showNewer, "primary"),
      choice && control(run, choice),
      deliveries.map((action) =>
        control(run, { ...action, commit }, isNext(action) ? "primary" : ""),
      ),
    );
  }

  function content(run, task, query, changes) {
    const { diff } = shown;
    const { file, line, side, ...source } = query;
    // Which file a link means may depend on the annotations.
    if (query !== followedQuery && (task || annotations.data || annotations.error)) {
      followedQuery = query;
      if (file) diff.goTo(fromQuery(query));
    }
    return [
      changes.note && h("p.caution", say(changes.wording)),
      annotationList(runId, diff.annotations(), source),
      comments.renderList(),
      changes.total || file
        ? diff.render(changes, source)
        : empty(t(query.since ? "review.nothing_since" : "review.no_changes")),
      (changes.total > 0 || comments.all().length > 0 || query.since) &&
        actionBar(run, task, changes),
    ];
  }

  return {
    render(run, query) {
      if (!run.baseCommit) return empty(t("review.in_place"));
      comments ??= commentStore(run.runId); // the address may have only a part of the id
      reviewedCommits ??= draft(`looks:${run.runId}`);
      const task = run.tasks.find((each) => each.id === query.task);
      choose(run, task, query);
      const { diff } = shown;
      onScreen = diff;
      diff.configure(isSplit(), annotationsFor(run, diff));
      if (diff.source.live && (task ? task.status === "running" : run.busy)) keepLive();
      const scope = query.attempt ? "review.only_attempt" : "review.only_task";
      return h(
        ".review.stack",
        task &&
          h(
            "p.caution",
            t(scope, { task: task.id, n: query.attempt }),
            " ",
            h("a", { href: runLink(runId, "review") }, t("review.show_all")),
          ),
        toolbar(run, query),
        loaded(diff.listing, (changes) => content(run, task, query, changes)),
        keysHelp(),
      );
    },
  };
}
