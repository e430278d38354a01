// The list of runs. It polls, since any process may be writing to the store.

import { get } from "./api.js";
import { $, $$, element, runLink } from "./dom.js";

const PAGE = 50;
const POLL_MS = 2000;

const list = $("#run-list");
const search = $("#search");
let pages = 1;
let latestRequest = 0;
let hasRuns = false;

export function watchList() {
  search.oninput = () => {
    pages = 1;
    refreshList();
  };
  $("#more-runs").onclick = () => {
    pages += 1;
    refreshList();
  };
  $("#runs").onkeydown = moveFocus;
  addEventListener("keydown", (event) => {
    if (event.key !== "/" || event.target.matches("input, textarea, select")) return;
    event.preventDefault();
    search.focus();
  });
  poll();
}

function poll() {
  setTimeout(async () => {
    if (!document.hidden) await refreshList();
    poll();
  }, POLL_MS * pages);
}

// Returns whether the store is known to have any runs.
export async function refreshList() {
  const request = ++latestRequest;
  try {
    const { runs, next } = await fetchPages();
    hasRuns ||= runs.length > 0;
    if (request === latestRequest) show(runs, next !== null);
  } catch (error) {
    if (error.status) $("#list-note").textContent = error.message;
  }
  return hasRuns;
}

async function fetchPages() {
  const runs = [];
  let next = null;
  do {
    const limit = Math.min(pages * PAGE - runs.length, 500);
    const page = await get("api/runs", { search: search.value, limit, ...(next && { before: next }) });
    runs.push(...page.runs);
    next = page.next;
  } while (next && runs.length < pages * PAGE);
  return { runs, next };
}

// Rows that are unchanged stay in place, so that a poll never swallows a click or moves the focus.
function show(runs, hasMore) {
  const focused = list.contains(document.activeElement) && document.activeElement.hash;
  runs.map(row).forEach((fresh, index) => {
    const old = list.children[index];
    if (!old) list.append(fresh);
    else if (!old.isEqualNode(fresh)) old.replaceWith(fresh);
  });
  while (list.children.length > runs.length) list.lastChild.remove();
  if (focused) $$("a", list).find((link) => link.hash === focused)?.focus({ preventScroll: true });
  $("#more-runs").hidden = !hasMore;
  $("#list-note").textContent = runs.length ? "" : search.value ? "No run has that in its id, name, status or task." : "No runs yet.";
}

function row(run) {
  const status = element("span.status", {}, run.status.replace("_", " "));
  status.dataset.status = run.status;
  const used = run.usd >= 0.0001 ? `$${run.usd.toFixed(run.usd < 1 ? 4 : 2)}` : `${run.tokens.toLocaleString("en")} tokens`;
  const link = element(
    "a",
    { href: runLink(run.id), title: `${run.name} · ${run.id}` },
    element("span.task", { dir: "auto" }, run.task || run.name),
    element("span.line", {}, status, element("span", {}, used), element("time", {}, age(run.created))),
  );
  if (link.hash === location.hash) link.ariaCurrent = "page";
  return element("li", {}, link);
}

function age(created) {
  const minutes = Math.floor((Date.now() / 1000 - created) / 60);
  if (minutes < 60) return minutes < 1 ? "now" : `${minutes} min`;
  if (minutes < 24 * 60) return `${Math.floor(minutes / 60)} h`;
  return new Date(created * 1000).toLocaleDateString(undefined, { month: "short", day: "numeric" });
}

function moveFocus(event) {
  const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  const stops = [search, ...$$("a", list)];
  if (!step || !stops.includes(event.target)) return;
  event.preventDefault();
  stops[stops.indexOf(event.target) + step]?.focus();
}
