// What has been typed and not yet sent. It outlasts a reload and a visit to another view, but not the browser's tab.

import { $$ } from "./dom.js";
import { me } from "./me.js";

const FIELDS = ":is(input, select, textarea)[name]:not([type=file], [type=password])";

// Servers mounted on one host share their storage, and so do callers who sign in one after the other.
const keyFor = (name) => JSON.stringify([location.pathname, me.caller, name]);

export const recall = (name) => JSON.parse(sessionStorage.getItem(keyFor(name)));

export function remember(name, value) {
  try {
    sessionStorage.setItem(keyFor(name), JSON.stringify(value));
  } catch {
    forget(name); // it is too large to keep, and an older draft must not come back in its place
  }
}

export const forget = (name) => sessionStorage.removeItem(keyFor(name));

export function forgetAll() {
  const start = keyFor("").slice(0, -'"]'.length);
  for (const key of Object.keys(sessionStorage)) if (key.startsWith(start)) sessionStorage.removeItem(key);
}

// Fills the form's named fields from the draft `name`, and keeps it up to date. Call `forget(name)` once it is sent.
export function keepDraft(form, name) {
  const draft = recall(name) ?? {};
  for (const field of $$(FIELDS, form)) {
    const value = draft[field.name];
    const isOffered = !field.options || [...field.options].some((option) => option.value === value);
    if (Object.hasOwn(draft, field.name) && isOffered) field.value = value;
  }
  form.addEventListener("input", () => {
    remember(name, Object.fromEntries($$(FIELDS, form).map((field) => [field.name, field.value])));
  });
}
