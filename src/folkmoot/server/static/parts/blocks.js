// Puts blocks in the transcript by their number, so one that comes again replaces itself.

import { $, $$, parse } from "../lib/dom.js";

const numberOf = (block) => Number(block.id.slice("at-".length));

// A fold that the reader has opened or closed stays so when its block is replaced.
const chosen = new WeakMap();
addEventListener("click", ({ target }) => {
  const fold = target.closest("details[data-step] > summary")?.parentElement;
  if (fold) chosen.set(fold, !fold.open);
});

export function placeBlocks(container, blocks) {
  for (const { seq, html } of blocks) {
    const fresh = parse(html).firstElementChild;
    const old = $(`#at-${seq}`, container);
    if (old && fresh) replace(old, fresh);
    else if (old) old.remove();
    else if (fresh) insert(container, fresh);
  }
}

function insert(container, block) {
  let before = container.lastElementChild;
  while (before && numberOf(before) > numberOf(block)) before = before.previousElementSibling;
  if (before) before.after(block);
  else container.prepend(block);
}

function replace(old, fresh) {
  const twins = new Map($$("details[data-step]", fresh).map((fold) => [fold.dataset.step, fold]));
  const focused = old.contains(document.activeElement) && keyOf(document.activeElement);
  for (const fold of $$("details[data-step]", old)) {
    const twin = twins.get(fold.dataset.step);
    if (!twin || !chosen.has(fold)) continue;
    twin.open = chosen.get(fold);
    chosen.set(twin, twin.open);
  }
  old.replaceWith(fresh);
  if (!focused) return;
  const control = $$("summary, button, a", fresh).find((one) => keyOf(one) === focused);
  (control ?? fresh.closest(".scroll")).focus({ preventScroll: true });
}

// What tells a control from the others in its block.
const keyOf = (control) => JSON.stringify([control.parentElement.dataset.step, control.dataset, control.href]);
