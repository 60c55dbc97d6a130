// Mutes a room or a sensor from now on, or ends its mute.
import { change } from "../shared/api.js";
import { moment } from "../shared/format.js";
import { Action, Field, FormButton, options } from "../shared/forms.js";
import { html } from "../shared/html.js";
import { Checkbox } from "../shared/list-fields.js";
import { useIsAdmin } from "../shared/session.js";

const DURATION_LABELS = { 1: "1 hour", 8: "8 hours", 24: "1 day", 168: "1 week" };
const HINTS = {
  room: "Its alarms are still recorded. Those still open at the end are sent then.",
  sensor: "Its alarms are still recorded, but nobody is told, even of critical ones.",
};

export function Mute({ kind, id, until }) {
  const isAdmin = useIsAdmin();
  const path = `site/mutes/${kind}s/${encodeURIComponent(id)}`;
  if (until) {
    return html`<span class="row">
      <span class="muted">Muted until ${moment(until)}</span>
      ${isAdmin && html`<${Action} run=${() => change("DELETE", path)}>Unmute ${kind}<//>`}
    </span>`;
  }
  if (!isAdmin) return null;
  const submit = ({ hours, includeCritical }) =>
    change("PUT", path, {
      until: new Date(Date.now() + hours * 3_600_000),
      ...(includeCritical && { includeCritical: true }),
    });
  return html`<${FormButton} label="Mute ${kind}" title="Mute this ${kind}" action="Mute" submit=${submit}>
    <${Field} label="For" hint=${HINTS[kind]}>
      <select name="hours">${options(DURATION_LABELS)}</select>
    <//>
    ${kind === "room" && html`<${Checkbox} name="includeCritical" label="Mute critical alarms too" />`}
  <//>`;
}
