// Creation of the first account, after which everyone must sign in.
import { call } from "../shared/api.js";
import { announce } from "../shared/events.js";
import { Field, Form } from "../shared/forms.js";
import { html } from "../shared/html.js";
import { Page } from "../shared/parts.js";
import { NewPasswordFields, parseNewPassword } from "./passwords.js";

/** `createOwner({name, password})` must also start the owner's session. */
export function OwnerForm({ createOwner }) {
  async function submit(values) {
    await createOwner({ name: values.name, password: parseNewPassword(values) });
    announce("changed");
  }
  return html`<${Form} class="card stack account-form" action="Create account" submit=${submit}>
    <p>Once the owner has an account, everyone signs in. The owner adds the other accounts.</p>
    <${Field} label="Name"><input name="name" required autocomplete="username" /><//>
    <${NewPasswordFields} />
  <//>`;
}

/** The target of the one-time link that `sitewatch serve` prints. */
export function WelcomePage({ code }) {
  async function createOwner(credentials) {
    await call("POST", "auth/setup", credentials, { Authorization: `Bearer ${code}` });
    location.replace("#/");
  }
  return html`<${Page} title="Create the owner account"><${OwnerForm} createOwner=${createOwner} /><//>`;
}
