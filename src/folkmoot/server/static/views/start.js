// The form that starts a run.

import { onSubmit } from "../lib/actions.js";
import { post } from "../lib/api.js";
import { $, element, setTitle, template } from "../lib/dom.js";
import { keepDraft, remember } from "../lib/drafts.js";
import { me } from "../lib/me.js";
import { go, runLink } from "../lib/router.js";

const LIMITS = ["usd", "tokens", "requests"];
const DRAFT = "start";

export function showStart(pane) {
  const form = template("start-template");
  pane.replaceChildren(form);
  setTitle("New run");
  form.team.append(...me.teams.map(({ name }) => element("option", { value: name }, name)));

  function describeTeam() {
    const team = me.teams[form.team.selectedIndex];
    const isSuggestion = !form.task.value || me.teams.some(({ task }) => task === form.task.value);
    $("#about-team", form).textContent = team.description;
    form.task.placeholder = team.taskHint || "What should the team do?";
    if (isSuggestion) form.task.value = team.task ?? "";
    for (const name of LIMITS) {
      Object.assign(form[name], { max: team.budget[name] ?? "", placeholder: team.budget[name] ?? "no limit" });
    }
  }

  keepDraft(form, DRAFT);
  form.team.oninput = describeTeam;
  describeTeam();
  form.task.focus();

  async function start() {
    const given = LIMITS.filter((name) => form[name].value);
    const budget = Object.fromEntries(given.map((name) => [name, form[name].valueAsNumber]));
    const run = await post("api/runs", { team: form.team.value, task: form.task.value || null, budget });
    remember(DRAFT, { team: form.team.value });
    go(runLink(run.id));
  }

  onSubmit(form, start, { failure: "The run was not started." });
}
