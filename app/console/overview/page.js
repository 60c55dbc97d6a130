// The site at a glance.
import { useLoad } from "../shared/api.js";
import { Boundary } from "../shared/boundary.js";
import { html } from "../shared/html.js";
import { Page } from "../shared/parts.js";
import { Factories } from "./factories.js";
import { Pipeline } from "./pipeline.js";
import { Rooms } from "./rooms.js";

export function OverviewPage() {
  const { data, error, isExpired } = useLoad("site/health", 3);
  const health = error || isExpired ? undefined : data;
  return html`<${Page} title="Overview">
    <${Boundary}><${Pipeline} health=${health} hasFailed=${!!error} /><//>
    <${Boundary}><${Rooms} isVerified=${!!health?.isProgressing} /><//>
    <${Boundary}><${Factories} /><//>
  <//>`;
}
