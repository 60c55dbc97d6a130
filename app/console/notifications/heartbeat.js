// The outside monitor that raises an alarm when sitewatch itself stops.
import { change, useLoad } from "../shared/api.js";
import { Action, Field, FormButton } from "../shared/forms.js";
import { html } from "../shared/html.js";
import { Loaded, Section } from "../shared/parts.js";

const HEARTBEAT_PATH = "site/notifications/heartbeat";

const renderHeartbeat = ({ heartbeat }) => html`<div class="card row">
  <p class="grow">
    ${
      heartbeat
        ? "An outside monitor is called each minute while readings are being processed."
        : "If sitewatch itself stops, nobody is told. An outside monitor can notice that."
    }
  </p>
  <${FormButton}
    label=${heartbeat ? "Change the monitor" : "Add a monitor"}
    title="Outside monitor"
    submit=${({ url }) => change("PUT", HEARTBEAT_PATH, { url })}
  >
    <${Field} label="Address" hint="A monitor that raises an alarm when the calls stop.">
      <input name="url" required placeholder="https://" autocomplete="off" />
    <//>
  <//>
  ${
    heartbeat &&
    html`<${Action} class="quiet" ask="Stop calling the monitor?" run=${() => change("DELETE", HEARTBEAT_PATH)}>
      Remove
    <//>`
  }
</div>`;

export const Heartbeat = () => html`<${Section} title="Heartbeat">
  <${Loaded} load=${useLoad("site/notifications")}>${renderHeartbeat}<//>
<//>`;
