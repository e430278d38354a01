// A `details.menu` closes on Esc, on a choice, and when the pointer or the focus goes elsewhere.

import { $, $$ } from "./dom.js";

function closeMenus(shouldClose) {
  for (const menu of $$("details.menu[open]").filter(shouldClose)) {
    if (menu.contains(document.activeElement)) $("summary", menu).focus();
    menu.open = false;
  }
}

addEventListener("keydown", ({ key }) => closeMenus(() => key === "Escape"));
addEventListener("focusin", ({ target }) => closeMenus((menu) => !menu.contains(target) && !target.contains(menu)));
// Before the choice acts, so that a dialog which it opens gives the focus back to the menu's button.
addEventListener("click", ({ target }) => closeMenus((menu) => !$("summary", menu).contains(target)), {
  capture: true,
});
