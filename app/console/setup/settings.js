// The site's time zone and holidays, which schedules follow.
import { useState } from "preact/hooks";
import { change, getVersion, useLoad } from "../shared/api.js";
import { Action, Field, FormButton } from "../shared/forms.js";
import { html } from "../shared/html.js";
import { RowsField } from "../shared/list-fields.js";
import { Loaded, Section } from "../shared/parts.js";
import { Select, SelectField } from "./fields.js";

const SETTINGS_PATH = "site/settings";
const BROWSER_TIME_ZONE = Intl.DateTimeFormat().resolvedOptions().timeZone;
const COUNTRY_NAMES = new Intl.DisplayNames("en", { type: "region" });
const DATE_FORMAT = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeZone: "UTC" });

const getCountryName = (code) => (code.length === 2 ? COUNTRY_NAMES.of(code) : code);

export function TimeZone({ settings }) {
  const version = getVersion(settings);
  const saveTimeZone = ({ timezone }, version) =>
    change("PATCH", SETTINGS_PATH, { timezone }, { version });
  const choices = [...new Set(["UTC", ...Intl.supportedValuesOf("timeZone")])].map((name) => [
    name,
    name.replaceAll("_", " "),
  ]);
  return html`<div class="card heading">
    <p>Schedules and reports follow the time zone <strong>${settings.timezone}</strong>.</p>
    <div class="row">
      ${
        settings.timezone !== BROWSER_TIME_ZONE &&
        html`<${Action} run=${() => saveTimeZone({ timezone: BROWSER_TIME_ZONE }, version)}>Use ${BROWSER_TIME_ZONE}<//>`
      }
      <${FormButton} label="Change the time zone" title="Change the time zone" version=${version} submit=${saveTimeZone}>
        <${SelectField} label="Time zone" name="timezone" choices=${choices} defaultValue=${settings.timezone} />
      <//>
    </div>
  </div>`;
}

function HolidayFields({ holidays }) {
  const regions = useLoad(`${SETTINGS_PATH}/holiday-regions`).data ?? {};
  const [country, setCountry] = useState(holidays.country ?? "");
  const countryChoices = [...new Set([...Object.keys(regions), country])]
    .filter(Boolean)
    .map((code) => [code, getCountryName(code)])
    .sort(([, a], [, b]) => a.localeCompare(b));
  const renderDate = (row, updateRow) => html`<${Field} label="Date">
    <input type="date" required value=${row.date} onInput=${(event) => updateRow({ date: event.target.value })} />
  <//>`;
  return html`
    <${Field} label="Public holidays of">
      <${Select} name="country" choices=${[["", "No country"], ...countryChoices]} value=${country} onValue=${setCountry} />
    <//>
    <${SelectField}
      key=${country}
      label="State or region"
      name="subdivision"
      defaultValue=${country === holidays.country ? holidays.subdivision : ""}
      choices=${[["", "The whole country"], ...(regions[country] ?? []).map((code) => [code, code])]}
    />
    <${RowsField}
      name="dates"
      noun="holiday"
      defaultValue=${holidays.dates.map((date) => ({ date }))}
      newRow=${{ date: "" }}
      renderRow=${renderDate}
    />
  `;
}

function Holidays({ settings, upcomingDates }) {
  const { country, subdivision } = settings.holidays;
  function saveHolidays(values, version) {
    const holidays = {
      country: values.country || null,
      subdivision: values.subdivision || null,
      dates: [...new Set(JSON.parse(values.dates).map((row) => row.date))].sort(),
    };
    return change("PATCH", SETTINGS_PATH, { holidays }, { version });
  }
  const region = country && [getCountryName(country), subdivision].filter(Boolean).join(", ");
  const dates = upcomingDates.map((date) => DATE_FORMAT.format(new Date(date)));
  return html`<div class="card stack">
    <div class="heading">
      <p>${region ? html`The public holidays of <strong>${region}</strong> apply.` : "No public holidays apply."}</p>
      <${FormButton} label="Change the holidays" title="Change the holidays" version=${getVersion(settings)} submit=${saveHolidays}>
        <${HolidayFields} holidays=${settings.holidays} />
      <//>
    </div>
    <p class="muted">On a holiday, a schedule's holiday ranges apply and its weekday ranges do not.</p>
    ${dates.length > 0 && html`<p>In the next 12 months: ${dates.join(" · ")}</p>`}
  </div>`;
}

export function Settings() {
  const load = useLoad([SETTINGS_PATH, `${SETTINGS_PATH}/upcoming-holidays`], 30);
  const renderSettings = ([settings, upcomingDates]) =>
    html`<${TimeZone} settings=${settings} /><${Holidays} ...${{ settings, upcomingDates }} />`;
  return html`<${Section} title="Time zone and holidays"><${Loaded} load=${load}>${renderSettings}<//><//>`;
}
