// The pages that each role is offered. The API enforces the same limits.
import { html } from "../shared/html.js";
import { Empty, Page } from "../shared/parts.js";
import { isAdmin } from "../shared/session.js";

const ADMIN_PATH = /^(setup|rules|notifications|dead-letters|rooms\/\d+\/flows)(\/|$)/;

export const canOpenPath = (user, path) => isAdmin(user) || !ADMIN_PATH.test(path);

export const AdminOnlyPage = () => html`<${Page} title="Admins only">
  <${Empty} title="This page is for admins">
    Your role can see rooms, alarms and reports, and acknowledge alarms.${" "}
    <a href="#/">Go to the overview</a>
  <//>
<//>`;

export const SignedOutPage = () => html`<${Page} title="Signed out">
  <${Empty} title="Sign in to see this page">Use the button at the top right.<//>
<//>`;
