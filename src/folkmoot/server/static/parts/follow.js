// Calls `update` at once, and again whenever the run may have changed, but never twice at a time.

import { runPath } from "../lib/api.js";
import { sleep } from "../lib/poll.js";

const BETWEEN_UPDATES_MS = 120;
const RETRY_MS = 1000;

// `update` is given what it returned the last time. Returns a function that asks for an update.
export function follow(id, update, fail, signal) {
  let source = null;
  let state = null;
  let isStale = false;
  let isUpdating = false;

  async function wake() {
    isStale = true;
    if (isUpdating) return;
    isUpdating = true;
    // A browser allows a host six connections, so a hidden tab gives up its own.
    while (isStale && !signal.aborted && !(state && document.hidden)) {
      isStale = false;
      try {
        const began = performance.now();
        state = await update(state);
        if (state.status === "running" || state.next) listen();
        else hangUp();
        await sleep(BETWEEN_UPDATES_MS + 2 * (performance.now() - began)); // a long run or a busy server is asked less often
      } catch (error) {
        hangUp();
        isStale = error.status === 0 || error.status > 500;
        if (!signal.aborted && !(isStale && state)) fail(error);
        if (isStale) await sleep(RETRY_MS);
      }
    }
    isUpdating = false;
  }

  // The server ends a stopped run's stream after its status. The browser then reconnects by itself, which is how we
  // hear that someone else has resumed it.
  function listen() {
    if (source || signal.aborted || document.hidden) return;
    let hasEnded = false;
    source = new EventSource(`${runPath(id)}/events?after=${state.seq}`);
    source.onmessage = ({ data }) => {
      const event = JSON.parse(data);
      hasEnded = event.kind === "status";
      if (!hasEnded || event.status !== state.status) wake();
    };
    source.onerror = () => {
      if (!hasEnded) {
        hangUp();
        sleep(RETRY_MS).then(wake);
      }
      hasEnded = false;
    };
  }

  function hangUp() {
    source?.close();
    source = null;
  }

  signal.addEventListener("abort", hangUp);
  document.addEventListener("visibilitychange", () => (document.hidden ? hangUp() : wake()), { signal });
  wake();
  return wake;
}
