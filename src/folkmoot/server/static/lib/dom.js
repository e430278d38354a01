// Small helpers for the page. Text goes in as text; only `parse` takes HTML, and only HTML that the server escaped.

export const $ = (selector, within = document) => within.querySelector(selector);
export const $$ = (selector, within = document) => [...within.querySelectorAll(selector)];

// As in element("a.button", { href, "data-step": "3" }, "Open"). A name with a hyphen is an attribute, and any other a
// property. Children may be nested in arrays, and those that are false, null or empty are left out.
export function element(selector, properties = {}, ...children) {
  const [name, ...classes] = selector.split(".");
  const made = document.createElement(name);
  for (const [key, value] of Object.entries(properties)) {
    if (key.includes("-")) made.setAttribute(key, value);
    else made[key] = value;
  }
  if (classes.length) made.classList.add(...classes);
  made.append(...children.flat(Infinity).filter(Boolean));
  return made;
}

export const parse = (html) => element("template", { innerHTML: html }).content;

// A fresh copy of one of index.html's templates.
export const template = (id) => $(`#${id}`).content.firstElementChild.cloneNode(true);

const filledWith = new WeakMap();

// An element that already shows this HTML is left alone, and so keeps the reader's selection.
export function fill(target, html) {
  if (filledWith.get(target) !== html) target.replaceChildren(parse(html));
  filledWith.set(target, html);
}

// Rows that are unchanged stay in place, so that a refresh never swallows a click or moves the focus.
export function showRows(list, rows) {
  const focused = list.contains(document.activeElement) && document.activeElement.hash;
  rows.forEach((fresh, index) => {
    const old = list.children[index];
    if (!old) list.append(fresh);
    else if (!old.isEqualNode(fresh)) old.replaceWith(fresh);
  });
  while (list.children.length > rows.length) list.lastElementChild.remove();
  if (focused) {
    // A link's query follows the filters, which may have changed since it took the focus.
    const pathOf = (hash) => hash.split("?")[0];
    const links = $$("a", list);
    const same = links.find((link) => link.hash === focused);
    (same ?? links.find((link) => pathOf(link.hash) === pathOf(focused)))?.focus({ preventScroll: true });
  }
}

// What a pane shows when it has nothing else: a heading, a sentence, and perhaps a command or a button.
export function placeholder(title, text, ...more) {
  return element("section.centred.placeholder", {}, element("h1", {}, title), element("p", {}, text), more);
}

const title = { text: "", count: "" };

export function setTitle(text) {
  title.text = text;
  document.title = `${title.count && `(${title.count}) `}${text ? `${text} · ` : ""}folkmoot`;
}

// How many questions wait, which the title shows whatever view is open.
export function setTitleCount(count) {
  title.count = count;
  setTitle(title.text);
}
