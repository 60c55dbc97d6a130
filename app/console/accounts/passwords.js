// The fields with which a password is chosen.
import { Field } from "../shared/forms.js";
import { html } from "../shared/html.js";

export const NewPasswordFields = ({ label = "Password" }) => html`
  <${Field} label=${label} hint="At least 8 characters.">
    <input name="password" type="password" required minlength="8" autocomplete="new-password" />
  <//>
  <${Field} label="Repeat the password">
    <input name="repeatedPassword" type="password" required autocomplete="new-password" />
  <//>
`;

/** Returns the password in the form `values`. Throws if its repetition differs. */
export function parseNewPassword({ password, repeatedPassword }) {
  if (password !== repeatedPassword) throw new Error("the two passwords differ");
  return password;
}
