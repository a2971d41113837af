// What the board and the overview share: tabs, and filters that are kept in the address.

import { get, Resource } from "../api.js";
import { folderName } from "../display.js";
import { h } from "../dom.js";
import { t } from "../i18n.js";
import { loaded, tabs } from "../parts.js";
import { link, setQuery } from "../route.js";

/** The resource `list` is read again whenever the address or a run changes. */
export function listPage(list, filters, content) {
  const info = new Resource(() => get("info"));
  let address = location.hash;
  return {
    onChange(changed) {
      if (changed.everything) info.refresh();
      if (changed.everything || changed.runs.length) list.refresh();
    },
    render(route) {
      if (address !== location.hash) list.refresh();
      address = location.hash;
      list.use();
      return loaded(info, (known) => [heading(known, route, filters(route.query)), content()]);
    },
  };
}

function heading({ workspaces, workflows }, { parts, query }, filters) {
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
