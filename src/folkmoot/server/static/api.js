// Calls to the server. Every address is relative, so the viewer works wherever the app is mounted.

import { $ } from "./dom.js";

export class ApiError extends Error {
  // The status is 0 when the server could not be reached.
  constructor(message, status) {
    super(message);
    this.status = status;
  }
}

export const runPath = (id) => `api/runs/${encodeURIComponent(id)}`;

export const get = (path, query = {}) => send(`${path}?${new URLSearchParams(query)}`);

export function post(path, body = {}, headers = {}) {
  return send(path, { method: "POST", headers: { "Content-Type": "application/json", ...headers }, body: JSON.stringify(body) });
}

async function send(address, options) {
  const response = await fetch(address, options).catch(() => null);
  $("#offline").hidden = response !== null;
  if (!response) throw new ApiError("Can't reach the server. Is it still running?", 0);
  if (response.status === 204) return null;
  const body = await response.json().catch(() => null);
  if (response.ok && body !== null) return body;
  if (response.status === 401) dispatchEvent(new Event("token-needed"));
  throw new ApiError(body?.detail ?? `The server answered ${response.status}.`, response.ok ? 0 : response.status);
}
