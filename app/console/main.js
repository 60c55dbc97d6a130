// The frame around the pages, and which page an address shows.
import { render } from "preact";
import { useEffect, useRef, useState } from "preact/hooks";
import { AdminOnlyPage, canOpenPath, SignedOutPage } from "./accounts/access.js";
import { WelcomePage } from "./accounts/owner.js";
import { SignIn } from "./accounts/sign-in.js";
import { OverviewPage } from "./overview/page.js";
import { useLoad } from "./shared/api.js";
import { Boundary } from "./shared/boundary.js";
import { DialogHost } from "./shared/dialogs.js";
import { announce, useEvent } from "./shared/events.js";
import { html } from "./shared/html.js";
import { Empty, Page } from "./shared/parts.js";
import { UserContext } from "./shared/session.js";

const SECTIONS = {
  "": "Overview",
  alarms: "Alarms",
  reports: "Reports",
  notifications: "Notifications",
  setup: "Set-up",
  accounts: "Accounts",
  "dead-letters": "Dead letters",
};
const ROUTES = [
  [/^$/, OverviewPage],
  [/^rooms\/(?<roomId>\d+)$/, loadOnDemand("./room/page.js", "RoomPage")],
  [
    /^rooms\/(?<roomId>\d+)\/flows\/(new(\/(?<templateId>\d+))?|(?<flowId>\d+))$/,
    loadOnDemand("./editor/page.js", "EditorPage"),
  ],
  [/^alarms$/, loadOnDemand("./alarms/page.js", "AlarmsPage")],
  [/^reports$/, loadOnDemand("./reports/page.js", "ReportsPage")],
  [
    /^notifications(\/(?<tab>receivers|routes|mutes))?$/,
    loadOnDemand("./notifications/page.js", "NotificationsPage"),
  ],
  [/^accounts(\/(?<tab>users|audit|own))?$/, loadOnDemand("./accounts/page.js", "AccountsPage")],
  [/^setup(\/(?<tab>[a-z]+))?$/, loadOnDemand("./setup/page.js", "SetupPage")],
  [/^sensors\/(?<encodedId>.+)$/, loadOnDemand("./sensors/page.js", "SensorPage")],
  [
    /^rules\/(new(\/(?<templateKey>[\w-]+))?|edit\/(?<encodedId>.+))$/,
    loadOnDemand("./rules/page.js", "RulePage"),
  ],
  [/^dead-letters$/, loadOnDemand("./dead-letters.js", "DeadLettersPage")],
  [/^welcome\/(?<code>[\w-]+)$/, WelcomePage],
  [/^/, NotFound],
];
const TOAST_MS = 6000;
const SESSION_REFRESH_SECONDS = 60;

/** `pageKey` changes with the page and with the record in `query.id`, but not with a filter. */
function parseLocation() {
  const [, path, search] = /^#?\/?([^?]*)(.*)$/s.exec(location.hash);
  const query = Object.fromEntries(new URLSearchParams(search));
  return { path, query, pageKey: `${path}?${query.id}` };
}

function NotFound() {
  return html`<${Page} title="No such page">
    <${Empty} title="Nothing is at this address"><a href="#/">Go to the overview</a><//>
  <//>`;
}

/** Returns the component `name` of the module at `path`, which the overview need not wait for. */
function loadOnDemand(path, name) {
  let LoadedPage;
  return function OnDemandPage(props) {
    const [hasFailed, setFailed] = useState();
    useEffect(() => {
      import(path).then(
        (module) => {
          LoadedPage = module[name];
          setFailed(false);
        },
        () => setFailed(true),
      );
    }, []);
    if (hasFailed) return html`<${Empty} title="This page could not be loaded">Reload it.<//>`;
    return LoadedPage && html`<${LoadedPage} ...${props} />`;
  };
}

function Toast() {
  const [toast, setToast] = useState();
  useEvent("toast", (event) => setToast(event.detail));
  useEffect(() => {
    const timer = setTimeout(() => setToast(), TOAST_MS);
    return () => clearTimeout(timer);
  }, [toast]);
  return html`<div role="status">
    ${toast && html`<p class="toast ${toast.tone}">${toast.text}</p>`}
  </div>`;
}

/** Shows the page for `path`, unless the `session` load says that the caller cannot use it. */
function CurrentPage({ path, query, session }) {
  const [pattern, Shown] = ROUTES.find(([pattern]) => pattern.test(path));
  const user = session.data?.user;
  if (!user && Shown !== WelcomePage) {
    if (!session.error) return null;
    if (session.error.status === 401) return html`<${SignedOutPage} />`;
  }
  if (user && !canOpenPath(user, path)) return html`<${AdminOnlyPage} />`;
  return html`<${Shown} query=${query} ...${pattern.exec(path).groups} />`;
}

function Console() {
  const [{ path, query, pageKey }, setLocation] = useState(parseLocation);
  const session = useLoad("auth/session", SESSION_REFRESH_SECONDS);
  const user = session.data?.user;
  const main = useRef();
  useEvent("hashchange", (event) => {
    if (!announce("leaving")) return history.pushState(null, "", event.oldURL);
    const nextLocation = parseLocation();
    setLocation(nextLocation);
    if (nextLocation.pageKey === pageKey) return;
    main.current.focus({ preventScroll: true });
    scrollTo(0, 0);
  });
  const section = path
    .split("/")[0]
    .replace("rooms", "")
    .replace(/sensors|rules/, "setup");
  return html`<${UserContext.Provider} value=${user}>
    <button class="skip" onClick=${() => main.current.focus()}>Skip to content</button>
    <header class="top">
      <a class="brand" href="#/"><img src="console/icon.svg" alt="" />sitewatch</a>
      <nav aria-label="Main">
        ${Object.entries(SECTIONS)
          .filter(([to]) => canOpenPath(user, to))
          .map(([to, name]) => html`<a href="#/${to}" aria-current=${to === section}>${name}</a>`)}
      </nav>
      ${section !== "welcome" && html`<${SignIn} />`}
    </header>
    <main ref=${main} tabindex="-1">
      <${Boundary} key=${pageKey}><${CurrentPage} ...${{ path, query, session }} /><//>
    </main>
    <${DialogHost} key=${pageKey} />
    <${Toast} />
  <//>`;
}

render(html`<${Console} />`, document.body);
