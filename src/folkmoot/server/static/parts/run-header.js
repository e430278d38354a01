// What can be done with a whole run, and the links to others like it.

import { attempt } from "../lib/actions.js";
import { remove, runPath } from "../lib/api.js";
import { confirmed } from "../lib/dialog.js";
import { $, $$, element, showRows } from "../lib/dom.js";
import { me } from "../lib/me.js";
import { withdraw } from "../lib/notices.js";
import { currentRoute, link, runLink } from "../lib/router.js";
import { announceMove, moveRun } from "./moves.js";

// Returns a function that brings the header up to date with a run's listing.
export function setUpHeader(header, id, onMoved, signal) {
  const [cancel, deleting] = [$(".cancel", header), $(".delete", header)];
  const notCancelled = `The run "${id}" was not cancelled.`;
  const allRuns = () => runLink("", currentRoute().query);
  let isInConversation = false;

  async function askAndDelete() {
    const more = isInConversation ? " Its messages leave their conversation too." : "";
    if (!(await confirmed("Delete this run?", `It and any forks of it are removed for good.${more}`, "Delete"))) return;
    await remove(runPath(id));
    announceMove();
    if (signal.aborted) return;
    location.replace(allRuns());
    $("main").focus();
  }

  $(".back", header).href = allRuns();
  for (const file of $$("[data-export]", header)) file.href = runPath(id) + file.dataset.export;
  $("[data-export='']", header).download = `${id}.json`;
  cancel.onclick = () => attempt(cancel, () => moveRun(id, "cancel").then(onMoved), notCancelled);
  deleting.onclick = () => attempt(deleting, askAndDelete, `The run "${id}" was not deleted.`);

  function offer(button, isOffered) {
    if (!isOffered && document.activeElement === button) $(".heading", header).focus();
    button.hidden = !isOffered;
  }

  return (run) => {
    isInConversation = run.conversation_id !== null;
    offer(cancel, run.status === "running" || run.status === "waiting");
    offer(deleting, run.status !== "running");
    if (run.status === "cancelled") withdraw(notCancelled);
    showRows($(".tags", header), tags(run));
  };
}

function tags({ conversation_id: conversation, batch_id: batch, caller, labels }) {
  const pairs = Object.entries(labels).map(([name, value]) => `${name}=${value}`);
  const filter = (text, query) =>
    element("a.tag", { href: runLink("", query), title: "List the runs with this" }, text);
  return [
    conversation && element("a.tag", { href: link("conversations", conversation) }, "Open the conversation"),
    batch && filter(`batch ${batch}`, { batch }),
    me.staff && caller && element("bdi.tag", {}, `for ${caller}`),
    ...pairs.map((label) => filter(label, { label })),
  ].filter(Boolean);
}
