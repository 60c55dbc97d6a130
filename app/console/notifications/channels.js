// The fields of each kind of receiver, and the URL that they stand for.
import { Field, NumberInput, numberOrNull, options } from "../shared/forms.js";
import { html } from "../shared/html.js";
import { buildQuery } from "../shared/query.js";

const ENCRYPTION_LABELS = { starttls: "STARTTLS", ssl: "TLS", insecure: "None" };

const renderEmailFields = () => html`
  <${Field} label="Send to"><input name="recipient" type="email" required /><//>
  <${Field} label="Send from"><input name="sender" type="email" required /><//>
  <${Field} label="Mail server">
    <input name="host" required pattern=" *[A-Za-z0-9.\\-]+ *" placeholder="mail.example.org" />
  <//>
  <div class="pair">
    <${Field} label="Port">
      <${NumberInput} name="port" required defaultValue=${587} min=${1} max=${65535} integer />
    <//>
    <${Field} label="Encryption"><select name="mode">${options(ENCRYPTION_LABELS)}</select><//>
    <${Field} label="User"><input name="user" autocomplete="off" /><//>
    <${Field} label="Password"><input name="password" type="password" autocomplete="new-password" /><//>
  </div>
`;

function buildEmailUrl({ recipient, sender, host, port, mode, user, password }) {
  const scheme = mode === "insecure" ? "mailto" : "mailtos";
  const credentials = user && `${encodeURIComponent(user.trim())}:${encodeURIComponent(password)}@`;
  const query = buildQuery({ to: recipient, from: sender, smtp: host.trim(), mode });
  return `${scheme}://${credentials}${host.trim()}:${numberOrNull(port)}?${query}`;
}

const renderTelegramFields = () => html`
  <${Field} label="Bot token" hint="From @BotFather. Add the bot to the chat.">
    <input name="botToken" required autocomplete="off" />
  <//>
  <${Field} label="Chat id"><input name="chatId" required /><//>
`;

const renderUrlField = (hint) => html`<${Field} label="Address" hint=${hint}>
  <input name="url" required autocomplete="off" spellcheck=${false} />
<//>`;

export const CHANNELS = {
  email: { label: "E-mail", renderFields: renderEmailFields, buildUrl: buildEmailUrl },
  chat: {
    label: "Slack, Teams, Discord or Google Chat",
    renderFields: () => renderUrlField("The https:// address of the chat's incoming webhook."),
    buildUrl: ({ url }) => url,
  },
  telegram: {
    label: "Telegram",
    renderFields: renderTelegramFields,
    buildUrl: ({ botToken, chatId }) => `tgram://${botToken.trim()}/${chatId.trim()}`,
  },
  webhook: {
    label: "A program (webhook)",
    renderFields: () => renderUrlField("It gets each opening and clearing as JSON."),
    buildUrl: ({ url }) => url,
  },
  other: {
    label: "ntfy, SMS or another service",
    renderFields: () =>
      renderUrlField("An Apprise address, such as ntfys://host/topic?mode=private."),
    buildUrl: ({ url }) => url,
  },
};
