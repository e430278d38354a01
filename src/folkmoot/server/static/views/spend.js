// The Spend section: a month's bill by day, team, model, agent and label, and how keyed budgets and batches stand.

import { get } from "../lib/api.js";
import { $, element, showRows } from "../lib/dom.js";
import { count, money, number } from "../lib/format.js";
import { poll } from "../lib/poll.js";
import { link, setQuery } from "../lib/router.js";
import { dayChart } from "../parts/day-chart.js";
import { batchRow, billRow, budgetRow, cost, figureTable } from "../parts/spend-tables.js";

const FIRST_ROWS = 10;
const MOST_ROWS = 1000;
const POLL_MS = 5000;

export function openSpend(root) {
  return ({ query }, signal) => {
    const wasOn = document.activeElement.closest(".months a")?.rel; // paging through months by keyboard
    const page = spendPage({ month: query.get("month"), label: query.get("label"), rows: FIRST_ROWS }, signal);
    root.replaceChildren(page);
    (wasOn ? $(`[rel=${wasOn}]`, page) : $("h1", page)).focus();
  };
}

function spendPage(asked, signal) {
  const months = monthSwitch(asked);
  const summary = element("div.summary");
  const problem = element("p.problem", { role: "alert" });
  const [chart, draw] = dayChart();
  const labels = element("select", { "aria-label": "Label", onchange: chooseLabel });
  const billed = ["Requests", "Tokens", "Cost"];
  const tables = {
    team: figureTable("By team", ["Team", ...billed], showMore),
    model: figureTable("By model", ["Model", ...billed], showMore),
    agent: figureTable("By agent", ["Agent", ...billed], showMore),
    label: figureTable("By label", ["Value", ...billed], showMore, labels),
    budgets: figureTable("Keyed budgets", ["Key", "Used", "Starts afresh"], showMore, asOfNow()),
    batches: figureTable("Batches", ["Batch", "Progress", "Cost"], showMore, asOfNow()),
  };
  const grid = element(
    "div.tables",
    {},
    Object.entries(tables).map(([name, table]) => element("div", { "data-table": name }, table.section)),
  );
  chart.hidden = true;

  function chooseLabel() {
    asked.label = labels.value;
    setQuery({ label: asked.label });
    months.show();
    refresh();
  }

  function showMore() {
    asked.rows = Math.min(asked.rows * 5, MOST_ROWS);
    refresh();
  }

  function show(bill) {
    const runs = (filter) => link("runs", "", { ...filter, period: bill.month });
    const rowsOf = (name, filter) => bill[name].rows.map((row) => billRow(row, row.name && runs(filter(row.name))));
    const hasMore = (name) => bill[name].more && asked.rows < MOST_ROWS;
    problem.textContent = "";
    months.show(bill.month);
    showRows(summary, inBrief(bill));
    chart.hidden = !Object.keys(bill.days).length;
    draw(daysOf(bill), bill.total.usd ? money : compact);
    for (const name of ["team", "model", "agent"]) {
      const rows = rowsOf(name, (value) => ({ [name]: value }));
      tables[name].show(rows, hasMore(name));
    }
    const names = [...new Set([...bill.labelNames, bill.labelName ?? []].flat())];
    showRows(
      labels,
      names.map((name) => element("option", { value: name }, name)),
    );
    labels.value = bill.labelName;
    const labelled = rowsOf("label", (value) => ({ label: `${bill.labelName}=${value}` }));
    tables.label.show(labelled, hasMore("label"));
    tables.budgets.show(bill.budgets.rows.map(budgetRow), hasMore("budgets"));
    tables.batches.show(bill.batches.rows.map(batchRow), hasMore("batches"));
  }

  function fail(error) {
    problem.textContent = `The bill could not be read. ${error.message}`;
  }

  const refresh = poll({ load: () => get("api/viewer/spend", asked), show, fail, signal, every: POLL_MS });
  const header = element("header", {}, element("h1", { tabIndex: -1 }, "Spend"), months.nav);
  const properties = { tabIndex: 0, role: "region", "aria-label": "Spend" };
  return element("div.page.bill", properties, header, problem, summary, chart, grid);
}

const asOfNow = () => element("span.quiet", {}, "As of now");

const compact = (tokens) => tokens.toLocaleString("en", { notation: "compact" });

// Days and months are UTC's, as budgets' are.
const inWords = (day, parts) => new Date(day).toLocaleDateString("en", { timeZone: "UTC", ...parts });

function monthAfter(month, steps) {
  const [year, number] = month.split("-").map(Number);
  return new Date(Date.UTC(year, number - 1 + steps)).toISOString().slice(0, 7);
}

// The server says which month it is, since this machine's clock may be wrong.
function monthSwitch(asked) {
  const name = element("span");
  const previous = element("a.button", { rel: "prev", href: link("spend"), "aria-label": "Previous month" }, "‹");
  const next = element("a.button", { rel: "next", href: link("spend"), "aria-label": "Next month" }, "›");
  let shown;

  function show(month = shown) {
    shown = month;
    name.textContent = inWords(`${month}-01`, { month: "long", year: "numeric" });
    previous.href = link("spend", "", { month: monthAfter(month, -1), label: asked.label });
    next.href = link("spend", "", { month: monthAfter(month, 1), label: asked.label });
  }

  return { nav: element("nav.months", { "aria-label": "Month" }, previous, name, next), show };
}

function inBrief({ total, days }) {
  if (!Object.keys(days).length) return [element("p.quiet", {}, "No model was called in this month.")];
  const [tokens, isUnpriced] = [count(total.tokens, "token"), total.unpriced === total.requests];
  const facts = [count(total.requests, "request"), isUnpriced ? money(null) : tokens];
  const isPartlyPriced = total.unpriced > 0 && !isUnpriced;
  if (isPartlyPriced) facts.push(`${number(total.unpriced)} of the requests had no price, and a + marks their rows`);
  if (total.estimated) facts.push(`${count(total.estimated, "request")} in flight or lost, counted at the worst case`);
  return [element("p.total", {}, isUnpriced ? tokens : cost(total)), element("p.quiet", {}, facts.join(" · "))];
}

function daysOf({ month, days, total }) {
  const length = new Date(new Date(`${monthAfter(month, 1)}-01`) - 1).getUTCDate();
  return Array.from({ length }, (_, index) => {
    const period = `${month}-${String(index + 1).padStart(2, "0")}`;
    const spent = days[period];
    if (!spent) return { number: index + 1 };
    const figures = [cost(spent), count(spent.requests, "request"), count(spent.tokens, "token")];
    return {
      number: index + 1,
      value: total.usd ? spent.usd : spent.tokens,
      text: `${inWords(period, { month: "long", day: "numeric" })}: ${figures.join(", ")}`,
      href: link("runs", "", { period }),
    };
  });
}
