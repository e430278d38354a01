// The form that asks for the server's token.

import { onSubmit } from "../lib/actions.js";
import { post } from "../lib/api.js";
import { setTitle, template } from "../lib/dom.js";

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
      throw error.status === 401 ? new Error("That is not this server's token.") : error;
    });
    location.reload();
  });
}
