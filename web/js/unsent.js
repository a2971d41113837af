// The comments from a review that have not been sent. They are kept in the browser.

import { h } from "./dom.js";
import { draft } from "./drafts.js";
import { t } from "./i18n.js";
import { runLink } from "./route.js";

export const commentDraft = (runId) => draft(`comments:${runId}`);
export const unsentCount = (runId) => Object.keys(commentDraft(runId).read({})).length;

/** For wherever the user could go on without them. Nothing, if there are none. */
export const unsentWarning = (runId) =>
  unsentCount(runId) > 0 &&
  h(
    "span.caution.unsent",
    t("comment.unsent", { n: unsentCount(runId) }),
    " ",
    h(
      "a",
      {
        href: runLink(runId, "review"),
        onclick: ({ target }) => target.closest("dialog")?.close(),
      },
      t("comment.go_to"),
    ),
  );
