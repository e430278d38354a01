// The address says what is shown, as in #/runs/ID?status=failed, so any view can be reloaded, bookmarked or sent on.

import { queryString } from "./api.js";

// The address as a `section`, an `id` that may be empty, and a `query`.
export function currentRoute() {
  const [, section = "", id = "", query = ""] = location.hash.match(/^#\/(\w*)\/?([^?]*)\??(.*)/) ?? [];
  return { section, id: decoded(id), query: new URLSearchParams(query) };
}

// `query` is a URLSearchParams, or an object as for `get`.
export function link(section, id = "", query = {}) {
  const search = query instanceof URLSearchParams ? String(query) : queryString(query);
  return `#/${section}${id && `/${encodeURIComponent(id)}`}${search && `?${search}`}`;
}

export const runLink = (id, query) => link("runs", id, query);

export function go(address) {
  location.hash = address;
}

// Changes these parts of the query in place, with no new entry in the history. The view is not shown again.
export function setQuery(changes) {
  const { section, id, query } = currentRoute();
  for (const name of Object.keys(changes)) query.delete(name);
  for (const [name, value] of new URLSearchParams(queryString(changes))) query.append(name, value);
  history.replaceState(null, "", link(section || "runs", id, query));
}

function decoded(text) {
  try {
    return decodeURIComponent(text);
  } catch {
    return text;
  }
}
