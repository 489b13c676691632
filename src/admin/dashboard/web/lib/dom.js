// Builds elements and brings them up to date. Strings only ever become text nodes or attribute values.

/** @typedef {Node | string | number | false | null | undefined} Leaf */
/** @typedef {Leaf | Children} Child */
/** @typedef {{ [index: number]: Child, length: number }} Children */
/**
 * `key` identifies an element across updates, and `style` goes through the CSSOM, which the CSP allows.
 * @typedef {Record<string, string | number | boolean | null | undefined | ((event: any) => unknown)>} Props
 */

const HANDLERS = /** @type {const} */ (["onclick", "onkeydown"]);

/**
 * @template {HTMLElement | SVGElement} T
 * @param {T} element
 * @param {Props} props
 * @param {Child[]} children
 */
function fill(element, props, children) {
  for (const [name, value] of Object.entries(props)) {
    if (value === null || value === undefined || value === false) continue;
    if (typeof value === "function") Object.assign(element, { [name]: value });
    else if (name === "style") element.style.cssText = String(value);
    else element.setAttribute(name === "key" ? "data-key" : name, value === true ? "" : String(value));
  }
  for (const child of /** @type {unknown[]} */ (children).flat(Infinity)) {
    if (child || child === 0) element.append(child instanceof Node ? child : String(child));
  }
  return element;
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Props} props
 * @param {Child[]} children
 */
export const h = (tag, props = {}, ...children) => fill(document.createElement(tag), props, children);

/** @type {(tag: keyof SVGElementTagNameMap, props: Props, ...children: Child[]) => SVGElement} */
export const svg = (tag, props, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), props, children);

/** @type {(classes: string, ...children: Child[]) => HTMLElement} */
export const div = (classes, ...children) => h("div", { class: classes }, children);

/** @type {(classes: string, ...children: Child[]) => HTMLElement} */
export const span = (classes, ...children) => h("span", { class: classes }, children);

/**
 * Makes `parent` show `content`, keeping the nodes that stay, and with them focus, hover and scroll.
 * @param {Element} parent
 * @param {Child} content
 */
export function patch(parent, content) {
  const focused = document.activeElement;
  patchChildren(parent, h("div", {}, content));
  // Moving a node drops its focus.
  if (focused instanceof HTMLElement && focused !== document.activeElement) focused.focus({ preventScroll: true });
}

/** @param {Node} node */
const identity = (node) =>
  node instanceof Element ? `${node.tagName} ${node.getAttribute("data-key") ?? node.classList[0]}` : "";

/** @type {(old: Node, fresh: Node) => void} */
function patchChildren(old, fresh) {
  const spare = Map.groupBy(old.childNodes, identity);
  const nodes = [...fresh.childNodes].map((node) => {
    const kept = spare.get(identity(node))?.shift();
    if (kept) patchNode(kept, node);
    return kept ?? node;
  });
  for (const node of [...spare.values()].flat()) node.remove();
  let next = old.firstChild;
  for (const node of nodes) {
    if (node === next) next = node.nextSibling;
    else old.insertBefore(node, next);
  }
}

/** @type {(old: Node, fresh: Node) => void} */
function patchNode(old, fresh) {
  if (old.nodeType === Node.TEXT_NODE) {
    if (old.nodeValue !== fresh.nodeValue) old.nodeValue = fresh.nodeValue;
    return;
  }
  const [kept, model] = /** @type {HTMLElement[]} */ ([old, fresh]);
  for (const name of kept.getAttributeNames()) if (!model.hasAttribute(name)) kept.removeAttribute(name);
  for (const { name, value } of model.attributes) {
    if (kept.getAttribute(name) === value) continue;
    if (name === "style") kept.style.cssText = value;
    else kept.setAttribute(name, value);
  }
  for (const name of HANDLERS) Object.assign(kept, { [name]: model[name] });
  patchChildren(kept, model);
}
