// The filters and tabs above the board and the overview. The filters are in the address.

import { folderName } from "../display.js";
import { h } from "../dom.js";
import { t } from "../i18n.js";
import { tabs } from "../parts.js";
import { link, setQuery } from "../route.js";

/** `info` is the server's, and `filters` come after the one for the workspace. */
export function boardHeading({ workspaces, workflows }, { parts, query }, ...filters) {
  const { workspace } = query;
  const paths = [...new Set([...workspaces, workspace].filter(Boolean))];
  const option = (path) => h("option", { key: path, value: path }, `${folderName(path)} — ${path}`);
  const tab = (label, ...place) => [place.join("/"), label, link(place, { workspace })];
  return [
    h(
      ".filters",
      h("h1", t("board.title")),
      h(
        "select",
        {
          "aria-label": t("form.workspace"),
          value: workspace ?? "",
          onchange: (event) => setQuery({ workspace: event.target.value }),
        },
        h("option", { value: "" }, t("board.all_workspaces")),
        paths.map(option),
      ),
      filters,
    ),
    tabs(
      [
        tab(t("board.all_runs")),
        tab(t("board.overview"), "overview"),
        ...workflows.map((name) => tab(name, "workflows", name)),
      ],
      parts.join("/"),
    ),
  ];
}
