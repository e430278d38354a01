// The controls that narrow the list of runs. The address holds their values, under the names that the server takes.

import { get } from "../lib/api.js";
import { $, element } from "../lib/dom.js";
import { currentRoute, setQuery } from "../lib/router.js";

const WITH_CONTROLS = ["search", "status", "team"];
// These come by links from other views, and show as chips.
const AS_CHIPS = {
  label: "",
  batch: "batch ",
  conversation: "conversation ",
  model: "model ",
  agent: "agent ",
  budget_key: "budget ",
  period: "spent in ",
  since: "spent since ",
};
const FILTERS = [...WITH_CONTROLS, ...Object.keys(AS_CHIPS)];

export function currentFilters() {
  const { query } = currentRoute();
  return Object.fromEntries(FILTERS.map((name) => [name, query.getAll(name)]));
}

export const isFiltered = () => Object.values(currentFilters()).flat().some(Boolean);

// Returns a function that sets the controls from the address.
export function setUpFilters(form, onChange) {
  const [chips, problem] = [$(".chips", form), $(".problem", form)];

  function change(values) {
    setQuery(values);
    showChips();
    onChange();
  }

  function remove(values) {
    change(values);
    showValues();
    form.search.focus();
  }

  function chip(name, value, values) {
    const text = AS_CHIPS[name] + value;
    const onclick = () => remove({ [name]: values.filter((one) => one !== value) });
    return element("button.filter", { type: "button", "aria-label": `Remove the filter ${text}`, onclick }, text);
  }

  function showChips() {
    const filters = currentFilters();
    const shown = Object.keys(AS_CHIPS).flatMap((name) => filters[name].map((one) => chip(name, one, filters[name])));
    const clear = () => remove(Object.fromEntries(FILTERS.map((name) => [name, null])));
    if (isFiltered()) shown.push(element("button.plain", { type: "button", onclick: clear }, "Clear filters"));
    chips.replaceChildren(...shown);
  }

  function showValues() {
    for (const name of WITH_CONTROLS) {
      const value = currentRoute().query.get(name) ?? "";
      if (name !== "search") offer(form[name], [value]);
      form[name].value = value;
    }
    showChips();
  }

  function addLabel() {
    const [, name, value] = form.label.value.match(/^\s*([^=]+?)\s*=\s*(.*?)\s*$/) ?? [];
    problem.textContent = name || !form.label.value ? "" : "Write a label as name=value, as in customer=7.";
    if (!name) return;
    form.label.value = "";
    change({ label: [...new Set([...currentFilters().label, `${name}=${value}`])] });
  }

  async function offerTeams() {
    offer(form.team, await get("api/viewer/teams").catch(() => [])); // the list says if the server is away
  }

  for (const name of WITH_CONTROLS) form[name].oninput = () => change({ [name]: form[name].value });
  form.label.onchange = addLabel;
  form.onsubmit = (event) => event.preventDefault();
  form.team.onfocus = offerTeams;
  offerTeams();
  return showValues;
}

function offer(select, values) {
  const known = new Set([...select.options].map((option) => option.value));
  select.append(...values.filter((value) => !known.has(value)).map((value) => element("option", { value }, value)));
}
