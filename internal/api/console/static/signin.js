// Asks for a token.

import { json, token } from "./api.js";
import { Dialog } from "./dialog.js";
import { $, say } from "./dom.js";

const unknown = "This node does not know that token.";

// signOut reloads, which leaves nothing on the page that only the token could see.
export function signOut() {
  token.forget();
  location.reload();
}

// signIn resolves once the node has accepted a token. If an edit is waiting behind the
// dialog, the user may go back to that instead.
export function signIn({ editing }) {
  const dialog = new Dialog("sign-in");
  dialog.$("#kept").hidden = dialog.$(".dismiss").hidden = !editing;
  if (!editing) dialog.dismiss = () => {};
  say(dialog.$(".error"), token.get() && !editing ? unknown : "");
  token.forget();
  dialog.$("#token").oninput = () => say(dialog.$(".error"), "");
  dialog.$("form").onsubmit = dialog.handler("Signing in…", async () => {
    token.set($("#token").value.trim());
    await json("v1/status").catch((error) => {
      token.forget();
      $("#token").select();
      throw error.code === "unauthorized" ? new Error(unknown) : error;
    });
    dialog.end(true);
  });
  dialog.show();
  return dialog.ended;
}
