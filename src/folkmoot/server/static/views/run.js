// One run: keeps what is on the page equal to what the server has.

import { attempt } from "../lib/actions.js";
import { get, post, runPath } from "../lib/api.js";
import { $, element, fill, placeholder, setTitle, template } from "../lib/dom.js";
import { currentRoute, go, runLink } from "../lib/router.js";
import { placeBlocks } from "../parts/blocks.js";
import { runClocks } from "../parts/clocks.js";
import { follow } from "../parts/follow.js";
import { announceMove } from "../parts/moves.js";
import { nextSteps } from "../parts/next.js";
import { setUpHeader } from "../parts/run-header.js";
import { setUpTabs } from "../parts/tabs.js";
import { showSeen } from "./seen.js";

const NEAR_END_PX = 80;

export function showRun(pane, id, signal) {
  const view = template("run-template");
  const [scroller, blocks, earlier] = [".transcript", ".blocks", ".earlier"].map((part) => $(part, view));
  const showHeader = setUpHeader($("header", view), id, () => wake(), signal);
  const showNext = nextSteps($(".next", view), id, () => wake());
  const setClocks = runClocks(view, signal);
  let since = 0; // where the loaded blocks begin, or 0 if at the start
  let isFollowing = false;

  async function update(last) {
    const state = await get("api/viewer/run", { run: id, after: last?.seq, since });
    if (signal.aborted) return state;
    const isFirst = !view.isConnected;
    if (isFirst) {
      // A finished run that fits on one page is read from the top.
      isFollowing = Boolean(state.since || state.next || state.status === "running");
      pane.replaceChildren(view);
    } else {
      noteScroll();
    }
    if (last && last.status !== state.status) announceMove();
    show(state);
    keepAtEnd();
    if (isFirst) $(".heading", view).focus();
    if (state.panels) await updateTimeline();
    return state;
  }

  function show(state) {
    setTitle(state.run.task || state.run.name);
    view.dataset.status = state.status;
    showHeader(state.run);
    showPage(state);
    if (state.panels) {
      for (const [name, html] of Object.entries(state.panels)) fill($(`[data-panel=${name}]`, view), html);
      view.classList.toggle("unforkable", !state.mayFork);
      showNext(state);
    }
    setClocks(state.now);
  }

  function showPage(page) {
    since = page.since ?? since;
    earlier.hidden = !since;
    placeBlocks(blocks, page.blocks);
  }

  // While another tab of the run is shown the transcript has no size, and so it goes on as it was left.
  function noteScroll() {
    if (!scroller.clientHeight) return;
    isFollowing = scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight < NEAR_END_PX;
  }

  function keepAtEnd() {
    if (isFollowing) scroller.scrollTop = scroller.scrollHeight;
  }

  async function updateTimeline() {
    if (view.dataset.tab === "timeline") fill($(".calls", view), await get("api/viewer/timeline", { run: id }));
  }

  async function showEarlier() {
    const page = await get("api/viewer/earlier", { run: id, before: since });
    const fromEnd = scroller.scrollHeight - scroller.scrollTop;
    if (!page.since) scroller.focus();
    showPage(page);
    scroller.scrollTop = scroller.scrollHeight - fromEnd;
  }

  async function fork(at) {
    const copy = await post(`${runPath(id)}/fork`, { at });
    go(runLink(copy.id));
  }

  function fail(error) {
    const back = element("a.back", { href: runLink("", currentRoute().query) }, "‹ All runs");
    const isGone = error.status === 404;
    const why = isGone ? `${error.message} It may have been deleted, or be in another store.` : error.message;
    pane.replaceChildren(placeholder(isGone ? "No such run" : "This run can't be shown", why, back));
  }

  const wake = follow(id, update, fail, signal);

  setUpTabs(view, noteScroll, () => {
    keepAtEnd();
    attempt($(".calls", view), updateTimeline, "The timeline was not loaded.");
  });
  // A notice or a phone's keyboard takes room from the transcript, which is no wish to stop following it.
  new ResizeObserver(keepAtEnd).observe(scroller);
  scroller.onscroll = noteScroll;
  earlier.onclick = () => attempt(earlier, showEarlier, "Earlier turns were not loaded.");
  view.onclick = ({ target }) => {
    const button = target.closest("button");
    if (button?.dataset.fork) attempt(button, () => fork(Number(button.dataset.fork)), "The run was not forked.");
    if (button?.dataset.call) showSeen(id, Number(button.dataset.call));
  };
}
