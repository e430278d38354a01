// What the model saw: one call's instructions, tools, messages and reply, in a dialog over the run.

import { attempt } from "../lib/actions.js";
import { get } from "../lib/api.js";
import { showDialog } from "../lib/dialog.js";
import { element } from "../lib/dom.js";
import { count, money, number } from "../lib/format.js";

const MESSAGES_AT_ONCE = 50;

// `seq` is that of the call's first entry in the journal.
export function showSeen(runId, seq) {
  const about = element("p.quiet", { role: "status" }, "Loading…");
  const body = element("div.scroll", { tabIndex: 0, role: "region", "aria-label": "The call" });
  const [previous, next] = ["Previous call", "Next call"].map((label) => element("button", { type: "button" }, label));
  const close = element("button", { type: "button", autofocus: true, onclick: () => dialog.close() }, "Close");
  const header = element(
    "header",
    {},
    element("div", {}, element("h2", { id: "seen-title" }, "What the model saw"), about),
    element("div.buttons", {}, previous, next, close),
    element("p.problem", { role: "alert" }),
  );
  const dialog = element("dialog.seen", { "aria-labelledby": "seen-title" }, header, body);

  // Not `disabled`, or stepping to the last call would drop the focus.
  function leadTo(button, call) {
    button.ariaDisabled = String(!call);
    button.onclick = call && (() => load(call));
  }

  function load(call) {
    return attempt(header, async () => {
      const seen = await get("api/viewer/seen", { run: runId, call });
      const who = [element("bdi", {}, seen.agent), " on ", element("bdi", {}, seen.model)];
      about.replaceChildren(`Call ${number(seen.number)} of ${number(seen.calls)}: `, ...who);
      leadTo(previous, seen.previous);
      leadTo(next, seen.next);
      body.replaceChildren(...sections(seen).filter(Boolean));
      body.scrollTop = 0;
    });
  }

  leadTo(previous, null);
  leadTo(next, null);
  const closed = showDialog(dialog);
  load(seq).then(() => body.hasChildNodes() || about.replaceChildren());
  return closed;
}

function sections(seen) {
  const noTools = seen.no_tools && note("The model was told to answer without them.");
  return [
    seen.change && section(seen.change.deploy ? "Changed by a deploy" : "Changed setup", difference(seen)),
    seen.instructions && section("Instructions", written(seen.instructions)),
    seen.tools.length && section("Tools", noTools, seen.tools.map(tool)),
    seen.output && section("Output type", fold("Its schema", "", written(seen.output))),
    seen.settings && section("Settings", written(seen.settings)),
    section("Messages", seen.unknown ? unknown(seen.unknown) : [seen.cuts.map(note), messageList(seen.messages)]),
    section("Reply", reply(seen.reply)),
  ];
}

const section = (title, ...content) => element("section", {}, element("h3", {}, title), content);

const note = (text) => element("p.note", {}, text);

const written = (text) => element("pre.written", { dir: "auto" }, text);

const unknown = (why) => element("p.unknown", {}, element("b", {}, "They can't be shown. "), why);

function fold(title, preview, ...content) {
  const summary = element("summary", {}, element("b", {}, title), element("span.preview", {}, preview));
  return element("details.fold", {}, summary, element("div.inside", {}, content));
}

const tool = ({ name, description, schema }) =>
  fold(name, description, description && written(description), written(schema));

function difference({ agent, change }) {
  const lines = change.lines.map((line) => element({ "+": "ins", "-": "del" }[line[0]] ?? "span", {}, line));
  return [
    element("p.note", {}, "Against the previous call by ", element("bdi", {}, agent), ":"),
    element("pre.written.difference", {}, lines),
  ];
}

// The latest are what a reader comes for, and there may be thousands.
function messageList(messages) {
  const list = element("ol.sent");
  const more = element("button.more", { type: "button", onclick: showEarlier });
  let from = messages.length;

  function showEarlier() {
    const earlier = messages.slice(Math.max(from - MESSAGES_AT_ONCE, 0), from);
    list.prepend(...earlier.map((message) => element("li", { "data-role": message.role }, sent(message))));
    from -= earlier.length;
    if (!from && document.activeElement === more) more.closest(".scroll").focus();
    more.hidden = !from;
    more.textContent = `Show earlier messages (${number(from)} more)`;
  }

  showEarlier();
  return [more, list];
}

function sent(message) {
  const { role, result_of: toolName, is_error: isError, mark } = message;
  const source = toolName ? [isError ? "error from " : "result of ", element("bdi", {}, toolName)] : role;
  return [
    element("p.role", {}, element("span", {}, source), mark && element("mark", {}, mark)),
    content(message),
    message.images.map((src) => element("img.picture", { src, alt: "An attached image" })),
    message.documents.map((name) => note(`${name} (PDF)`)),
  ];
}

function content({ text, tool_calls: calls }) {
  return [text && written(text), calls.map((call) => written(`Calls ${call.name} with ${call.arguments}`))];
}

function reply(ended) {
  if (!ended) return note("None is stored: the call is in flight, or its process stopped.");
  const figures = `${count(ended.input_tokens, "token")} in, ${number(ended.output_tokens)} out, ${money(ended.usd)}`;
  const isEmpty = !(ended.text || ended.tool_calls.length || ended.error);
  return [
    ended.error && element("p.note.bad", {}, ended.error),
    content(ended),
    isEmpty && note("It has no text."),
    ended.held && note("This is the reply as the hooks left it. What they took out was never stored."),
    note(ended.estimated ? `Counted at its worst case: ${figures}` : figures),
  ];
}
