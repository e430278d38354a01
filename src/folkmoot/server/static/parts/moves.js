// Asking the server to move a run: answer, resume, cancel or fork it.

import { attempt } from "../lib/actions.js";
import { post, runPath } from "../lib/api.js";
import { element } from "../lib/dom.js";
import { go, runLink } from "../lib/router.js";

// The words of a `ReplayMismatch`: the step that differs, and then a fork's command, which our button replaces.
const MISMATCH = /^(.*\(step (\S+)\) is not what its journal recorded\..*) Or keep what came before it with:/s;

export async function moveRun(id, verb, body) {
  try {
    await post(`${runPath(id)}/${verb}`, body);
  } catch (error) {
    const [, message, step] = error.message.match(MISMATCH) ?? [];
    if (step) Object.assign(error, { message, remedy: forkButton(id, step) });
    throw error;
  } finally {
    announceMove();
  }
}

// So that the list and the count of questions don't wait for their next look.
export const announceMove = () => dispatchEvent(new Event("run-moved"));

function forkButton(id, step) {
  const fork = async () => go(runLink((await post("api/viewer/fork", { run: id, step })).id));
  const button = element("button", { type: "button" }, "Fork before that step");
  button.onclick = () => attempt(button, fork, "The run was not forked.");
  return button;
}
