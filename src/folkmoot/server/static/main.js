// Starts the viewer, and shows the section that the address names.

import { $, $$, element, placeholder, setTitle, setTitleCount } from "./lib/dom.js";
import { loadMe, me } from "./lib/me.js";
import { currentRoute, link } from "./lib/router.js";
import "./lib/menus.js";
import "./lib/theme.js";
import { ALIASES, SECTIONS } from "./sections.js";
import { offerSignOut, showSignIn } from "./views/sign-in.js";

const main = $("main");
const signingOut = new AbortController();
let opened = null;
let leavingSection = new AbortController();
let leavingRoute = new AbortController();

function showRoute() {
  const route = currentRoute();
  const name = Object.hasOwn(ALIASES, route.section) ? ALIASES[route.section] : route.section;
  leavingRoute.abort();
  leavingRoute = new AbortController();
  if (opened?.name !== name) opened = { name, show: openSection(name) };
  setTitle(SECTIONS[name]?.title);
  opened.show?.(route, leavingRoute.signal);
}

function openSection(name) {
  leavingSection.abort();
  leavingSection = new AbortController();
  for (const tab of $$("#sections a")) tab.ariaCurrent = tab.hash === link(name) ? "page" : null;
  const root = element("div.section");
  main.replaceChildren(root);
  if (Object.hasOwn(SECTIONS, name)) return SECTIONS[name].open(root, leavingSection.signal);
  root.append(placeholder("No such page", "Choose one of the sections above."));
  return null;
}

function askForToken() {
  removeEventListener("hashchange", showRoute);
  for (const leaving of [leavingRoute, leavingSection, signingOut]) leaving.abort();
  for (const part of $$("#sections, #caller")) part.replaceChildren();
  setTitleCount("");
  showSignIn(main);
}

function start() {
  const tabs = Object.entries(SECTIONS).map(([name, { title, badge }]) =>
    element("a", { href: link(name) }, title, badge?.(signingOut.signal)),
  );
  $("#sections").append(...tabs);
  $("#caller").textContent = me.caller;
  if (me.signedIn) offerSignOut($("#sign-out"), signingOut.signal);
  addEventListener("hashchange", showRoute);
  showRoute();
}

addEventListener("token-needed", askForToken, { once: true });
try {
  await loadMe();
  start();
} catch (error) {
  const failure = placeholder("The viewer could not start", `${error.message} Reload to try again.`);
  if (error.status !== 401) main.replaceChildren(failure);
}
