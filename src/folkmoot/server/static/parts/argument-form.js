// The fields in which a reviewer edits a tool call. Each is a `Field` of views/fields.py.

import { element } from "../lib/dom.js";

const MOST_ROWS = 16;

// `changes()` gives the arguments that now differ, as JSON. It is put together as text, since a JavaScript number would
// round a long id.
export function argumentForm(fields) {
  const inputs = fields.map((field, place) => Object.assign(inputFor(field), { name: `argument-${place}` }));
  const first = inputs.map((input) => input.value);
  const edited = () => [...inputs.keys()].filter((place) => inputs[place].value !== first[place]);
  const pair = (place) => `${JSON.stringify(fields[place].name)}: ${asJson(fields[place], inputs[place])}`;
  return {
    element: element(
      "fieldset.argument-form",
      { "aria-label": "Arguments" },
      fields.map((field, place) => labelled(field, inputs[place])),
    ),
    isEdited: () => edited().length > 0,
    changes: () => `{${edited().map(pair).join(", ")}}`,
    reset() {
      for (const [place, input] of inputs.entries()) input.value = first[place];
    },
  };
}

function inputFor({ kind, value, default: fallback, options, least, most }) {
  const placeholder = value === null ? `Left out${fallback && fallback !== "null" ? `, so ${fallback}` : ""}` : "";
  if (kind === "choice") {
    const select = element(
      "select",
      {},
      placeholder && element("option", { value: "" }, placeholder),
      options.map((option) => element("option", { value: option }, option.replace(/^"(.+)"$/s, "$1"))),
    );
    return Object.assign(select, { value: value ?? "" });
  }
  const shared = { value: value ?? "", placeholder };
  if (kind === "integer" || kind === "number") {
    const step = kind === "integer" ? 1 : "any";
    return element("input", { type: "number", step, min: least ?? "", max: most ?? "", ...shared });
  }
  const rows = Math.min(shared.value.split("\n").length, MOST_ROWS);
  const isCode = kind === "json" || rows > 1;
  return element(isCode ? "textarea.code" : "textarea", { rows, dir: "auto", spellcheck: false, ...shared });
}

function labelled({ name, kind, help }, input) {
  const hint = [help, kind === "json" && "As JSON."].filter(Boolean).join(" ");
  return element("label", {}, element("bdi", {}, name), " ", hint && element("span.quiet", {}, hint), input);
}

function asJson({ name, kind }, input) {
  if (kind === "text") return JSON.stringify(input.value);
  const isNumber = kind === "integer" || kind === "number";
  // A number field takes 007 and .5, and JSON takes neither.
  const text = isNumber ? input.value.replace(/^(-?)0*(?=[\d.])/, "$1").replace(/^(-?)\./, "$10.") : input.value;
  try {
    JSON.parse(text);
    return text;
  } catch {
    input.focus();
    throw new Error(isNumber ? `"${name}" needs a number.` : `"${name}" is not JSON. Text needs "quotes" around it.`);
  }
}
