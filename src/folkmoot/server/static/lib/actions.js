// Doing what a control is for: once however often it is pressed, and saying so if it fails.

import { $ } from "./dom.js";
import { notify, withdraw } from "./notices.js";

// An error goes in the area's `.problem`, with its `remedy` if it has such an element. If the area has none, or has left
// the page, it becomes a notice, which opens with `failure`, as in "The run was not cancelled." That is also its id, by
// which to withdraw it.
export async function attempt(area, work, failure = "That did not work.") {
  if (area.ariaBusy === "true") return;
  const problem = $(".problem", area);
  area.ariaBusy = "true";
  problem?.replaceChildren();
  withdraw(failure);
  try {
    await work();
  } catch (error) {
    if (problem?.isConnected) problem.replaceChildren(error.message, error.remedy ?? "");
    else notify(`${failure} ${error.message}`, { id: failure });
  } finally {
    area.ariaBusy = "false";
  }
}

// `work` is given the button that was pressed. Ctrl+Enter in a text area submits too, unless `byKey` is false.
export function onSubmit(form, work, { failure, byKey = true } = {}) {
  form.onsubmit = (event) => {
    event.preventDefault();
    attempt(form, () => work(event.submitter), failure);
  };
  form.onkeydown = (event) => {
    if (event.key !== "Enter") return;
    const isShortcut = (event.ctrlKey || event.metaKey) && event.target.matches("textarea");
    if (byKey && isShortcut) form.requestSubmit();
    if (!byKey && event.target.matches("input, select")) event.preventDefault();
  };
}
