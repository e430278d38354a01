// One conversation as a thread. It asks only for what follows the last message that may still change.

import { attempt } from "../lib/actions.js";
import { get, remove } from "../lib/api.js";
import { confirmed } from "../lib/dialog.js";
import { element, placeholder, setTitle, showRows } from "../lib/dom.js";
import { count, used } from "../lib/format.js";
import { notify, withdraw } from "../lib/notices.js";
import { poll } from "../lib/poll.js";
import { go, link } from "../lib/router.js";
import { composer, isTouchScreen } from "../parts/composer.js";
import { exchange } from "../parts/exchange.js";
import { follow } from "../parts/follow.js";

const NEAR_END_PX = 80;
const ROUTE = "api/viewer/conversation";
const WAITS = "This conversation takes no message until the question above is answered, or its run is cancelled.";
const NOT_OURS = "This is a caller's conversation. Staff can read it and answer its questions, but not write in it.";
const DELETED = "This conversation has been deleted. Sending a message would begin it anew.";

const backLink = () => element("a.back", { href: link("conversations") }, "‹ All conversations");

export function showNewThread(pane, refreshList, signal, { takesFocus }) {
  const id = [...crypto.getRandomValues(new Uint8Array(6))].map((byte) => byte.toString(16).padStart(2, "0")).join("");
  const writing = composer({ id, draft: "new conversation", onSent });
  const header = element("header", {}, backLink(), element("div.heading", {}, element("h1", {}, "New conversation")));
  const hint = element("p.quiet.hint", {}, "Each message is a run of its own. The team remembers those before it.");
  pane.append(element("div.thread", {}, header, hint, writing.form));
  if (takesFocus) writing.focus();

  function onSent() {
    refreshList();
    if (!signal.aborted) go(link("conversations", id));
  }
}

export function showThread(pane, id, refreshList, signal) {
  const [title, facts] = [element("h1", { dir: "auto" }), element("p.facts")];
  const heading = element("div.heading", { tabIndex: -1 }, title, facts);
  const deleting = element("button", { type: "button", onclick: askAndDelete }, "Delete");
  const header = element("header", {}, backLink(), heading, deleting, element("p.problem", { role: "alert" }));
  const earlier = element("button.more", { type: "button", onclick: showEarlier }, "Show earlier messages");
  const list = element("div.exchanges", { role: "log", "aria-label": "Messages" });
  const column = element("div.column", {}, earlier, list);
  const scroller = element("section.scroll", { tabIndex: 0, "aria-label": "Thread" }, column);
  const writing = composer({ id, draft: `conversation ${id}`, onSent });
  const view = element("div.thread", {}, header, scroller, writing.form);
  let exchanges = [];
  let notLoaded = 0; // how many runs come before those
  let following = null;
  let syncing = Promise.resolve();
  let isAtEnd = true;

  // One at a time, since each asks for what the last one left.
  function sync() {
    syncing = syncing.catch(() => {}).then(catchUp);
    return syncing;
  }

  async function catchUp() {
    const from = exchanges.find((one) => one.isOpen()) ?? exchanges.at(-1);
    const state = await get(ROUTE, { id, since: from?.id, known: from?.messageCount() });
    if (signal.aborted) return;
    const before = exchanges.at(-1)?.status();
    const settled = state.continues ? exchanges.slice(0, exchanges.indexOf(from)) : [];
    const others = state.run_count - settled.length - state.runs.length;
    const oneWasDeleted = state.continues && others !== notLoaded;
    if (oneWasDeleted) {
      exchanges = [];
      return catchUp();
    }
    notLoaded = others;
    if (!state.continues) earlier.hidden = !state.earlier;
    const latest = state.runs.map((run) => (run.id === from?.id && state.continues ? from : exchange(run.id, wake)));
    for (const [place, one] of latest.entries()) one.show(state.runs[place], state.runs.at(-1).id === one.id);
    exchanges = [...settled, ...latest];
    show(state);
    if (before !== exchanges.at(-1)?.status()) refreshList();
    followRunning(state.runs.find((run) => run.status === "running"));
  }

  function show(state) {
    const isFirst = !view.isConnected;
    const kept = new Set(exchanges.map((one) => one.element));
    for (const old of [...list.children].filter((one) => !kept.has(one))) old.remove();
    list.append(...[...kept].filter((one) => one.parentNode !== list));
    title.textContent = state.title || id;
    setTitle(title.textContent);
    const figures = [`${used(state)} so far`, state.usd && count(state.tokens, "token")].filter(Boolean);
    showRows(
      facts,
      figures.map((figure) => element("span", {}, figure)),
    );
    const status = exchanges.at(-1)?.status();
    const [closed, held] = [!state.mayWrite && NOT_OURS, status === "waiting" && WAITS];
    writing.update({ team: state.team, closed, held, busy: status === "running" });
    withdraw(DELETED);
    if (isFirst) {
      pane.replaceChildren(view);
      if (isTouchScreen() || !writing.focus()) heading.focus(); // there a keyboard would cover the thread
    }
    keepAtEnd();
  }

  function keepAtEnd() {
    if (isAtEnd) scroller.scrollTop = scroller.scrollHeight;
  }

  // Its events say when to look again, which is what makes a reply stream.
  function followRunning(run) {
    if (following?.id === run?.id) return;
    following?.leaving.abort();
    following = run && { id: run.id, leaving: new AbortController() };
    if (!run) return;
    const update = () => sync().then(() => ({ status: "running", seq: run.seq }));
    follow(run.id, update, fail, AbortSignal.any([signal, following.leaving.signal]));
  }

  function fail(error) {
    const isGone = error.status === 404;
    if (view.isConnected && !isGone) return; // the next look may do better, and a notice says if the server is away
    if (view.isConnected && writing.hasText()) {
      showDeleted();
      return;
    }
    const message = placeholder(isGone ? "No such conversation" : "This conversation can't be shown", error.message);
    message.append(backLink());
    exchanges = [];
    pane.replaceChildren(message);
  }

  // The form stays, with what has been typed in it.
  function showDeleted() {
    if (exchanges.length) notify(DELETED, { tone: "warn" });
    exchanges = [];
    for (const part of [list, facts]) part.replaceChildren();
    title.textContent = "Deleted conversation";
    earlier.hidden = true;
    writing.update({});
  }

  function wake() {
    return sync().catch(fail);
  }

  function onSent() {
    isAtEnd = true;
    wake();
  }

  function showEarlier() {
    attempt(header, async () => {
      const page = await get(ROUTE, { id, before: exchanges[0].id });
      const older = page.runs.map((run) => exchange(run.id, wake).show(run, false));
      const fromEnd = scroller.scrollHeight - scroller.scrollTop;
      exchanges = [...older, ...exchanges];
      notLoaded -= older.length;
      list.prepend(...older.map((one) => one.element));
      if (!page.earlier) scroller.focus();
      earlier.hidden = !page.earlier;
      scroller.scrollTop = scroller.scrollHeight - fromEnd;
    });
  }

  async function askAndDelete() {
    const warning = "Its messages, their runs and any forks of those are removed for good.";
    if (!(await confirmed("Delete this conversation?", warning, "Delete"))) return;
    attempt(header, async () => {
      await remove(ROUTE, { id });
      writing.clear();
      await refreshList();
      if (!signal.aborted) go(link("conversations"));
    });
  }

  scroller.onscroll = () => {
    isAtEnd = scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight < NEAR_END_PX;
  };
  new ResizeObserver(keepAtEnd).observe(scroller); // a phone's keyboard or a longer draft takes room from it
  list.addEventListener("load", keepAtEnd, { capture: true }); // a picture has no height until then
  signal.addEventListener("abort", () => withdraw(DELETED));
  poll({ load: sync, show: () => {}, fail, signal });
}
