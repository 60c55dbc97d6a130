// The pieces that every page is made of.
import { toChildArray } from "preact";
import { useEffect, useState } from "preact/hooks";
import { Boundary, renderGuarded } from "./boundary.js";
import { describeError } from "./errors.js";
import { ago, moment } from "./format.js";
import { html } from "./html.js";

export function Page({ title, back, actions, children }) {
  useEffect(() => {
    document.title = `${title} · sitewatch`;
  }, [title]);
  return html`
    <div class="heading">
      <div>${back && html`<a href=${back.href}>← ${back.name}</a>`}<h1>${title}</h1></div>
      <div class="row">${actions}</div>
    </div>
    ${children}
  `;
}

export const Section = ({ title, actions, children }) => html`
  <section aria-label=${title}>
    <div class="heading"><h2>${title}</h2><div class="row">${actions}</div></div>
    <${Boundary}>${children}<//>
  </section>
`;

export const Badge = ({ tone = "", title, children }) =>
  html`<span class="badge ${tone}" title=${title}>${children}</span>`;

export const Ago = ({ at }) => html`<time title=${moment(at)}>${ago(at)}</time>`;

export const Empty = ({ title, children }) => html`
  <div class="empty"><strong>${title}</strong><p>${children}</p></div>
`;

export const Table = ({ columns, children }) => html`
  <div class="card table">
    <table>
      <thead><tr>${columns.map((name) => html`<th>${name}</th>`)}</tr></thead>
      <tbody>
        ${toChildArray(children).map((row) => html`<${Boundary} key=${row.key} tag="tr">${row}<//>`)}
      </tbody>
    </table>
  </div>
`;

function getAdvice(error) {
  const { status } = error;
  if (status === 401) return "The API needs a token. Sign in with the button at the top right.";
  const said = describeError(error);
  if (status === 403) return `${said} Sign in as another user with the button at the top right.`;
  if (status === 404) return html`${said} <a href="#/">Go to the overview</a>`;
  return `${said} Check that the worker and its servers are running; this page keeps trying.`;
}

/** Shows `children(data, outdated)` of a `useLoad`, or why it cannot. */
export function Loaded({ load: { data, error, at, isExpired, reload }, children }) {
  const outdated = !!(error || isExpired);
  return html`
    ${
      error &&
      html`<div class="notice bad row" role="alert">
      <p>
        <strong>${at ? `Out of date: last updated ${ago(at)}.` : "Could not load this."}</strong>
        ${" "}${getAdvice(error)}
      </p>
      <button onClick=${reload}>Try again</button>
    </div>`
    }
    ${at && html`<div class="stack ${outdated ? "outdated" : ""}">${renderGuarded(() => children(data, outdated))}</div>`}
    ${!at && !error && html`<p class="empty loading">Loading…</p>`}
  `;
}

/** The buttons that move `offset` through `total` items in pages of `size`. */
export function Pager({ offset, size, total, setOffset }) {
  if (total <= size) return null;
  return html`<div class="row pager">
    <button disabled=${offset === 0} onClick=${() => setOffset(offset - size)}>Previous</button>
    <span>${offset + 1}–${Math.min(offset + size, total)} of ${total}</span>
    <button disabled=${offset + size >= total} onClick=${() => setOffset(offset + size)}>Next</button>
  </div>`;
}

/** Returns a page of `items`, and its `Pager`. */
export function usePages(items, size) {
  const [requestedOffset, setOffset] = useState(0);
  const total = items.length;
  const offset = Math.min(requestedOffset, Math.max(Math.ceil(total / size) - 1, 0) * size);
  return [
    items.slice(offset, offset + size),
    html`<${Pager} ...${{ offset, size, total, setOffset }} />`,
  ];
}

/** Returns a test of whether any of some values holds what was typed, and the search box. */
export function useSearch(label) {
  const [text, setText] = useState("");
  const wanted = text.trim().toLowerCase();
  const box = html`<input
    type="search"
    aria-label=${label}
    placeholder=${label}
    onInput=${(event) => setText(event.target.value)}
  />`;
  return [(...values) => values.join("\n").toLowerCase().includes(wanted), box];
}
