// The form that asks for a token, and the button that gives it up.

import { attempt, onSubmit } from "../lib/actions.js";
import { post, remove } from "../lib/api.js";
import { setTitle, template } from "../lib/dom.js";
import { forgetAll } from "../lib/drafts.js";

export function offerSignOut(button, signal) {
  async function signOut() {
    await remove("api/viewer/session");
    forgetAll();
    location.replace(location.pathname);
  }

  button.hidden = false;
  button.onclick = () => attempt(button, signOut, "You were not signed out.");
  signal.addEventListener("abort", () => button.remove());
}

export function showSignIn(place) {
  const form = template("sign-in-template");
  place.replaceChildren(form);
  setTitle("Sign in");
  form.token.focus();

  onSubmit(form, async () => {
    const token = form.token.value.trim();
    const [stray] = token.match(/[^ -~]|["']/u) ?? [];
    if (stray) throw new Error(`A token can't contain ${stray}. Paste it alone, with no quotation marks around it.`);
    await post("api/viewer/session", {}, { Authorization: `Bearer ${token}` }).catch((error) => {
      throw error.status === 401 ? new Error("This server doesn't know that token.") : error;
    });
    location.reload();
  });
}
