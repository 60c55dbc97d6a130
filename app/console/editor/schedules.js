// The weekly ranges in which a flow runs.
import { useLoad } from "../shared/api.js";
import { words } from "../shared/format.js";
import { options } from "../shared/forms.js";
import { html } from "../shared/html.js";

const DAYS = ["MONDAY", "TUESDAY", "WEDNESDAY", "THURSDAY", "FRIDAY", "SATURDAY", "SUNDAY"];
const DAY_LABELS = {
  ...Object.fromEntries(DAYS.map((day) => [day, words(day).slice(0, 3)])),
  WEEKDAYS: "Mon–Fri",
  WEEKEND: "Sat, Sun",
  HOLIDAY: "Holidays",
};

function Range({ range, set, remove }) {
  // A time input has no 24:00.
  const setEnd = ({ target: { value } }) =>
    set({ endTime: value === "00:00" ? "24:00:00" : value });
  return html`<div class="row inline schedule">
    <select
      aria-label="Day"
      value=${range.dayOfWeek}
      onInput=${(event) => set({ dayOfWeek: event.target.value })}
    >
      ${options(DAY_LABELS)}
    </select>
    <input
      type="time"
      aria-label="From"
      value=${range.startTime}
      onInput=${(event) => set({ startTime: event.target.value })}
    />
    <input type="time" aria-label="Until" value=${range.endTime.replace("24:00:00", "00:00")} onInput=${setEnd} />
    <button type="button" class="quiet" aria-label="Remove range" onClick=${remove}>✕</button>
  </div>`;
}

export function Schedules({ schedules, set }) {
  const timezone = useLoad("site/settings").data?.timezone;
  function add() {
    const last = schedules.at(-1) ?? { dayOfWeek: "SUNDAY", startTime: "09:00", endTime: "18:00" };
    set([...schedules, { ...last, dayOfWeek: DAYS[(DAYS.indexOf(last.dayOfWeek) + 1) % 7] }]);
  }
  return html`
    <h3>Schedule</h3>
    <p class="muted">
      ${
        schedules.length
          ? html`In the site's time zone, <a href="#/setup/settings">${timezone}</a>. A range that ends before it starts runs past midnight.`
          : "It runs at all times."
      }
    </p>
    ${schedules.map(
      (range, index) => html`<${Range}
        range=${range}
        set=${(values) => set(schedules.with(index, { ...range, ...values }))}
        remove=${() => set(schedules.toSpliced(index, 1))}
      />`,
    )}
    <button type="button" onClick=${add}>Add a time range</button>
  `;
}
