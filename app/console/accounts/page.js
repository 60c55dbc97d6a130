// Accounts, the audit log, and the caller's own password and tokens.
import { html } from "../shared/html.js";
import { isAdmin, useUser } from "../shared/session.js";
import { TabbedPage } from "../shared/tabs.js";
import { AuditLog } from "./audit-log.js";
import { OwnAccount } from "./own-account.js";
import { Users } from "./users.js";

export function AccountsPage({ tab }) {
  const user = useUser();
  const tabs = {
    ...(isAdmin(user) && { users: ["Accounts", Users], audit: ["Audit log", AuditLog] }),
    own: ["My account", OwnAccount],
  };
  return html`<${TabbedPage} title="Accounts" basePath="accounts" tabs=${tabs} tab=${tab} />`;
}
