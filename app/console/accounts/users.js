// Adding, changing and removing local accounts.
import { call, change, useLoad } from "../shared/api.js";
import { moment } from "../shared/format.js";
import { Action, Field, FormButton, options } from "../shared/forms.js";
import { html } from "../shared/html.js";
import { Loaded, Section, Table } from "../shared/parts.js";
import { ROLE_LABELS, useUser } from "../shared/session.js";
import { OwnerForm } from "./owner.js";
import { NewPasswordFields, parseNewPassword } from "./passwords.js";

const ROLE_HINT =
  "Normal reads and acknowledges. Admin also changes the site. Owner also manages owners.";

const canManageRole = (user, role) => role !== "OWNER" || user.role === "OWNER";

function RoleField({ role }) {
  const user = useUser();
  const labels = Object.fromEntries(
    Object.entries(ROLE_LABELS).filter(([role]) => canManageRole(user, role)),
  );
  return html`<${Field} label="Role" hint=${ROLE_HINT}><select name="role">${options(labels, role)}</select><//>`;
}

function AccountRow({ account: { id, name, role, createdAt } }) {
  const user = useUser();
  const path = `site/users/${id}`;
  const setPassword = (values) => change("PATCH", path, { password: parseNewPassword(values) });
  const actions = html`
    <${FormButton} label="Change role" title="Role of ${name}" submit=${(values) => change("PATCH", path, values)}>
      <${RoleField} role=${role} />
    <//>
    <${FormButton} label="Set password" title="Password of ${name}" submit=${setPassword}>
      <p>This signs ${name} out everywhere.</p>
      <${NewPasswordFields} label="New password" />
    <//>
    <${Action} class="quiet" ask="Remove “${name}”? Their sessions and tokens stop working." run=${() => change("DELETE", path)}>
      Remove
    <//>
  `;
  return html`<tr>
    <td><strong>${name}</strong><small>Added ${moment(createdAt)}</small></td>
    <td>${ROLE_LABELS[role]}</td>
    <td class="actions">${canManageRole(user, role) && actions}</td>
  </tr>`;
}

/** Without accounts, the caller chooses their role by header, unless a gateway overrides it. */
async function createOwner(credentials) {
  await call("POST", "site/users", { ...credentials, role: "OWNER" }, { "X-User-Role": "OWNER" });
  await call("POST", "auth/login", credentials);
}

function renderAccounts(accounts) {
  if (!accounts.length) return html`<${OwnerForm} createOwner=${createOwner} />`;
  return html`<${Table} columns=${["Name", "Role", ""]}>
    ${accounts.map((account) => html`<${AccountRow} key=${account.id} account=${account} />`)}
  <//>`;
}

export function Users() {
  const load = useLoad("site/users", 30);
  const addAccount = ({ name, role, ...values }) =>
    change("POST", "site/users", { name, role, password: parseNewPassword(values) });
  const addButton = html`<${FormButton} class="primary" label="Add an account" title="Add an account" submit=${addAccount}>
    <${Field} label="Name"><input name="name" required autocomplete="off" autocapitalize="off" /><//>
    <${RoleField} role="NORMAL" />
    <${NewPasswordFields} />
  <//>`;
  return html`<${Section} title="Accounts" actions=${load.data?.length > 0 && addButton}>
    <${Loaded} load=${load}>${renderAccounts}<//>
  <//>`;
}
