// Who is told of alarms, and when.
import { html } from "../shared/html.js";
import { TabbedPage } from "../shared/tabs.js";
import { Heartbeat } from "./heartbeat.js";
import { Mutes } from "./mutes.js";
import { Receivers } from "./receivers.js";
import { Routes } from "./routes.js";

const TABS = {
  receivers: ["Receivers", () => html`<${Receivers} /><${Heartbeat} />`],
  routes: ["Routes", Routes],
  mutes: ["Mutes", Mutes],
};

export const NotificationsPage = ({ tab }) =>
  html`<${TabbedPage} title="Notifications" basePath="notifications" tabs=${TABS} tab=${tab} />`;
