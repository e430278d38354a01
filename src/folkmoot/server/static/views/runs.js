// The Runs section: the list, and beside it one run or the form that starts one.

import { $, element, placeholder, template } from "../lib/dom.js";
import { me } from "../lib/me.js";
import { watchRuns } from "../parts/run-list.js";
import { showRun } from "./run.js";
import { showStart } from "./start.js";

export function openRuns(root, sectionSignal) {
  const view = template("runs-template");
  const pane = $(".pane", view);
  root.append(view);
  $("#new", view).hidden = !me.teams.length;

  function showWelcome(hasRuns) {
    const isShown = pane.firstChild?.dataset.hasRuns === String(hasRuns);
    if (view.dataset.shows !== "list" || isShown) return;
    pane.replaceChildren(welcome(hasRuns));
    pane.firstChild.dataset.hasRuns = hasRuns;
  }

  const list = watchRuns($(".sidebar", view), showWelcome, sectionSignal);

  return ({ section, id }, signal) => {
    const isStart = section === "new" && me.teams.length > 0;
    view.dataset.shows = id || isStart ? "pane" : "list";
    pane.replaceChildren();
    list.followAddress();
    if (isStart) showStart(pane);
    else if (id) showRun(pane, id, signal);
  };
}

function welcome(hasRuns) {
  if (hasRuns)
    return placeholder("Choose a run", "Its transcript, speakers and costs appear here, live. Press / to search.");
  if (me.teams.length) return placeholder("No runs yet", "Choose New run to give a team its first task.");
  const command = element("pre.text", {}, "folkmoot run team.yaml");
  return placeholder(
    "No runs yet",
    "Runs appear here as they are written to this server's store. To start one:",
    command,
  );
}
