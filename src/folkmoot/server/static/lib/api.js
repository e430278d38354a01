// Calls to the server. Every address is relative, so the viewer works wherever the app is mounted.

import { notify, withdraw } from "./notices.js";

export class ApiError extends Error {
  // The status is 0 when the server could not be reached.
  constructor(message, status) {
    super(message);
    this.status = status;
  }
}

export const runPath = (id) => `api/runs/${encodeURIComponent(id)}`;

// A value that is an array is repeated, and one that is null or empty is left out.
export function queryString(query) {
  const pairs = Object.entries(query).flatMap(([name, values]) => [values].flat().map((value) => [name, value]));
  return String(new URLSearchParams(pairs.filter(([, value]) => (value ?? "") !== "")));
}

export const get = (path, query = {}) => send(new Request(`${path}?${queryString(query)}`));

export const remove = (path, query = {}) => send(new Request(`${path}?${queryString(query)}`, { method: "DELETE" }));

export function post(path, body = {}, more = {}) {
  const headers = { "Content-Type": "application/json", ...more };
  return send(new Request(path, { method: "POST", headers, body: JSON.stringify(body) }));
}

async function send(request) {
  const response = await fetch(request).catch(() => null);
  if (!response) {
    notify("Can't reach the server. Trying again…", { id: "offline", tone: "warn" });
    throw new ApiError("The server could not be reached.", 0);
  }
  withdraw("offline");
  if (response.status === 204) return null;
  const body = await response.json().catch(() => null);
  if (response.ok && body !== null) return body;
  if (response.status === 401) dispatchEvent(new Event("token-needed"));
  if (response.status === 413) throw new ApiError("That is more than the server takes at once. Send less.", 413);
  throw new ApiError(body?.detail ?? `The server answered ${response.status}.`, response.ok ? 0 : response.status);
}
