// What was typed and not yet sent. It outlives a dialog and a reload, and all tabs share it.

import { redraw } from "./dom.js";

const unstored = new Map(); // what did not fit in the browser's storage

/** The draft of that name, which holds any JSON value. */
export function draft(name) {
  const key = `draft:${name}`;
  const stored = () => unstored.get(key) ?? localStorage.getItem(key);

  function remove() {
    unstored.delete(key);
    localStorage.removeItem(key);
  }

  return {
    read: (otherwise = null) => JSON.parse(stored()) ?? otherwise,
    write(value) {
      unstored.delete(key);
      try {
        localStorage.setItem(key, JSON.stringify(value));
      } catch {
        unstored.set(key, JSON.stringify(value));
      }
    },
    /** Given the value that was sent, it keeps a draft that has been changed since. */
    clear(sent) {
      if (sent === undefined || JSON.stringify(sent) === stored()) remove();
    },
  };
}

addEventListener("storage", redraw);
