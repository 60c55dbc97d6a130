// The caller's password and API tokens.
import { useState } from "preact/hooks";
import { change, useLoad } from "../shared/api.js";
import { toast } from "../shared/events.js";
import { moment } from "../shared/format.js";
import { Action, Field, FormButton, options } from "../shared/forms.js";
import { html } from "../shared/html.js";
import { Empty, Loaded, Section, Table } from "../shared/parts.js";
import { formatUser, ROLE_LABELS, useUser } from "../shared/session.js";
import { NewPasswordFields, parseNewPassword } from "./passwords.js";

const LIFETIME_LABELS = { 30: "30 days", 90: "90 days", 365: "1 year", never: "Never" };

async function changePassword(values) {
  const body = { currentPassword: values.currentPassword, newPassword: parseNewPassword(values) };
  await change("PUT", "auth/password", body);
  toast("Your password is changed, and your other sessions have ended.");
}

function describeExpiry(expiresAt) {
  if (!expiresAt) return "Does not expire";
  return `${expiresAt < Date.now() / 1000 ? "Expired" : "Expires"} ${moment(expiresAt)}`;
}

const TokenRow = ({ token: { id, name, createdAt, expiresAt }, ownerName }) => html`<tr>
  <td><strong>${name}</strong><small>Created by ${ownerName}, ${moment(createdAt)}</small></td>
  <td>${describeExpiry(expiresAt)}</td>
  <td class="actions">
    <${Action} class="quiet" ask="Revoke “${name}”? Programs that use it lose access." run=${() => change("DELETE", `auth/tokens/${id}`)}>
      Revoke
    <//>
  </td>
</tr>`;

function Tokens({ user }) {
  const load = useLoad("auth/tokens");
  const { data: accounts = [user] } = useLoad(user.role === "OWNER" ? "site/users" : null);
  const [newToken, setNewToken] = useState();
  const createToken = async ({ name, lifetime }) =>
    setNewToken(
      await change("POST", "auth/tokens", { name, expiresInDays: Number(lifetime) || null }),
    );
  const getOwnerName = ({ userId }) =>
    formatUser(accounts.find(({ id }) => id === userId)?.name, userId);
  const addButton = html`<${FormButton} class="primary" label="Create a token" title="Create an API token" action="Create" submit=${createToken}>
    <${Field} label="Name" hint="The program that will use it."><input name="name" required /><//>
    <${Field} label="Expires after"><select name="lifetime">${options(LIFETIME_LABELS, 90)}</select><//>
  <//>`;
  function renderTokens(tokens) {
    if (!tokens.length) {
      return html`<${Empty} title="No tokens">A token lets a program use the API with your role.<//>`;
    }
    return html`
      ${
        tokens.some(({ id }) => id === newToken?.id) &&
        html`<div class="card">
          <${Field} label="New token" hint="Copy it now: it is not shown again.">
            <input readonly value=${newToken.token} onFocus=${(event) => event.target.select()} />
          <//>
        </div>`
      }
      <${Table} columns=${["Name", "Expiry", ""]}>
        ${tokens.map((token) => html`<${TokenRow} key=${token.id} token=${token} ownerName=${getOwnerName(token)} />`)}
      <//>
    `;
  }
  return html`<${Section} title="API tokens" actions=${addButton}>
    <${Loaded} load=${load}>${renderTokens}<//>
  <//>`;
}

export function OwnAccount() {
  const user = useUser();
  if (!user?.name) {
    return html`<${Empty} title="You are not signed in with an account">
      Passwords and API tokens belong to accounts.
    <//>`;
  }
  return html`
    <div class="card row">
      <p class="grow">Signed in as <strong>${user.name}</strong>, with the role ${ROLE_LABELS[user.role]}.</p>
      <${FormButton} label="Change password" title="Change your password" submit=${changePassword}>
        <${Field} label="Current password">
          <input name="currentPassword" type="password" required autocomplete="current-password" />
        <//>
        <${NewPasswordFields} label="New password" />
      <//>
    </div>
    <${Tokens} user=${user} />
  `;
}
