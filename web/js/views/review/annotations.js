// The judges' findings and the proof's tests, on their lines and as a list.

import { revealed } from "../../display.js";
import { h } from "../../dom.js";
import { say, t } from "../../i18n.js";
import { icon } from "../../parts.js";
import { placeLink } from "./places.js";

const TONES = { ok: "good", warning: "wait", failed: "bad", note: "idle" };

const badge = ({ kind, tone, severity }) =>
  h(
    "span.pill",
    { class: TONES[tone] },
    icon(TONES[tone]),
    [t(kind === "test" ? "review.from_proof" : "review.from_judge"), severity]
      .filter(Boolean)
      .join(" · "),
  );

export const annotation = (it) =>
  h(
    ".annotation",
    { class: TONES[it.tone] },
    badge(it),
    h(
      ".grow",
      h("p.verbatim", revealed(say(it.wording))),
      it.output && h("details.more", h("summary", t("review.test_output")), h("pre", it.output)),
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
