// When the focused control is removed, as after a decision, Tab would start again from the top of
// the page. This moves the focus to the nearest element around it, and never to another button.

let around = []; // the element that last had the focus, and its ancestors

addEventListener("focusin", (event) => {
  if (event.target.closest("main")) around = event.composedPath();
});

export function keepFocus() {
  if (document.activeElement !== document.body || around[0]?.isConnected !== false) return;
  const nearest = around.find((each) => each.isConnected && !each.matches(".buttons"));
  if (!nearest.hasAttribute("tabindex")) nearest.tabIndex = -1;
  nearest.focus({ preventScroll: true });
}
