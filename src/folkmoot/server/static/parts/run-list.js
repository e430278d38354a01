// The list of runs, in which a batch is one row.

import { get } from "../lib/api.js";
import { $, $$, element, showRows } from "../lib/dom.js";
import { age, number, statusBadge, used } from "../lib/format.js";
import { poll } from "../lib/poll.js";
import { currentRoute, runLink } from "../lib/router.js";
import { currentFilters, isFiltered, setUpFilters } from "./filters.js";

const PAGE = 50;
const MOST_PER_REQUEST = 500;
const UNFINISHED = ["running", "waiting", "budget", "cancelled", "failed"];

// `onListed` is told whether the store may have any runs.
export function watchRuns(sidebar, onListed, signal) {
  const parts = ["#run-list", "#search", "#list-note", "#more-runs", "#batch"];
  const [list, search, note, more, batchArea] = parts.map((id) => $(id, sidebar));
  let pages = 1;

  async function load() {
    const filters = currentFilters();
    const rows = [];
    let page = {};
    do {
      const limit = Math.min(pages * PAGE - rows.length, MOST_PER_REQUEST);
      page = await get("api/viewer/runs", { ...filters, limit, before: page.next });
      rows.push(...page.rows);
    } while (page.next && rows.length < pages * PAGE);
    return { ...page, rows };
  }

  function show({ rows, next, batch }) {
    showRows(
      list,
      rows.map((row) => element("li", {}, row.batch ? batchRow(row.batch) : runRow(row))),
    );
    showRows(batchArea, batch ? progressOf(batch) : []);
    if (next === null && document.activeElement === more) $$("a", list).at(-1)?.focus();
    more.hidden = next === null;
    const none = isFiltered() ? "No run matches." : "No runs yet.";
    note.textContent = rows.length ? "" : none;
    onListed(rows.length > 0 || isFiltered());
  }

  function fail(error) {
    if (error.status === 422) show({ rows: [], next: null }); // a filter that makes no sense
    if (error.status) note.textContent = error.message;
  }

  const refresh = poll({ load, show, fail, signal });
  const showFilters = setUpFilters($("#filters", sidebar), () => {
    pages = 1;
    refresh();
  });

  more.onclick = () => {
    pages += 1;
    refresh();
  };
  sidebar.onkeydown = (event) => moveFocus(event, [search, ...$$("a", list)]);
  addEventListener("keydown", (event) => focusOnSlash(event, search), { signal });
  addEventListener("run-moved", refresh, { signal });

  function followAddress() {
    showFilters();
    refresh();
  }

  return { followAddress };
}

function runRow(run) {
  const { id, query } = currentRoute();
  const team = run.task && element("bdi.team", {}, run.name);
  return element(
    "a",
    { href: runLink(run.id, query), title: `${run.name} · ${run.id}`, ariaCurrent: run.id === id ? "page" : null },
    element("span.task", { dir: "auto" }, run.task || run.name),
    element("span.line", {}, statusBadge(run.status), team, element("span", {}, used(run)), age(run.created)),
  );
}

function batchRow(batch) {
  return element(
    "a",
    { href: runLink("", { batch: batch.id }), title: batch.name },
    element("span.task", {}, element("span.tag", {}, "Batch"), " ", element("bdi", {}, batch.id)),
    progressOf(batch),
  );
}

function progressOf({ size, statuses, created }) {
  const unfinished = UNFINISHED.filter((status) => statuses[status]);
  const ended = Object.keys(statuses).filter((status) => !UNFINISHED.includes(status));
  const finished = ended.reduce((sum, status) => sum + statuses[status], 0);
  const tallies = unfinished.map((status) => `${number(statuses[status])} ${status}`);
  const words = [`${number(finished)} of ${number(size)} finished`, ...tallies].join(" · ");
  return [
    element("progress", { max: size, value: finished, "aria-hidden": "true" }),
    element("span.line", {}, element("span.tallies", {}, words), age(created)),
  ];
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
