// The card on which a person answers one open question, as server/questions.py describes it.

import { onSubmit } from "../lib/actions.js";
import { get } from "../lib/api.js";
import { $, element, parse } from "../lib/dom.js";
import { forget, keepDraft } from "../lib/drafts.js";
import { notify } from "../lib/notices.js";
import { sleep } from "../lib/poll.js";
import { argumentForm } from "./argument-form.js";
import { moveRun } from "./moves.js";

const BUSY_TRIES = 10;
const BUSY_PAUSE_MS = 500;

const KINDS = { approval, in_doubt: inDoubt, speaker, message };

// `onMoved` is called once the question is no longer open. With `origin`, which says whose run it is, the card stands
// apart from its transcript, and so also shows what led to the question.
export function questionCard(runId, question, onMoved, origin = null) {
  const { title, shown, fields, buttons, read, setUp } = KINDS[question.kind](question);
  const hindrance = whyNot(question);
  const form = element(
    "form.card.question",
    { tabIndex: -1, "aria-label": title, "data-kind": question.kind },
    element("header", {}, element("h2", {}, title), origin),
    origin && parse(question.leadUp),
    shown,
    hindrance ? element("p.quiet", {}, hindrance) : fields,
    element("p.problem", { role: "alert" }),
    !hindrance && element("div.buttons", {}, buttons),
  );
  if (hindrance) return form;

  const draft = `question ${runId} ${question.id}`;
  keepDraft(form, draft);
  setUp?.(form);

  async function send(pressed) {
    const needsButton = question.kind !== "message";
    if (needsButton && !pressed) return;
    await deliver(runId, question, read(pressed), $("textarea[name=words]", form)?.value.trim());
    forget(draft);
    await onMoved();
  }

  onSubmit(form, send, { failure: "Your answer was not sent.", byKey: question.kind === "message" });
  return form;
}

function whyNot({ mayAnswer, isServed }) {
  if (!mayAnswer) return "This waits for review by a member of staff.";
  return isServed ? "" : "This server was not given the run's team, so it can't take the answer.";
}

const button = (label, more) => element("button", { formNoValidate: true, ...more }, label);

const wordsBox = (label, rows) =>
  element("textarea", { name: "words", rows, dir: "auto", ariaLabel: label, placeholder: label });

function requireWords(box, why) {
  if (box.value.trim()) return box.value;
  box.focus();
  throw new Error(why);
}

// Only a button decides. No key in a field does, and the reason is never read as a yes.
function approval({ about, agent, purpose, prompt, arguments: given, fields }) {
  const call = element("div.call", {}, given ? parse(given) : element("p.asked", { dir: "auto" }, prompt));
  const editor = argumentForm(fields);
  const reason = wordsBox("If you decline, you can tell the agent why", 1);
  const approve = element("button.primary", {}, "Approve");
  const edit = element("button.plain", { type: "button" });

  function showEditor(isShown) {
    call.hidden = isShown;
    editor.element.hidden = editor.element.disabled = !isShown;
    edit.textContent = isShown ? "Discard changes" : "Edit arguments";
  }

  function setUp(form) {
    const nameAction = () => approve.replaceChildren(editor.isEdited() ? "Approve with changes" : "Approve");
    form.addEventListener("input", nameAction);
    edit.onclick = () => {
      editor.reset();
      showEditor(editor.element.hidden);
      form.dispatchEvent(new Event("input"));
      if (call.hidden) editor.element.elements[0].focus();
    };
    showEditor(editor.isEdited());
    nameAction();
  }

  function read(pressed) {
    if (pressed === approve) return editor.isEdited() ? `{"approve": ${editor.changes()}}` : "yes";
    return reason.value.trim() ? `No: ${reason.value}` : "no";
  }

  const described = purpose && [" Its description: ", element("q", { dir: "auto" }, purpose)];
  const wish = [element("bdi", {}, agent), " wants to call this tool.", described];
  return {
    title: `Approve ${about}?`,
    shown: [agent && element("p.purpose", {}, wish), call],
    fields: [editor.element, reason],
    buttons: [approve, button("Decline"), fields.length > 0 && edit],
    read,
    setUp,
  };
}

function inDoubt({ about, arguments: given }) {
  const outcome = wordsBox("If it did, say what came of it", 2);
  const retry = button("Run it again");
  const why = "The run was cut off during this call, so nobody knows. Check before you answer.";
  return {
    title: `Did ${about} take effect?`,
    shown: [element("p.purpose", {}, why), given && element("div.call", {}, parse(given))],
    fields: outcome,
    buttons: [element("button.primary", {}, "Send"), retry],
    read: (pressed) => (pressed === retry ? "retry" : requireWords(outcome, "Say what came of it, or run it again.")),
  };
}

function speaker({ options }) {
  return {
    title: "Who speaks next?",
    buttons: options.map((option) => button(option, { value: option })),
    read: (pressed) => pressed.value,
  };
}

function message({ about }) {
  const words = wordsBox("Your message", 2);
  return {
    title: `Reply as ${about}`,
    fields: words,
    buttons: element("button.primary", {}, "Send"),
    read: () => requireWords(words, "Write a message first."),
  };
}

// It returns once the question is settled, by this answer or by one that came before it.
async function deliver(runId, question, answer, typed) {
  for (let tries = 1; ; tries++) {
    try {
      return await moveRun(runId, "answer", { answers: { [question.id]: answer } });
    } catch (error) {
      if (![404, 409, 422].includes(error.status)) throw error;
      const fate = await fateOf(runId, question).catch(() => ({ open: true }));
      if (!fate.open) {
        const unsent = typed && ` You had written: ${typed}`;
        return notify(`Your answer was not used. ${inWords(question, fate)}${unsent || ""}`, { tone: "warn" });
      }
      if (!fate.busy || tries === BUSY_TRIES) throw error;
      await sleep(BUSY_PAUSE_MS); // the run is at work on the answer to another of its questions
    }
  }
}

function fateOf(run, { id }) {
  return get("api/viewer/answered", { run, question: id }).catch((error) => {
    if (error.status === 404) return { deleted: true };
    throw error;
  });
}

function inWords({ kind, about }, { deleted, answer, yes, edited }) {
  if (deleted) return "The run has been deleted.";
  if (answer === null) return "The run was cancelled, or went on without it.";
  if (kind !== "approval") return `Someone had already answered "${answer}".`;
  return `Someone had already ${yes ? "approved" : "declined"} ${about}${edited ? ", with changes" : ""}.`;
}

// By the second click of a double click, the button under the pointer may be the next question's, or a copy's.
function ignoreSecondClick(event) {
  if (event.detail < 2 || !event.target.matches(".card button, button.fork")) return;
  event.preventDefault();
  event.stopPropagation();
}

addEventListener("click", ignoreSecondClick, { capture: true });
