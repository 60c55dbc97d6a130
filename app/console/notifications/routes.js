// The notification routes, in the order in which they are tried.
import { useLoad } from "../shared/api.js";
import { renderRows } from "../shared/boundary.js";
import { words } from "../shared/format.js";
import { Action } from "../shared/forms.js";
import { html } from "../shared/html.js";
import { Loaded, Section } from "../shared/parts.js";
import { omitEmpty, useListEditor } from "./list-editor.js";
import { parseRoute, RouteFields, TEXT_FILTER_LABELS } from "./route-form.js";

const FILTER_LABELS = {
  severity: "Severity",
  rooms: "Rooms",
  types: "Kinds",
  flows: "Rules",
  schedules: "Times",
  ...TEXT_FILTER_LABELS,
};

const formatTime = (time) => time.slice(0, 5);
const matchesEveryAlarm = ({ match = {} }) => !Object.keys(omitEmpty(match)).length;
/** No route after such a route is ever tried. */
const isCatchAll = (route) => matchesEveryAlarm(route) && !route.continue;

function describeMatch(route, { rooms, flowChoices }) {
  if (matchesEveryAlarm(route)) return "Every alarm";
  const formatters = {
    rooms: (roomId) => rooms.find((room) => room.roomId === roomId)?.name ?? roomId,
    flows: (flowKey) => new Map(flowChoices).get(flowKey) ?? flowKey,
    types: words,
    schedules: ({ dayOfWeek, startTime, endTime }) =>
      `${words(dayOfWeek)} ${formatTime(startTime)}–${formatTime(endTime)}`,
  };
  return Object.entries(omitEmpty(route.match))
    .map(
      ([name, values]) =>
        `${FILTER_LABELS[name]}: ${values.map(formatters[name] ?? String).join(", ")}`,
    )
    .join(" · ");
}

function describeDelivery({ receivers, digestAt, repeatAfter, escalate = [], ...route }) {
  return [
    `Tell ${receivers.join(", ") || "nobody"}${digestAt ? ` once a day at ${formatTime(digestAt)}` : ""}.`,
    repeatAfter && (repeatAfter === "never" ? "No reminders." : `Remind every ${repeatAfter}.`),
    ...escalate.map(
      (step) => `If not acknowledged within ${step.after}, tell ${step.receivers.join(", ")}.`,
    ),
    route.continue && "The routes below are tried too.",
  ]
    .filter(Boolean)
    .join(" ");
}

/** Inserts `route` before the first catch-all route, after which it would never be tried. */
function addRoute(routes, route) {
  const index = routes.findIndex(isCatchAll);
  return routes.toSpliced(index < 0 ? routes.length : index, 0, route);
}

function RouteList({ routes, version, site }) {
  const { saveItems, editItem } = useListEditor({
    path: "site/notifications/routes",
    title: "Route",
    items: routes,
    version,
    renderFields: (route) => html`<${RouteFields} route=${route} site=${site} />`,
    parseItem: parseRoute,
    addItem: addRoute,
  });
  const moveUp = (index) =>
    saveItems(routes.toSpliced(index - 1, 2, routes[index], routes[index - 1]));
  const renderRoute = ([index, route]) => html`<li>
    <div class="grow">
      <strong>${index + 1}. ${describeMatch(route, site)}</strong>
      <p class="muted">${describeDelivery(route)}</p>
      ${routes.slice(0, index).some(isCatchAll) && html`<p class="fault">Never used: a route above takes every alarm.</p>`}
    </div>
    <div class="row">
      ${index > 0 && html`<${Action} run=${() => moveUp(index)}>Move up<//>`}
      <button onClick=${() => editItem(index)}>Edit</button>
      <${Action} class="quiet" ask="Delete route ${index + 1}?" run=${() => saveItems(routes.toSpliced(index, 1))}>Delete<//>
    </div>
  </li>`;
  const addButton = html`<button class="primary" onClick=${() => editItem()}>Add a route</button>`;
  return html`<${Section} title="Routes" actions=${addButton}>
    <p class="muted">The first route that matches an alarm decides who is told. An alarm that matches none goes to every receiver.</p>
    ${routes.length > 0 && html`<ul class="card list">${renderRows([...routes.entries()], ([index]) => index, renderRoute, "li")}</ul>`}
  <//>`;
}

function renderRoutes([{ receivers, routes, routesVersion }, rooms, rules, flows, { timezone }]) {
  const site = {
    rooms,
    timezone,
    receiverNames: receivers.filter(({ source }) => source === "site").map(({ name }) => name),
    flowChoices: [
      ...rules.map((rule) => [rule.id, rule.title]),
      ...flows.map((flow) => [flow.flowKey, flow.flowName]),
    ],
  };
  return html`<${RouteList} routes=${routes} version=${routesVersion} site=${site} />`;
}

export function Routes() {
  const load = useLoad(
    ["site/notifications", "site/rooms", "site/rules", "site/flows", "site/settings"],
    30,
  );
  return html`<${Loaded} load=${load}>${renderRoutes}<//>`;
}
