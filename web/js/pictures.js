// Pictures that are pasted or dropped into a text, or chosen. They are kept like its draft, but in
// IndexedDB, as one screenshot can be larger than all of localStorage.

import { h, redraw } from "./dom.js";
import { t } from "./i18n.js";
import { button, icon, toast } from "./parts.js";

const TYPES = ["image/png", "image/jpeg", "image/gif", "image/webp"];
const MOST_MIB = 5; // in all: as base64 they must fit in one request

const finished = (request) =>
  new Promise((resolve, reject) => {
    request.onsuccess = () => resolve(request.result);
    request.onerror = () => reject(request.error);
  });

const opening = indexedDB.open("kanban");
opening.onupgradeneeded = () => opening.result.createObjectStore("pictures");
const database = finished(opening);
const store = async () =>
  (await database).transaction("pictures", "readwrite").objectStore("pictures");

function base64(file) {
  const reader = new FileReader();
  reader.readAsDataURL(file);
  return new Promise((resolve, reject) => {
    reader.onload = () => resolve(reader.result.split(",")[1]);
    reader.onerror = () => reject(reader.error);
  });
}

/** Spread `events` into the text area's props, show `render()`, and send `await encoded()`. */
export function pictures(name, onChange = redraw) {
  let shown = [];
  const files = () => shown.map(({ file }) => file);

  function show(all) {
    shown.forEach(({ url }) => URL.revokeObjectURL(url));
    shown = all.map((file) => ({ file, url: URL.createObjectURL(file) }));
    onChange();
  }

  async function keep(all) {
    show(all);
    await finished(all.length ? (await store()).put(all, name) : (await store()).delete(name));
  }

  function add(given) {
    const all = [...files(), ...given];
    const bytes = all.reduce((sum, file) => sum + file.size, 0);
    if (all.some((file) => !TYPES.includes(file.type))) toast(t("picture.wrong_type"), "bad");
    else if (bytes > MOST_MIB * 2 ** 20) toast(t("picture.too_large", { n: MOST_MIB }), "bad");
    else keep(all);
  }

  function receive(event) {
    const data = event.clipboardData ?? event.dataTransfer;
    // Text that is copied from a spreadsheet or a document comes with a picture of itself.
    if (!data.files.length || data.types.includes("text/rtf")) return;
    event.preventDefault();
    add(data.files);
  }

  function choose() {
    const input = document.createElement("input");
    Object.assign(input, { type: "file", accept: TYPES.join(), multiple: true });
    input.onchange = () => add(input.files);
    input.click();
  }

  const thumbnail = ({ file, url }) =>
    h(
      "span.picture",
      { key: url },
      h("img", { src: url, alt: file.name }),
      button(icon("bad"), () => keep(files().filter((other) => other !== file)), "harmless", {
        "aria-label": t("picture.remove", { name: file.name }),
      }),
    );

  store()
    .then((kept) => finished(kept.get(name)))
    .then((all) => all && show([...all, ...files()]));

  return {
    events: { onpaste: receive, ondrop: receive },
    encoded: () => Promise.all(files().map(base64)),
    clear: () => keep([]),
    render: () =>
      h(
        ".row.wrap.pictures",
        shown.map(thumbnail),
        button([icon("plus"), t("picture.add")], choose, "quiet harmless"),
      ),
  };
}
