// The list of runs, and the search that narrows it.

import { get } from "../lib/api.js";
import { $, $$, element, showRows } from "../lib/dom.js";
import { age, statusBadge, used } from "../lib/format.js";
import { poll } from "../lib/poll.js";
import { currentRoute, runLink, setQuery } from "../lib/router.js";

const PAGE = 50;
const MOST_PER_REQUEST = 500;

// `onListed` is told whether the store may have any runs.
export function watchRuns(sidebar, onListed, signal) {
  const [list, search, note, more] = ["#run-list", "#search", "#list-note", "#more-runs"].map((id) => $(id, sidebar));
  let pages = 1;

  async function load() {
    const { query } = currentRoute();
    const runs = [];
    let next = null;
    do {
      const limit = Math.min(pages * PAGE - runs.length, MOST_PER_REQUEST);
      const page = await get("api/runs", { search: query.get("search"), limit, before: next });
      runs.push(...page.runs);
      next = page.next;
    } while (next && runs.length < pages * PAGE);
    return { runs, next };
  }

  function show({ runs, next }) {
    showRows(list, runs.map(row));
    more.hidden = next === null;
    const none = search.value ? "No run has that in its id, name, status or task." : "No runs yet.";
    note.textContent = runs.length ? "" : none;
    onListed(runs.length > 0 || search.value !== "");
  }

  function fail(error) {
    if (error.status) note.textContent = error.message;
  }

  const refresh = poll({ load, show, fail, signal });

  search.oninput = () => {
    setQuery({ search: search.value });
    pages = 1;
    refresh();
  };
  more.onclick = () => {
    pages += 1;
    refresh();
  };
  sidebar.onkeydown = (event) => moveFocus(event, [search, ...$$("a", list)]);
  addEventListener("keydown", (event) => focusOnSlash(event, search), { signal });

  function followAddress() {
    search.value = currentRoute().query.get("search") ?? "";
    refresh();
  }

  return { refresh, followAddress };
}

function row(run) {
  const { id, query } = currentRoute();
  const link = element(
    "a",
    { href: runLink(run.id, query), title: `${run.name} · ${run.id}`, ariaCurrent: run.id === id ? "page" : null },
    element("span.task", { dir: "auto" }, run.task || run.name),
    element("span.line", {}, statusBadge(run.status), element("span", {}, used(run)), age(run.created)),
  );
  return element("li", {}, link);
}

function focusOnSlash(event, search) {
  if (event.key !== "/" || event.target.matches("input, textarea, select")) return;
  event.preventDefault();
  search.focus();
}

function moveFocus(event, stops) {
  const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  if (!step || !stops.includes(event.target)) return;
  event.preventDefault();
  stops[stops.indexOf(event.target) + step]?.focus();
}
