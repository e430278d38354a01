// One run of a conversation: its messages, the reply that is arriving, and whatever it stopped on.

import { attempt } from "../lib/actions.js";
import { element, parse, showRows } from "../lib/dom.js";
import { used } from "../lib/format.js";
import { runLink } from "../lib/router.js";
import { moveRun } from "./moves.js";
import { questionCard } from "./questions.js";

const COLOURS = 8;
const RESUMABLE = ["failed", "cancelled", "crashed"];

// `onMoved` is called once the reader has answered, cancelled or resumed the run.
export function exchange(id, onMoved) {
  const [messages, drafts, questions] = [element("div"), element("div", { "aria-hidden": "true" }), element("div")];
  const [state, spent] = [element("span"), element("span")];
  const action = element("button", { type: "button" });
  const footer = element("footer", {}, state, action, spent, element("p.problem", { role: "alert" }));
  const cards = new Map();
  let status;

  // `run.messages` are those that follow the ones already shown.
  function show(run, isLatest) {
    status = run.status;
    made.element.dataset.status = status;
    messages.append(...run.messages.map((message) => bubble(message, run)));
    showRows(
      drafts,
      run.drafts.map((draft) => bubble(draft)),
    );
    showQuestions(run.questions);
    const text = status === "running" ? "Working…" : run.ending;
    if (state.textContent !== text) state.textContent = text;
    const leadsNowhere = !messages.hasChildNodes() || status === "budget";
    showRows(spent, [leadsNowhere ? element("a", { href: runLink(id) }, "Open the run") : figure(run)]);
    if (made.isOpen()) offer(status === "running" ? "Stop" : "Cancel", "cancel");
    else offer(isLatest && RESUMABLE.includes(status) && "Try again", "resume");
    return made;
  }

  // A card that is still open stays as it is, with whatever has been typed in it.
  function showQuestions(open) {
    for (const [questionId, card] of cards) {
      if (open.some((question) => question.id === questionId)) continue;
      keepFocusNear(card);
      card.remove();
      cards.delete(questionId);
    }
    for (const question of open.filter((one) => !cards.has(one.id))) {
      cards.set(question.id, questionCard(id, question, onMoved));
      questions.append(cards.get(question.id));
    }
  }

  function offer(label, verb) {
    if (!label) keepFocusNear(action);
    action.hidden = !label;
    if (label && action.textContent !== label) action.textContent = label;
    action.onclick = () => attempt(footer, () => moveRun(id, verb).then(onMoved));
  }

  const made = {
    id,
    element: element("div.exchange", {}, messages, drafts, questions, footer),
    show,
    status: () => status,
    isOpen: () => status === "running" || status === "waiting",
    messageCount: () => messages.childElementCount,
  };
  return made;
}

const figure = (run) => element("span", {}, run.tokens > 0 && run.status !== "running" && used(run));

function keepFocusNear(leaving) {
  if (leaving.contains(document.activeElement)) leaving.closest(".scroll").focus({ preventScroll: true });
}

// A draft has no `run`, and so no link.
function bubble({ speaker, fromUser, tools, html }, run) {
  const colour = [...speaker].reduce((sum, letter) => sum + letter.codePointAt(0), 0) % COLOURS;
  const when =
    run && new Date(run.created * 1000).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "short" });
  const header = element(
    "header",
    {},
    element("bdi.speaker", {}, speaker),
    run && fromUser && element("span", {}, when),
    run && element("a", { href: runLink(run.id) }, "Open run"),
  );
  const calls = tools.length && element("p.note", {}, `Called ${[...new Set(tools)].join(", ")}`);
  const kind = fromUser ? "from-user.neutral" : `c${colour}`;
  return element(`article.bubble.${kind}`, {}, header, calls, element("div.message", {}, parse(html)));
}
