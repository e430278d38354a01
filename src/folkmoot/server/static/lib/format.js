// Figures and times in words. Money is written as in views/formatting.py.

import { element } from "./dom.js";

export const number = (value) => value.toLocaleString("en");

export const count = (value, noun) => `${number(value)} ${noun}${value === 1 ? "" : "s"}`;

export function money(usd) {
  if (usd === null) return "no price";
  const isWholeCents = usd >= 1 || usd === Number(usd.toFixed(2));
  if (isWholeCents) return usd.toLocaleString("en", { style: "currency", currency: "USD" });
  if (usd < 0.001) return `$${usd.toLocaleString("en", { maximumSignificantDigits: 2 })}`;
  return `$${usd.toFixed(4)}`;
}

// What a run has used: its cost, or its tokens if it has none.
export const used = ({ usd, tokens }) => (usd ? money(usd) : count(tokens, "token"));

// A <time> that says how long ago this was, given in seconds since 1970.
export function age(seconds) {
  const then = new Date(seconds * 1000);
  const minutes = Math.floor((Date.now() - then) / 60_000);
  let text = then.toLocaleDateString(undefined, { month: "short", day: "numeric" });
  if (minutes < 24 * 60) text = `${Math.floor(minutes / 60)} h`;
  if (minutes < 60) text = minutes < 1 ? "now" : `${minutes} min`;
  return element("time", { dateTime: then.toISOString(), title: then.toLocaleString() }, text);
}

export const statusBadge = (status) => element("span.status", { "data-status": status }, status.replace("_", " "));
