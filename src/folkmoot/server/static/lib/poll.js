// Keeping a listing fresh. Any process may be writing to the store, so the viewer has to ask.

const POLL_MS = 2000;
const REST_PER_WORK = 5; // a long listing or a busy server is asked less often

export const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

// Calls `load` now and then every so often, until `signal` aborts. It rests while the tab is hidden, unless
// `whileHidden`. Each outcome goes to `show` or `fail`, unless a later call has begun. Returns a function that refreshes
// at once.
export function poll({ load, show, fail = () => {}, signal, every = POLL_MS, whileHidden = false }) {
  let latest = 0;
  let timer;

  async function refresh() {
    clearTimeout(timer);
    if (signal?.aborted) return;
    const [call, began] = [++latest, performance.now()];
    const report = await load().then(
      (value) => () => show(value),
      (error) => () => fail(error),
    );
    if (call !== latest || signal?.aborted) return;
    timer = setTimeout(refreshIfWanted, every + REST_PER_WORK * (performance.now() - began));
    report();
  }

  function refreshIfWanted() {
    if (whileHidden || !document.hidden) refresh();
  }

  document.addEventListener("visibilitychange", refreshIfWanted, { signal });
  refresh();
  return refresh;
}
