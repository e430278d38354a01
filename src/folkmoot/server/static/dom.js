// Small helpers for the page. Text goes in as text; only `parse` takes HTML, and only HTML that the server escaped.

export const $ = (selector, within = document) => within.querySelector(selector);
export const $$ = (selector, within = document) => [...within.querySelectorAll(selector)];

export function element(selector, properties = {}, ...children) {
  const [name, ...classes] = selector.split(".");
  const made = Object.assign(document.createElement(name), properties);
  made.classList.add(...classes);
  made.append(...children.filter(Boolean));
  return made;
}

export const parse = (html) => element("template", { innerHTML: html }).content;

const filledWith = new WeakMap();

// An element that already shows this HTML is left alone, and so keeps the reader's selection.
export function fill(target, html) {
  if (filledWith.get(target) !== html) target.replaceChildren(parse(html));
  filledWith.set(target, html);
}

export function showView(id) {
  for (const view of $$("[data-view]")) view.hidden = view.id !== id;
  document.body.dataset.showing = id;
  return $(`#${id}`);
}

export function showMessage(title, text, command = "") {
  const view = showView("message");
  $("h1", view).textContent = title;
  $("p", view).textContent = text;
  Object.assign($("pre", view), { textContent: command, hidden: !command });
}

// Does what a control is for, once however often it is pressed, and shows any error in the area's `.problem`.
export async function attempt(area, work) {
  if (area.ariaBusy === "true") return;
  const problem = $(".problem", area);
  area.ariaBusy = "true";
  problem.textContent = "";
  try {
    await work();
  } catch (error) {
    problem.textContent = error.message;
  } finally {
    area.ariaBusy = "false";
  }
}

export function onSubmit(form, work) {
  form.onsubmit = (event) => {
    event.preventDefault();
    attempt(form, () => work(event.submitter));
  };
  form.onkeydown = (event) => {
    if (event.key === "Enter" && (event.ctrlKey || event.metaKey) && event.target.matches("textarea")) form.requestSubmit();
  };
}

export const runLink = (id) => `#/runs/${encodeURIComponent(id)}`;
