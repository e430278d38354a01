// The form that sends a conversation's next message. What is in it stays there until the server has taken it.

import { onSubmit } from "../lib/actions.js";
import { post } from "../lib/api.js";
import { element } from "../lib/dom.js";
import { forget, keepDraft } from "../lib/drafts.js";
import { number } from "../lib/format.js";
import { me } from "../lib/me.js";
import { attachments } from "./attachments.js";

const NO_TEAM = "This server has no agent or chat to write to.";
const BUSY = "The last message is still being answered. Wait for that, or stop it.";

export const isTouchScreen = () => matchMedia("(pointer: coarse)").matches;

export const conversingTeams = () => me.teams.filter((team) => team.converses);

// Before any file is read or sent. Base64 makes a file a third larger.
function checkSize(text, files) {
  const bytes = files.reduce((sum, file) => sum + Math.ceil(file.size / 3) * 4, new Blob([text]).size);
  if (bytes <= me.maxBodyBytes) return;
  const remedy = files.length ? "Attach fewer or smaller files." : "Shorten it.";
  throw new Error(`This comes to ${number(bytes)} bytes, and the server takes ${number(me.maxBodyBytes)}. ${remedy}`);
}

// `id` is the conversation's, and `draft` the name under which the unsent text is kept.
export function composer({ id, draft, onSent }) {
  const teams = conversingTeams();
  const text = element("textarea", { name: "text", rows: 2, dir: "auto" });
  const choices = teams.map(({ name, description }) => element("option", { value: name, title: description }, name));
  const team = element("select", { name: "team", hidden: teams.length < 2, "aria-label": "Team" }, choices);
  const problem = element("p.problem", { role: "alert" });
  const files = attachments(text, (error) => problem.replaceChildren(error));
  const send = element("button.primary", {}, "Send");
  const fields = element("div.fields", {}, files.list, text, element("div.buttons", {}, files.button, team, send));
  const note = element("p.quiet", { role: "status" });
  const form = element("form.composer", { "aria-label": "Next message" }, note, fields, problem);
  let hasChosenTeam = false;
  let isBusy = false;

  async function submit() {
    const [task, attached] = [text.value, files.chosen()];
    if (!task.trim() && !attached.length) throw new Error("Write a message, or attach a file.");
    if (isBusy) throw new Error(BUSY);
    checkSize(task, attached);
    await post("api/runs", { team: team.value, task, conversation_id: id, ...(await files.asBody(attached)) });
    files.remove(attached);
    text.value = text.value.startsWith(task) ? text.value.slice(task.length) : text.value; // keep what was typed since
    forget(draft);
    if (text.value) text.dispatchEvent(new Event("input", { bubbles: true }));
    if (form.contains(document.activeElement)) text.focus();
    onSent();
  }

  // `closed` says why no message can be written, and `held` why none can be sent until someone acts.
  function update({ team: latest, closed, held, busy }) {
    isBusy = busy;
    if (!busy && problem.textContent === BUSY) problem.replaceChildren();
    const isOffered = teams.some(({ name }) => name === latest);
    if (isOffered && !hasChosenTeam && !text.value) team.value = latest;
    const whyClosed = closed || (!teams.length && NO_TEAM);
    const why = whyClosed || held || "";
    if (note.textContent !== why) note.textContent = why;
    fields.hidden = Boolean(whyClosed);
    send.disabled = Boolean(why);
  }

  // Enter sends, as in any chat, but not on a touch screen, whose keyboard has no other way to begin a line.
  text.onkeydown = (event) => {
    const wantsLine = event.shiftKey || (isTouchScreen() && !event.ctrlKey && !event.metaKey);
    if (event.key !== "Enter" || event.isComposing || wantsLine) return;
    event.preventDefault();
    if (!send.disabled) form.requestSubmit();
  };
  text.ariaLabel = "Message";
  text.placeholder = teams.length === 1 ? `Write to ${teams[0].name}` : "Write a message";
  team.onchange = () => {
    hasChosenTeam = true;
  };
  onSubmit(form, submit, { failure: "The message was not sent.", byKey: false });
  keepDraft(form, draft);

  return {
    form,
    update,
    hasText: () => text.value !== "",
    clear: () => forget(draft),
    focus() {
      text.focus({ preventScroll: true });
      return !fields.hidden;
    },
  };
}
