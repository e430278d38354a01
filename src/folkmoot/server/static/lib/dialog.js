// Dialogs over the page. The browser keeps the focus within one, closes it on Esc, and then gives the focus back.

import { element } from "./dom.js";

// Shows a <dialog>, and resolves to its `returnValue` once it has closed. Going to another address closes it.
export function showDialog(dialog) {
  const close = () => dialog.close();
  document.body.append(dialog);
  dialog.showModal();
  addEventListener("hashchange", close);
  return new Promise((resolve) => {
    dialog.onclose = () => {
      removeEventListener("hashchange", close);
      dialog.remove();
      resolve(dialog.returnValue);
    };
  });
}

// Whether the reader agrees to something that can't be undone. `action` is the button's label, such as "Delete".
export async function confirmed(title, text, action) {
  const dialog = element(
    "dialog.confirm",
    { role: "alertdialog", "aria-labelledby": "confirm-title", "aria-describedby": "confirm-text" },
    element("h2", { id: "confirm-title" }, title),
    element("p", { id: "confirm-text" }, text),
    element(
      "div.buttons",
      {},
      element("button", { type: "button", autofocus: true, onclick: () => dialog.close() }, "Keep it"),
      element("button.danger", { type: "button", onclick: () => dialog.close("yes") }, action),
    ),
  );
  return (await showDialog(dialog)) === "yes";
}
