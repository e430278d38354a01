// Starts the viewer, and shows the view that the address names.

import { get, post } from "./api.js";
import { $, onSubmit, showMessage, showView } from "./dom.js";
import { refreshList, watchList } from "./list.js";
import { showRun } from "./run.js";
import { showStart } from "./start.js";
import "./theme.js";

let teams = [];
let leaving = new AbortController();

async function route() {
  leaving.abort();
  const { signal } = (leaving = new AbortController());
  const [, view, id] = location.hash.match(/^#\/(\w+)\/?(.*)/) ?? [];
  document.title = "folkmoot";
  document.body.classList.toggle("home", !view);
  const listed = refreshList();
  if (view === "runs" && id) return showRun(decoded(id), signal);
  if (view === "new" && teams.length) return showStart(teams);
  const hasRuns = await listed;
  if (signal.aborted) return;
  if (hasRuns) showMessage("Choose a run", "Its transcript, speakers and costs appear here, live. Press / to search.");
  else if (teams.length) showMessage("No runs yet", "Choose New run to give a team its first task.");
  else showMessage("No runs yet", "Runs appear here as they are written to this server's store. To start one:", "folkmoot run team.yaml");
}

function decoded(text) {
  try {
    return decodeURIComponent(text);
  } catch {
    return text;
  }
}

function askForToken() {
  if (document.body.dataset.showing === "sign-in") return;
  leaving.abort();
  const form = showView("sign-in");
  form.token.focus();
  onSubmit(form, async () => {
    await post("api/viewer/session", {}, { Authorization: `Bearer ${form.token.value.trim()}` }).catch((error) => {
      throw error.status === 401 ? new Error("That is not this server's token.") : error;
    });
    location.reload();
  });
}

addEventListener("token-needed", askForToken);
try {
  teams = await get("api/teams");
  $("#new").hidden = !teams.length;
  addEventListener("hashchange", route);
  watchList();
  route();
} catch (error) {
  if (error.status !== 401) showMessage("The viewer could not start", `${error.message} Reload to try again.`);
}
