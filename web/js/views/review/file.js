// One file of a diff: its heading, whether it has been viewed, and its lines.

import { revealed } from "../../display.js";
import { h, redraw } from "../../dom.js";
import { language, t } from "../../i18n.js";
import { lazy } from "../../lazy.js";
import { checkbox, lineCounts } from "../../parts.js";
import { annotation } from "./annotations.js";
import { LINE_HEIGHT, throttledResource, readLines } from "./lines.js";

const HEADING_HEIGHT = 54; // with the space below a file

export const counts = (stat) =>
  h("small.counts", stat.added === null ? t("review.binary") : lineCounts(stat));

/** A `stat` with only a path is that of a file which has not changed. */
export function fileOf(diff, stat) {
  const { path } = stat;
  const linesHeight = () => ((stat.added ?? 0) + (stat.removed ?? 0) + 4) * LINE_HEIGHT;
  const block = lazy(linesHeight);
  let lines = null;
  let isOpenByHand = null;
  let counted = {}; // by language, as formatting numbers is slow
  const ownCounts = () => (counted[language()] ??= counts(stat));

  // What its lines are drawn from. `render` brings it up to date.
  const view = {
    path,
    revision: 0,
    read: (route, query) =>
      diff.read(route, { path, renamedFrom: route === "file" ? stat.renamedFrom : null, ...query }),
  };

  const isViewed = () => Boolean(stat.version) && diff.viewed.of(path) === stat.version;
  const isOpen = () => isOpenByHand ?? !isViewed();

  function setOpen(value) {
    isOpenByHand = value;
    redraw();
  }

  function setViewed(value) {
    if (!stat.version) return;
    diff.viewed.set(path, value ? stat.version : undefined);
    setOpen(null);
  }

  function body() {
    const isHere = (place) => place?.path === path;
    const { comments, task, isSplit, isDrawnWhole } = diff;
    const wanted = isHere(diff.wanted) ? diff.wanted : null;
    const annotations = diff.annotations.filter(isHere);
    const places = [wanted, ...annotations, ...comments.all().filter(isHere)];
    const state = JSON.stringify([diff.state, wanted, annotations]);
    Object.assign(view, { comments, task, isSplit, isDrawnWhole });
    Object.assign(view, { wanted, annotations, places, state });
    const content = () => (lines ??= throttledResource(() => readLines(view))).render(wanted);
    return [
      annotations.filter((it) => !it.line).map(annotation),
      block(content, wanted || isDrawnWhole),
    ];
  }

  const viewedBox = () => [
    diff.viewed.of(path) && !isViewed() && h("span.pill.wait", t("review.changed_since_viewed")),
    ownCounts(),
    checkbox(t("review.viewed"), {
      checked: isViewed(),
      onchange({ target }) {
        setViewed(target.checked);
        queueMicrotask(() => target.closest(".diff").scrollIntoView({ block: "nearest" }));
      },
    }),
  ];

  return {
    path,
    isViewed,
    setViewed,
    setOpen,
    isOpen,
    counts: ownCounts,
    height: () => HEADING_HEIGHT + (isOpen() ? linesHeight() : 0),

    /** For a live diff. The old lines stay until the new ones have been read. */
    update(newer) {
      if (JSON.stringify(newer) === JSON.stringify(stat)) return;
      stat = newer;
      counted = {};
      lines?.refresh();
    },

    render: () =>
      h(
        "details.diff",
        {
          key: path,
          open: isOpen(),
          "data-path": path,
          ontoggle: ({ target }) => target.open !== isOpen() && setOpen(target.open),
        },
        h(
          "summary",
          h("code.grow", revealed(stat.renamedFrom ? `${stat.renamedFrom} → ${path}` : path)),
          stat.version ? viewedBox() : h("small", t("review.unchanged")),
        ),
        isOpen() && body(),
      ),
  };
}
