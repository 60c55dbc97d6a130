// The audit log: who changed what, newest first.
import { useState } from "preact/hooks";
import { useLoad } from "../shared/api.js";
import { renderRows } from "../shared/boundary.js";
import { moment, words } from "../shared/format.js";
import { options } from "../shared/forms.js";
import { html } from "../shared/html.js";
import { Empty, Loaded, Section } from "../shared/parts.js";
import { buildQuery } from "../shared/query.js";
import { formatUser } from "../shared/session.js";

const ENTRIES_PER_PAGE = 50;

const describeAction = (action) => words(action.replace(/^(put|patch)_/, "save_"));
const describeActor = ({ userName, userId }) =>
  userName || userId ? formatUser(userName, userId) : "not signed in";

/** Returns the id in `target`, such as "12" in "PUT /api/site/rooms/12", and a name in `details`. */
function describeSubject({ target, details }) {
  const [, identifier] =
    target.match(/\/(?:rooms|sensors|receivers|rules|users|factories)\/([^/]+)/) ?? [];
  const label = details?.name ?? details?.title ?? details?.flowName ?? details?.note;
  return [identifier, label].filter((text) => typeof text === "string").join(" · ");
}

const renderEntry = (entry) => html`<details class="card audit-entry">
  <summary>
    <span class="grow">
      <strong>${describeAction(entry.action)}</strong> <span class="muted">${describeSubject(entry)}</span>
    </span>
    <span>${describeActor(entry)}</span>
    <span class="muted">${moment(entry.at)}</span>
  </summary>
  <div class="stack tight">
    <code>${entry.target}</code>
    ${entry.address && html`<small>From ${entry.address}</small>`}
    ${entry.details && html`<pre>${JSON.stringify(entry.details, null, 2)}</pre>`}
  </div>
</details>`;

export function AuditLog() {
  const [{ userId, lastDay, offset = 0 }, setFilter] = useState({});
  const { data: accounts = [] } = useLoad("site/users");
  const until = lastDay && new Date(`${lastDay}T23:59:59.999`).toJSON();
  // One more entry than is shown reveals whether there is a next page.
  const load = useLoad(
    `site/audit?${buildQuery({ userId, until, offset, limit: ENTRIES_PER_PAGE + 1 })}`,
  );
  const turnPage = (pageCount) =>
    setFilter({ userId, lastDay, offset: offset + pageCount * ENTRIES_PER_PAGE });
  const filters = html`
    <select aria-label="User" onInput=${(event) => setFilter({ lastDay, userId: event.target.value })}>
      <option value="">All users</option>
      ${options(Object.fromEntries(accounts.map(({ id, name }) => [id, name])), userId)}
    </select>
    <label class="row">
      Up to <input type="date" onInput=${(event) => setFilter({ userId, lastDay: event.target.value })} />
    </label>
  `;
  function renderEntries(entries) {
    if (!entries.length)
      return html`<${Empty} title="No entries">Every change is recorded here.<//>`;
    return html`<div class="stack tight">
      ${renderRows(entries.slice(0, ENTRIES_PER_PAGE), (entry) => entry.id, renderEntry)}
    </div>`;
  }
  return html`<${Section} title="Audit log" actions=${filters}>
    <${Loaded} load=${load}>${renderEntries}<//>
    <div class="row pager">
      <button disabled=${!offset} onClick=${() => turnPage(-1)}>Newer</button>
      <button disabled=${!(load.data?.length > ENTRIES_PER_PAGE)} onClick=${() => turnPage(1)}>Older</button>
    </div>
  <//>`;
}
