// The judges' findings and the proof's tests, on their lines and as a list.

import { dotted, LINE_TONES, revealed } from "../../display.js";
import { h } from "../../dom.js";
import { say, t } from "../../i18n.js";
import { folded, icon } from "../../parts.js";
import { placeLink } from "./places.js";

const badge = ({ kind, tone, severity }) =>
  h(
    "span.pill",
    { class: LINE_TONES[tone] },
    icon(LINE_TONES[tone]),
    dotted(t(kind === "test" ? "review.from_proof" : "review.from_judge"), severity),
  );

export const annotation = (it) =>
  h(
    ".annotation",
    { class: LINE_TONES[it.tone] },
    badge(it),
    h(
      ".grow",
      h("p.verbatim", revealed(say(it.wording))),
      it.output && folded(t("review.test_output"), h("pre", it.output)),
    ),
  );

export const annotationList = (runId, all, query) =>
  all.length > 0 &&
  h(
    "details.more.annotations",
    { open: all.some((it) => it.tone !== "ok") },
    h("summary", t("review.annotations"), " ", h("span.count", all.length)),
    h(
      "ul",
      all.map((it) =>
        h("li", badge(it), placeLink(runId, it, query), h("span", revealed(say(it.wording)))),
      ),
    ),
  );
