// Builds and updates elements. A string only ever becomes a text node or an
// attribute's value, so nothing that a user stored is read as markup.

export const $ = (selector, within = document) => within.querySelector(selector);

const builder = (namespace) => (tag, attributes, ...children) => {
  const element = document.createElementNS(namespace, tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (name === "onclick") element.onclick = value;
    else if (value !== undefined) element.setAttribute(name, value);
  }
  element.append(...children.flat().filter((child) => child !== false && child !== undefined));
  return element;
};

export const html = builder("http://www.w3.org/1999/xhtml");
export const svg = builder("http://www.w3.org/2000/svg");

// render gives parent these children, changing as little as it can, so that the
// focus, a selection and a click in progress survive a refresh. A child is matched
// by its data-id, or else by its place.
export function render(parent, children) {
  const identity = (node, place) => `${node.nodeName} ${node.dataset?.id ?? place}`;
  const present = new Map([...parent.childNodes].map((node, place) => [identity(node, place), node]));
  const wanted = children.map((fresh, place) => {
    const old = present.get(identity(fresh, place));
    present.delete(identity(fresh, place));
    return old ? update(old, fresh) : fresh;
  });
  for (const node of present.values()) node.remove();
  wanted.forEach((node, place) => {
    if (parent.childNodes[place] !== node) parent.insertBefore(node, parent.childNodes[place] ?? null);
  });
}

function update(old, fresh) {
  if (old.nodeType === Node.TEXT_NODE) {
    if (old.data !== fresh.data) old.data = fresh.data;
    return old;
  }
  // What the user has unfolded stays so.
  for (const name of old.getAttributeNames()) if (!fresh.hasAttribute(name) && name !== "open") old.removeAttribute(name);
  for (const { name, value } of fresh.attributes) if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  old.onclick = fresh.onclick;
  render(old, [...fresh.childNodes]);
  return old;
}

// say sets an element's text. A screen reader hears it only if it is new.
export const say = (element, text) => render(element, text ? [new Text(text)] : []);

export const tag = (tone, label) => html("span", { class: `tag ${tone}` }, label);
