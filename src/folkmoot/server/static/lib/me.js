// Who is using the viewer, and so what to offer them. The server checks every request for itself.

import { get } from "./api.js";

// Each team has a `name`, `description`, `task`, `taskHint`, `budget`, and whether it `converses`.
export const me = { caller: null, staff: false, approves: false, signedIn: false, teams: [], maxBodyBytes: 0 };

export async function loadMe() {
  Object.assign(me, await get("api/viewer/me"));
}
