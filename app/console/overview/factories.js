// Factories, the lowest Safety Score first. A site that has none sees nothing of this.
import { useLoad } from "../shared/api.js";
import { renderRows } from "../shared/boundary.js";
import { Causes } from "../shared/causes.js";
import { Chart } from "../shared/chart.js";
import { exact, seconds, words } from "../shared/format.js";
import { html } from "../shared/html.js";
import { Ago, Badge, Loaded, Section, usePages } from "../shared/parts.js";

const FACTORIES_PER_PAGE = 4;
const GRAPH_ITEMS = 72;
const TONES = { safe: "good", warning: "warn", danger: "bad" };

function Graph({ id }) {
  const { data, error } = useLoad(`site/factories/${id}/graphs?limit=${GRAPH_ITEMS}`, 30);
  const scored = data?.filter((item) => item.risk.score) ?? [];
  if (error) return html`<p class="notice warn">There is no graph: ${error.message}.</p>`;
  if (!scored.length) return html`<p class="empty">The graph gets a point every 5 minutes.</p>`;
  const line = (label, figure) => ({
    label,
    points: scored.map((item) => [seconds(item.bucket_start), item.risk.score[figure]]),
  });
  const now = Date.now() / 1000;
  return html`<${Chart}
    label="Safety Score of ${id} by 5 minutes"
    lines=${[line("Mean", "mean"), line("Lowest", "min")]}
    period=${[Math.min(seconds(scored[0].bucket_start), now - 3600), now]}
    bounds=${[0, 100]}
    version=${data}
  />`;
}

function Factory({ factory, outdated }) {
  const { factory_id: id, risk: served, last_known: old, last_factory_state_at: readAt } = factory;
  const risk = outdated ? null : served;
  const last = served ?? old.risk;
  return html`<article class="card factory" aria-label=${id}>
    <div class="stack">
      <div class="heading">
        <h3>${id}</h3>
        <${Badge} tone=${risk ? TONES[risk.level] : "warn"}>${words(risk?.level ?? "unknown")}<//>
      </div>
      <p>
        <strong class="score">${risk ? exact(risk.score) : "–"}</strong>
        <span class="muted"> Safety Score of 100</span>
      </p>
      ${risk && html`<${Causes} causes=${risk.top_causes} state=${factory.factory_state} />`}
      <small>
        ${
          last
            ? html`Scored ${!risk && `${exact(last.score)} `}<${Ago} at=${seconds(last.calculated_at)} />`
            : "Not scored yet. That takes a message, or a minute."
        }
        ${" · "}${readAt ? html`Last readings <${Ago} at=${seconds(readAt)} />` : "No readings yet"}
      </small>
    </div>
    <div><${Graph} id=${id} /></div>
  </article>`;
}

export function Factories() {
  const load = useLoad("site/factories", 5);
  const score = (factory) => factory.risk?.score ?? -1;
  const sorted = load.data?.toSorted((a, b) => score(a) - score(b)) ?? [];
  const [shown, pager] = usePages(sorted, FACTORIES_PER_PAGE);
  if (!sorted.length && !load.error) return null;
  const cards = (_, outdated) =>
    renderRows(
      shown,
      (factory) => factory.factory_id,
      (factory) => html`<${Factory} ...${{ factory, outdated }} />`,
    );
  return html`<${Section} title="Factories"><${Loaded} load=${load}>${cards}<//>${pager}<//>`;
}
