// Messages that were refused, with their reasons.
import { useLoad } from "./shared/api.js";
import { renderRows } from "./shared/boundary.js";
import { sentence, words } from "./shared/format.js";
import { html } from "./shared/html.js";
import { Ago, Badge, Empty, Loaded, Page } from "./shared/parts.js";

const LIMIT = 100;

const Letter = ({ letter }) => html`<details class="card letter">
  <summary>
    <${Badge} tone="warn">${words(letter.reason)}<//>
    <span class="grow">${sentence(letter.detail)}<code>${letter.topic}</code></span>
    <span class="muted">Building ${letter.buildingId} · <${Ago} at=${letter.receivedAt} /></span>
  </summary>
  <pre>${letter.payload || "(empty)"}</pre>
  ${letter.isTruncated && html`<p class="notice">Only the beginning of this long message is shown.</p>`}
  <p><small>Id ${letter.id}</small></p>
</details>`;

export function DeadLettersPage() {
  const list = (letters) =>
    letters.length
      ? html`<div class="stack tight">
          ${renderRows(
            letters,
            (letter) => letter.id,
            (letter) => html`<${Letter} letter=${letter} />`,
          )}
        </div>`
      : html`<${Empty} title="No message has been refused">
          If a sensor is missing all the same, check the topics of its
          ${" "}<a href="#/setup/brokers">broker</a>.
        <//>`;
  return html`<${Page} title="Dead letters">
    <p class="muted">
      The newest ${LIMIT} messages that could not be used, each with its reason.
    </p>
    <${Loaded} load=${useLoad(`site/dead-letters?limit=${LIMIT}`, 10)}>${list}<//>
  <//>`;
}
