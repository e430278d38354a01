// A run's tabs, by pointer and by arrow key. The style sheet shows the panel that `data-tab` names.

import { $, $$ } from "../lib/dom.js";

export function setUpTabs(view, beforeChange, afterChange) {
  const tabs = $$("[role=tab]", view);

  function choose(chosen) {
    beforeChange();
    for (const tab of tabs) tab.ariaSelected = String(tab === chosen);
    view.dataset.tab = chosen.value;
    chosen.focus();
    afterChange();
  }

  for (const tab of tabs) tab.onclick = () => choose(tab);
  $("[role=tablist]", view).onkeydown = ({ key, target }) => {
    const step = { ArrowRight: 1, ArrowLeft: -1 }[key];
    const shown = tabs.filter((tab) => tab.offsetParent);
    if (step) choose(shown.at((shown.indexOf(target) + step) % shown.length));
  };
}
