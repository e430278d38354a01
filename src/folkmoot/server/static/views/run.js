// One run: keeps what is on the page equal to what the server has.

import { attempt } from "../lib/actions.js";
import { get, post, runPath } from "../lib/api.js";
import { $, $$, fill, placeholder, setTitle, template } from "../lib/dom.js";
import { go, runLink } from "../lib/router.js";
import { placeBlocks } from "../parts/blocks.js";
import { follow } from "../parts/follow.js";
import { nextSteps } from "../parts/next.js";
import { setUpTabs } from "../parts/tabs.js";

const NEAR_END_PX = 80;

// By the second click of a double click, the button under the pointer may be the next question's, or the copy's.
function ignoreSecondClick(event) {
  if (event.detail < 2 || !event.target.matches(".card button, button.fork")) return;
  event.preventDefault();
  event.stopPropagation();
}

export function showRun(pane, id, refreshList, signal) {
  const view = template("run-template");
  const [header, scroller, blocks, earlier] = ["header", ".transcript", ".blocks", ".earlier"].map((part) =>
    $(part, view),
  );
  const cards = new Map();
  let seq = 0;
  let since = 0;
  let shownNext;

  async function update() {
    const state = await get("api/viewer/run", { run: id, after: seq, since });
    if (signal.aborted) return state;
    const isFirst = !view.isConnected;
    if (isFirst) pane.replaceChildren(view);
    const wasAtEnd = scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight < NEAR_END_PX;
    show(state);
    // A finished run that fits on one page is read from the top.
    if (isFirst ? since || state.next || state.status === "running" : wasAtEnd)
      scroller.scrollTop = scroller.scrollHeight;
    if (isFirst) $(".heading", view).focus();
    if (state.panels) await updateTimeline();
    return state;
  }

  function show(state) {
    if (view.dataset.status && view.dataset.status !== state.status) refreshList();
    seq = state.seq;
    since = state.since ?? since;
    setTitle(state.title);
    view.dataset.status = state.status;
    earlier.hidden = !since;
    $(".cancel", view).hidden = state.status !== "running";
    placeBlocks(blocks, state.blocks);
    if (!state.panels) return;
    for (const [name, html] of Object.entries(state.panels)) fill($(`[data-panel=${name}]`, view), html);
    const next = JSON.stringify([state.next, state.next && [state.status, seq]]);
    if (next !== shownNext) $(".next", view).replaceChildren(...nextSteps(id, state, cards, wake)); // else keep what is typed
    shownNext = next;
  }

  async function updateTimeline() {
    if (view.dataset.tab === "timeline") fill($(".calls", view), await get("api/viewer/timeline", { run: id }));
  }

  function fail(error) {
    if (error.status === 404)
      pane.replaceChildren(
        placeholder("No such run", `${error.message} It may have been pruned, or be in another store.`),
      );
    else pane.replaceChildren(placeholder("This run can't be shown", error.message));
  }

  const wake = follow(id, update, fail, signal);

  view.addEventListener("click", ignoreSecondClick, { capture: true });
  setUpTabs(view, () => attempt(header, updateTimeline));
  for (const link of $$("[data-export]", view)) link.href = runPath(id) + link.dataset.export;
  $(".cancel", view).onclick = () => attempt(header, () => post(`${runPath(id)}/cancel`).then(wake));

  earlier.onclick = () =>
    attempt(header, async () => {
      const page = await get("api/viewer/earlier", { run: id, before: since });
      const fromEnd = scroller.scrollHeight - scroller.scrollTop;
      placeBlocks(blocks, page.blocks);
      since = page.since;
      earlier.hidden = !since;
      scroller.scrollTop = scroller.scrollHeight - fromEnd;
    });

  blocks.onclick = ({ target }) => {
    if (!target.matches("button[data-fork]")) return;
    attempt(header, async () => {
      const copy = await post(`${runPath(id)}/fork`, { at: Number(target.dataset.fork) });
      go(runLink(copy.id));
    });
  };
}
