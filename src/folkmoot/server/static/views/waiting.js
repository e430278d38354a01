// The Waiting section: every open question, oldest first, and their count in the navigation.

import { get } from "../lib/api.js";
import { $, $$, element, placeholder, setTitleCount } from "../lib/dom.js";
import { age, count } from "../lib/format.js";
import { me } from "../lib/me.js";
import { poll } from "../lib/poll.js";
import { link, runLink } from "../lib/router.js";
import { questionCard } from "../parts/questions.js";

const PAGE = 20;
const MOST_RUNS = 500;
const MOST_KEPT = 20;
const COUNT_EVERY_MS = 4000;

// It is kept up in a hidden tab too, where the title is all that shows.
export function waitingBadge(signal) {
  const badge = element("span.badge");

  function show({ count, more }) {
    badge.textContent = count ? `${count}${more ? "+" : ""}` : "";
    setTitleCount(badge.textContent);
  }

  const load = () => get("api/viewer/waiting/count");
  addEventListener("run-moved", poll({ load, show, signal, every: COUNT_EVERY_MS, whileHidden: true }), { signal });
  return badge;
}

export function openWaiting(root, signal) {
  const summary = element("p.quiet", { role: "status" });
  const heading = element("header", { tabIndex: -1 }, element("h1", {}, "Waiting"), summary);
  const list = element("div.questions");
  const more = element("button.more", { type: "button", hidden: true, onclick: showMore }, "Show more");
  const none = placeholder(
    "Nothing is waiting",
    "Approvals, and questions for a person, gather here as runs ask them.",
  );
  const page = element("div.page.waiting", {}, heading, list, more);
  const entries = new Map();
  let limit = PAGE;
  root.append(page, none);
  none.hidden = true;

  function load() {
    const open = [...entries.values()].filter((entry) => !entry.isClosed);
    const keep = [...new Set(open.map((entry) => entry.runId))].slice(0, MOST_KEPT);
    return get("api/viewer/waiting", { limit, keep });
  }

  function show({ questions, more: hasMore }) {
    const open = new Map(questions.map((one) => [JSON.stringify([one.run.id, one.id, one.asked]), one]));
    for (const [key, entry] of entries) if (!open.has(key)) close(key, entry);
    for (const [key, question] of open) if (!entries.has(key) || entries.get(key).isClosed) add(key, question);
    for (const entry of entries.values()) $("time", entry.card).textContent = age(entry.asked).textContent;
    more.hidden = !hasMore || limit === MOST_RUNS;
    const tally = `${hasMore ? "The first " : ""}${count(questions.length, "question")}, oldest first`;
    if (summary.textContent !== tally) summary.textContent = tally;
    const hadFocus = page.contains(document.activeElement);
    page.hidden = !entries.size;
    none.hidden = !page.hidden;
    if (hadFocus && page.hidden) $("main").focus();
  }

  function add(key, question) {
    if (entries.has(key)) drop(key);
    const { run, asked } = question;
    const card = questionCard(run.id, question, () => onDone(key), origin(question));
    const later = [...entries.values()].filter((entry) => entry.asked > asked).map((entry) => entry.card);
    list.insertBefore(card, [...list.children].find((one) => later.includes(one)) ?? null);
    entries.set(key, { card, asked, runId: run.id });
  }

  // Taking a card from under a reviewer's hand would bring the next one's Approve there, and lose what they had typed.
  function close(key, entry) {
    const isInUse = list.matches(":hover") || list.contains(document.activeElement);
    const hasWords = $("textarea[name=words]", entry.card)?.value;
    if (entry.isDone || !(isInUse || hasWords)) return drop(key);
    if (entry.isClosed || entry.card.ariaBusy === "true") return;
    entry.isClosed = true;
    if (entry.card.contains(document.activeElement)) entry.card.focus({ preventScroll: true });
    for (const button of $$(".buttons button", entry.card)) button.disabled = true;
    const dismiss = element("button.plain", { type: "button", onclick: () => onDone(key) }, "Dismiss");
    $(".buttons", entry.card)?.append(element("span.quiet", {}, "No longer waiting."), dismiss);
  }

  function drop(key) {
    const { card } = entries.get(key);
    const neighbour = card.nextElementSibling ?? card.previousElementSibling ?? heading;
    if (card.contains(document.activeElement)) neighbour.focus({ preventScroll: true });
    card.remove();
    entries.delete(key);
  }

  function onDone(key) {
    if (entries.has(key)) entries.get(key).isDone = true;
    return refresh();
  }

  function showMore() {
    limit = Math.min(limit + PAGE, MOST_RUNS);
    refresh();
  }

  function fail(error) {
    if (error.status) summary.textContent = error.message;
    page.hidden = !none.hidden && !error.status;
    none.hidden = !page.hidden;
  }

  const refresh = poll({ load, show, fail, signal });
}

function origin({ run, asked }) {
  return element(
    "p.origin",
    {},
    element("a", { href: runLink(run.id), dir: "auto", title: "Open the run" }, run.task || run.name),
    element("bdi", {}, run.name),
    run.conversation_id && element("a.whole", { href: link("conversations", run.conversation_id) }, "Conversation"),
    me.staff && run.caller && element("bdi", {}, `for ${run.caller}`),
    age(asked),
  );
}
