// Views describe the page with `h`, and `patch` changes only what differs. Nodes that stay are
// never replaced, so an update leaves scroll, focus, selection and half-typed text alone.

const SVG = new Set(["svg", "path", "circle"]);
const PROPERTIES = new Set(["value", "checked"]); // their attributes give only the initial state

/** `h("a.card.big", { href }, ...children)`. Strings are always text. */
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const given = children[0];
  const hasProps = given && typeof given === "object" && !Array.isArray(given) && !given.isNode;
  const props = hasProps ? children.shift() : {};
  if (props.class) classes.push(props.class);
  if (classes.length) props.class = classes.join(" ");
  return { isNode: true, tag: tag || "div", props, children };
}

export function patch(parent, children) {
  const before = parent.shown ?? new Map();
  const after = new Map();
  parent.shown = after;
  flatten(children, "", (node, place) => {
    const key = `${node.tag}:${node.props?.key ?? place}`;
    after.set(key, update(before.get(key), node));
  });
  for (const [key, old] of before) if (!after.has(key)) old.element.remove();
  let cursor = parent.firstChild;
  for (const { element } of after.values()) {
    if (element === cursor) cursor = cursor.nextSibling;
    else parent.insertBefore(element, cursor);
  }
}

// A child that is left out keeps its place, so its siblings keep their identity.
function flatten(children, prefix, visit) {
  children.forEach((child, index) => {
    if (Array.isArray(child)) flatten(child, `${prefix}${index}.`, visit);
    else if (child || child === 0)
      visit(child.isNode ? child : String(child), `#${prefix}${index}`);
  });
}

function update(old, node) {
  if (old?.node === node) return old;
  if (typeof node === "string") {
    const element = old?.element ?? document.createTextNode("");
    element.data = node;
    return { node, element };
  }
  const element = old?.element ?? create(node.tag);
  const previous = old?.node.props ?? {};
  if (!("html" in node.props)) patch(element, node.children);
  for (const name in { ...previous, ...node.props }) {
    if (previous[name] !== node.props[name]) set(element, name, node.props[name]);
  }
  if (!old) node.props.created?.(element);
  return { node, element };
}

function create(tag) {
  if (SVG.has(tag)) return document.createElementNS("http://www.w3.org/2000/svg", tag);
  return document.createElement(tag);
}

function set(element, name, value) {
  if (name === "key" || name === "created") return;
  if (name === "html")
    element.innerHTML = value; // only ever from the server's `markup`
  else if (name === "style") element.style.cssText = value ?? "";
  else if (name.startsWith("on")) element[name] = value;
  else if (PROPERTIES.has(name)) {
    if (element[name] !== value) element[name] = value ?? "";
  } else if (value === false || value == null) element.removeAttribute(name);
  else element.setAttribute(name, value === true ? "" : value);
}

let draw = () => {};
let isQueued = false;

export function onRedraw(callback) {
  draw = callback;
}

export function redraw() {
  if (isQueued) return;
  isQueued = true;
  queueMicrotask(() => {
    isQueued = false;
    draw();
  });
}
