// Long content is drawn in blocks, and only near the screen. Elsewhere a block is an empty box.

import { h, redraw } from "./dom.js";

const blocks = new WeakMap();
const observer = new IntersectionObserver(
  (entries) => {
    for (const { target, isIntersecting } of entries) blocks.get(target)(isIntersecting);
    redraw();
  },
  { rootMargin: "1200px", scrollMargin: "200px" },
);
let made = 0;

/**
 * Gives a function that renders the block. Its `content` may return nothing while that is being
 * read. `estimate` gives a height in pixels, until the real one is known.
 */
export function lazy(estimate) {
  const key = `lazy ${(made += 1)}`;
  let element, height;
  let isNear = false;
  let wasDrawn = false;

  function created(box) {
    element = box;
    blocks.set(box, (isIntersecting) => {
      if (box === element) isNear = isIntersecting;
    });
    observer.observe(box);
  }

  return (content, isNeeded) => {
    const isDue = isNeeded || isNear || element?.contains(document.activeElement);
    const drawn = isDue && content();
    if (wasDrawn && !drawn) height = element.offsetHeight || height;
    wasDrawn = Boolean(drawn);
    if (drawn) return h("", { key, created }, drawn);
    const style = `height: ${(height ??= estimate())}px`;
    return h(".placeholder", { key, created, style, "aria-busy": isDue && "true" });
  };
}

export const inBlocksOf = (size, items) =>
  Array.from({ length: Math.ceil(items.length / size) }, (_, index) =>
    items.slice(index * size, (index + 1) * size),
  );

const IDLE_FRAMES = 3; // with nothing loading, after which the layout is taken to be final
let seeking = null;

/**
 * Focus what `find` returns, and keep it in view while the blocks around it fill in, or until the
 * user does something.
 */
export function seek(find, scroll) {
  let idleFrames = 0;
  let focused = null;
  function step() {
    const target = seeking === step && find();
    if (!target) return;
    scroll(target);
    if (target !== focused) target.focus({ preventScroll: true });
    focused = target;
    idleFrames = document.querySelector("[aria-busy]") ? 0 : idleFrames + 1;
    if (idleFrames < IDLE_FRAMES) requestAnimationFrame(step);
  }
  seeking = step;
  redraw();
  queueMicrotask(step);
}

for (const type of ["wheel", "pointerdown", "keydown"])
  addEventListener(type, () => (seeking = null), { capture: true, passive: true });
