// What the tests prove, and what those that fail say.

import { LINE_TONES, revealed } from "../display.js";
import { h } from "../dom.js";
import { say, t } from "../i18n.js";
import { command, icon } from "../parts.js";

export const sentences = (lines, open = true) =>
  h(
    "ul.sentences",
    lines.map(({ tone, wording, failures }) =>
      h(
        "li",
        h("span.mark", { class: LINE_TONES[tone] }, icon(LINE_TONES[tone])),
        h("", h("p", revealed(say(wording))), failureList(failures, failures.length, open)),
      ),
    ),
  );

/** The first message is open, unless `open` is false. */
export const failureList = (failures, total, open = true) => [
  failures.map(({ name, message }, index) =>
    h(
      "details.step",
      { key: name, open: open && index === 0 },
      h("summary", command(name)),
      h("pre", message),
    ),
  ),
  total > failures.length && h("p.quiet", t("proof.more_tests", { n: total - failures.length })),
];
