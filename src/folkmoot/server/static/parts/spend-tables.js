// The tables of the Spend section. Each row leads to its runs.

import { element, showRows } from "../lib/dom.js";
import { count, money, number } from "../lib/format.js";
import { link } from "../lib/router.js";

const NOUNS = { tokens: "token", requests: "request", tool_calls: "tool call" };
const NEARLY_FULL = 0.8;
const UNFINISHED = ["running", "waiting", "budget", "failed", "cancelled"];

// A table under a heading, which is hidden while it has no rows.
export function figureTable(title, columns, onMore, control) {
  const body = element("tbody");
  const head = element(
    "tr",
    {},
    columns.map((name) => element("th", { scope: "col" }, name)),
  );
  const table = element("table", { tabIndex: -1, "aria-label": title }, element("thead", {}, head), body);
  const more = element("button", { type: "button", onclick: onMore }, "Show more");
  const header = element("header", {}, element("h2", {}, title), control);
  const section = element("section", { hidden: true }, header, table, more);

  function show(rows, hasMore) {
    if (!hasMore && document.activeElement === more) table.focus();
    section.hidden = !rows.length;
    more.hidden = !hasMore;
    showRows(body, rows);
  }

  return { section, show };
}

// A cost that leaves out requests with no price ends in a plus.
export function cost({ usd, unpriced, requests }) {
  if (unpriced && unpriced === requests) return money(null);
  return money(usd) + (unpriced ? "+" : "");
}

function row(name, href, ...cells) {
  const title = href ? element("a", { href }, element("bdi", {}, name)) : element("span.quiet", {}, "(none)");
  return element(
    "tr",
    {},
    element("th", { scope: "row" }, title),
    cells.map((cell) => element("td", {}, cell)),
  );
}

export const billRow = (bill, href) => row(bill.name, href, number(bill.requests), number(bill.tokens), cost(bill));

export function budgetRow({ key, per, period, limits, used, share, resets }) {
  const amounts = Object.entries(limits).map(([name, most]) =>
    name === "usd" ? `${money(used.usd)} of ${money(most)}` : `${number(used[name])} of ${count(most, NOUNS[name])}`,
  );
  const tone = share >= 1 ? "bad" : share >= NEARLY_FULL ? "warn" : "good";
  const use = gauge(share, tone, amounts.join(", ") + (per ? ` per ${per}` : ""));
  return row(key, link("runs", "", { budget_key: key, period }), use, resets ? moment(resets) : "never");
}

export function batchRow({ id, size, statuses, usd, tokens }) {
  const others = UNFINISHED.filter((status) => statuses[status]);
  const total = (names) => names.reduce((sum, status) => sum + statuses[status], 0);
  const finished = total(Object.keys(statuses)) - total(others);
  const rest = others.map((status) => `${number(statuses[status])} ${status === "budget" ? "out of budget" : status}`);
  const progress = gauge(finished / size, "good", [`${number(finished)} of ${number(size)} done`, ...rest].join(", "));
  return row(id, link("runs", "", { batch: id }), progress, usd ? money(usd) : count(tokens, "token"));
}

function gauge(share, tone, text) {
  const fill = element("span");
  fill.style.width = `${100 * Math.min(share, 1)}%`;
  return [element("span.gauge", { "data-tone": tone, "aria-hidden": "true" }, fill), text];
}

function moment(seconds) {
  const then = new Date(seconds * 1000);
  const parts = { month: "short", day: "numeric", hour: "numeric", minute: "2-digit", timeZoneName: "short" };
  return element("time", { dateTime: then.toISOString() }, then.toLocaleString(undefined, parts));
}
