// The form that starts a run.

import { post } from "./api.js";
import { $, element, onSubmit, runLink, showView } from "./dom.js";

const LIMITS = ["usd", "tokens", "requests"];

export function showStart(teams) {
  const form = showView("start");
  let suggested = form.task.value === "" ? "" : null;
  form.team.replaceChildren(...teams.map(({ name }) => element("option", { value: name }, name)));

  form.team.onchange = () => {
    const team = teams[form.team.selectedIndex];
    $("#about-team").textContent = team.description;
    if (form.task.value === suggested) form.task.value = suggested = team.task ?? "";
    for (const name of LIMITS) {
      Object.assign(form[name], { max: team.budget[name] ?? "", placeholder: team.budget[name] ?? "no limit" });
    }
  };
  form.team.onchange();
  form.task.focus();

  onSubmit(form, async () => {
    const given = LIMITS.filter((name) => form[name].value);
    const budget = Object.fromEntries(given.map((name) => [name, form[name].valueAsNumber]));
    const run = await post("api/runs", { team: form.team.value, task: form.task.value || null, budget });
    form.reset();
    location.hash = runLink(run.id);
  });
}
