// Keeps counting each `.ticking` time, which the server writes once, by the server's clock.

import { $$ } from "../lib/dom.js";

// Returns a function to call with the server's time whenever the page has changed.
export function runClocks(view, signal) {
  let ahead = 0;

  function tick() {
    const now = Date.now() / 1000 + ahead;
    for (const clock of $$(".ticking", view)) clock.textContent = inWords(now - Number(clock.dataset.since));
  }

  const timer = setInterval(tick, 1000);
  signal.addEventListener("abort", () => clearInterval(timer));
  return (serverTime) => {
    ahead = serverTime - Date.now() / 1000;
    tick();
  };
}

function inWords(seconds) {
  const whole = Math.max(Math.floor(seconds), 0);
  const minutes = Math.floor(whole / 60);
  if (minutes >= 60) return `${Math.floor(minutes / 60)} h ${minutes % 60} min`;
  return minutes ? `${minutes} min ${whole % 60} s` : `${whole} s`;
}
