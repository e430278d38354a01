// Notices under the navigation. Each stays, whatever view is open, until it is dismissed or is no longer true.

import { $, $$, element } from "./dom.js";

const area = $("#notices");

const noticeWith = (id) => $$(".notice", area).find((notice) => notice.dataset.notice === id);

// A notice replaces any other with its `id`. The tone is "bad", "warn" or "good".
export function notify(text, { id = text, tone = "bad" } = {}) {
  const old = noticeWith(id);
  if (old?.firstChild.textContent === text) return;
  old?.remove();
  const dismiss = element("button", { type: "button", onclick: () => withdraw(id) }, "Dismiss");
  area.append(element("div.notice", { "data-notice": id, "data-tone": tone }, element("p", {}, text), dismiss));
}

export function withdraw(id) {
  const notice = noticeWith(id);
  if (notice?.contains(document.activeElement)) $("main").focus();
  notice?.remove();
}
