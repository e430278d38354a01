// What stands under a run that has stopped short: its questions, or else the remedy from server/remedies.py.

import { onSubmit } from "../lib/actions.js";
import { element } from "../lib/dom.js";
import { moveRun } from "./moves.js";
import { questionCard } from "./questions.js";

const UNITS = { usd: "dollars", tokens: "tokens", requests: "requests", tool_calls: "tool calls", seconds: "seconds" };

// Returns a function that brings `area` up to date. A card that still applies stays, with what is typed in it.
export function nextSteps(area, id, onMoved) {
  const cards = new Map();

  function wanted({ status, next, seq }) {
    const { questions = [], ...remedy } = next ?? {};
    const makers = questions.map((one) => [one.id, () => questionCard(id, one, onMoved)]);
    if (Object.keys(remedy).length) {
      makers.push([JSON.stringify([remedy, status, seq]), () => remedyCard(id, status, remedy, onMoved)]);
    }
    return new Map(makers);
  }

  return (state) => {
    const makers = wanted(state);
    const hadFocus = area.contains(document.activeElement);
    for (const [key, card] of cards) {
      if (makers.has(key)) continue;
      card.remove();
      cards.delete(key);
    }
    for (const [key, make] of makers) {
      if (!cards.has(key)) cards.set(key, area.appendChild(make()));
    }
    // The area itself holds the focus while the run goes on, and passes it to the next box for a message.
    const hasLostFocus = hadFocus && (document.activeElement === area || !area.contains(document.activeElement));
    const box = area.querySelector("[data-kind=message] textarea");
    if (hasLostFocus) (box ?? area).focus({ preventScroll: true });
  };
}

function remedyCard(id, status, { limit, resume, advice, command }, onMoved) {
  const told = [advice && element("p", {}, advice), command && element("pre.text", {}, command)];
  if (!limit && !resume) return element("div.card", {}, told);

  const amount = limit && limitField(limit);
  const isFork = status === "ready";
  const form = element(
    "form.card",
    {},
    told,
    limit && element("label.short", {}, `New limit, in ${UNITS[limit.name]}`, amount),
    element("p.problem", { role: "alert" }),
    element(
      "div.buttons",
      {},
      element("button.primary", {}, isFork ? "Run this fork" : "Resume"),
      element("span.quiet", {}, isFork ? "Only new turns are paid for." : "Finished calls are not repeated."),
    ),
  );
  const body = () => (limit ? { budget: { [limit.name]: amount.valueAsNumber } } : {});
  onSubmit(form, () => moveRun(id, "resume", body()).then(onMoved), { failure: "The run was not resumed." });
  return form;
}

function limitField({ name, now, most }) {
  const step = name === "usd" || name === "seconds" ? "any" : 1;
  const value = Math.min(now * 2 || 1, most ?? Infinity);
  return element("input", { type: "number", min: now, max: most ?? "", step, value, required: true });
}
