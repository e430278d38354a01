// The Conversations section: the list, and beside it one thread, or an empty one to begin.

import { get } from "../lib/api.js";
import { $, element, placeholder, showRows } from "../lib/dom.js";
import { age, statusBadge, used } from "../lib/format.js";
import { me } from "../lib/me.js";
import { poll } from "../lib/poll.js";
import { currentRoute, link } from "../lib/router.js";
import { conversingTeams } from "../parts/composer.js";
import { showNewThread, showThread } from "./thread.js";

const PAGE = 50;
const MOST_ROWS = 1000;
const NEED_ATTENTION = ["running", "waiting", "budget", "failed", "crashed"];

export function openConversations(root, sectionSignal) {
  const canBegin = conversingTeams().length > 0;
  const rows = element("ul.rows", { id: "conversation-list" });
  const note = element("p.quiet.list-note", { role: "status" });
  const more = element("button.more", { type: "button", hidden: true, onclick: showMore }, "Show older conversations");
  const begin = element("a.button.primary", { href: link("conversations", "", { new: 1 }) }, "New conversation");
  const sidebar = element(
    "nav.sidebar",
    { "aria-label": "Conversations" },
    canBegin && element("header", {}, begin),
    element("div.scroll", {}, rows, note, more),
  );
  const pane = element("div.pane");
  const view = element("div.split.conversations", {}, sidebar, pane);
  let limit = PAGE;
  let listed = [];

  function show(page) {
    listed = page.rows;
    showRows(rows, listed.map(row));
    note.textContent = listed.length ? "" : "No conversations yet.";
    const hasMore = page.more && limit < MOST_ROWS;
    if (!hasMore && document.activeElement === more) rows.lastElementChild?.firstElementChild.focus();
    more.hidden = !hasMore;
  }

  function fail(error) {
    note.textContent = `The list could not be read. ${error.message}`;
  }

  function showMore() {
    limit += PAGE;
    refresh();
  }

  const refresh = poll({ load: () => get("api/viewer/conversations", { limit }), show, fail, signal: sectionSignal });
  root.append(view);

  return ({ id, query }, signal) => {
    const isNew = query.has("new") && canBegin;
    view.dataset.shows = id || isNew ? "pane" : "list";
    const wasInPane = pane.contains(document.activeElement);
    pane.replaceChildren();
    showRows(rows, listed.map(row));
    if (wasInPane && !id) ($("a", rows) ?? $("a", sidebar) ?? root.closest("main")).focus();
    if (id) showThread(pane, id, refresh, signal);
    else if (canBegin) showNewThread(pane, refresh, signal, { takesFocus: isNew });
    else pane.append(placeholder("Choose a conversation", "This server has no agent or chat to begin one with."));
  };
}

function row({ latest, title, ...totals }) {
  const id = latest.conversation_id;
  const line = element(
    "span.line",
    {},
    NEED_ATTENTION.includes(latest.status) && statusBadge(latest.status),
    element("bdi.team", {}, latest.name),
    me.staff && latest.caller && element("bdi.team", {}, `for ${latest.caller}`),
    element("span", {}, used(totals)),
    age(latest.updated),
  );
  const target = { href: link("conversations", id), ariaCurrent: id === currentRoute().id ? "page" : null };
  return element("li", {}, element("a", target, element("span.task", { dir: "auto" }, title || id), line));
}
