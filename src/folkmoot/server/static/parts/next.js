// The forms under a run that has stopped short: answer, approve, raise the budget, or resume.

import { onSubmit } from "../lib/actions.js";
import { post, runPath } from "../lib/api.js";
import { element } from "../lib/dom.js";

const UNITS = { usd: "dollars", tokens: "tokens", requests: "requests", tool_calls: "tool calls", seconds: "seconds" };

const button = (label, value = "") => element("button", { value }, label);
const primary = (label, value = "") => element("button.primary", { value }, label);

// These would let a model's arguments read as something other than what they are.
const REORDERING = /[\u202a-\u202e\u2066-\u2069]/g;
const spelled = (text) => text.replace(REORDERING, (mark) => `\\u${mark.charCodeAt(0).toString(16)}`);

// `cards` keeps each question's form, and so what is typed in it, while the run moves on with other answers.
export function nextSteps(id, { status, next }, cards, onSent) {
  function form(title, fields, buttons, action, body) {
    const made = element("form.card", {}, element("h2", {}, title), ...fields, element("p.problem", { role: "alert" }));
    made.append(element("div.buttons", {}, ...buttons));
    onSubmit(made, (pressed) => post(`${runPath(id)}/${action}`, body(pressed?.value)).then(onSent));
    return made;
  }

  function card(question) {
    if (!cards.has(question.id)) cards.set(question.id, answer(question, form));
    return cards.get(question.id);
  }

  if (!next) return [];
  if (!next.served) return [elsewhere(id, next)];
  if (next.limit) return [raiseBudget(next.limit, form)];
  if (status === "waiting" && next.questions.length) return next.questions.map(card);
  const [title, label] =
    status === "ready"
      ? ["Only new turns are paid for", "Run this fork"]
      : ["Finished calls are not repeated", "Resume"];
  return [form(title, [], [primary(label)], "resume", () => ({}))];
}

function answer({ id, kind, about, prompt, options }, form) {
  const asked = element("p.asked", { dir: "auto" }, kind === "message" ? prompt : spelled(prompt));
  const box = (label, required) =>
    element("textarea", { rows: 2, dir: "auto", ariaLabel: label, placeholder: label, required });
  const ask = (title, fields, buttons, read) =>
    form(title, fields, buttons, "answer", (pressed) => ({ answers: { [id]: read(pressed) } }));

  if (options.length)
    return ask(
      prompt,
      [],
      options.map((option) => button(option, option)),
      (pressed) => pressed,
    );
  if (kind === "approval") {
    const reason = box("If you decline, you can say why", false);
    const declined = () => (reason.value.trim() ? `No: ${reason.value}` : "no");
    return ask(
      `Approve ${about}?`,
      [asked, reason],
      [primary("Approve", "yes"), button("Decline")],
      (pressed) => pressed || declined(),
    );
  }
  if (kind === "in_doubt") {
    const outcome = box("What happened", true);
    const retry = Object.assign(button("Run it again", "retry"), { formNoValidate: true });
    return ask(
      `Did ${about} take effect?`,
      [asked, outcome],
      [primary("Send"), retry],
      (pressed) => pressed || outcome.value,
    );
  }
  const message = box("Your message", true);
  asked.classList.add("quiet");
  return ask(`Reply as ${about}`, [asked, message], [primary("Send")], () => message.value);
}

function raiseBudget({ name, now, most }, form) {
  if (most !== null && most <= now) {
    const advice = `This server allows a run ${most} ${UNITS[name]}. To go on, start it with a higher limit.`;
    return element("div.card", {}, element("p", {}, advice));
  }
  const step = name === "usd" || name === "seconds" ? "any" : 1;
  const value = Math.min(now * 2 || 1, most ?? Infinity);
  const amount = element("input", { type: "number", min: now, max: most ?? "", step, value, required: true });
  const field = element("label", {}, `New limit, in ${UNITS[name]}`, amount);
  return form("Raise the budget", [field], [primary("Resume")], "resume", () => ({
    budget: { [name]: amount.valueAsNumber },
  }));
}

function elsewhere(id, { fromCommand, questions }) {
  const quoted = /^\w[\w.-]*$/.test(id) ? id : `'${id.replaceAll("'", "'\\''")}'`;
  const how = fromCommand
    ? "Start it with that team, or use the command line:"
    : "To go on, run its script again with the same store and run id.";
  return element(
    "div.card",
    {},
    ...questions.map(({ prompt }) => element("p.asked", { dir: "auto" }, prompt)),
    element("p.quiet", {}, `This server was not given the run's team. ${how}`),
    fromCommand && element("pre.text", {}, `folkmoot resume ${quoted}`),
  );
}
