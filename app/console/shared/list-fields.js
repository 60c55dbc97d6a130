// Form fields whose value is a list. A `Form` receives it as JSON text under the field's `name`.
import { useState } from "preact/hooks";
import { html } from "./html.js";
import { useSearch } from "./parts.js";

const SEARCH_THRESHOLD = 10;
const MAX_SHOWN_CHOICES = 100;

/** Splits comma-separated `text` into its trimmed, non-empty items. */
export const splitList = (text) =>
  text
    .split(/[,;]/)
    .map((item) => item.trim())
    .filter(Boolean);

/** Checkboxes for `choices`, which are `[value, label]` pairs. A selected value is always listed. */
export function Checkboxes({ label, choices, selected, onChange }) {
  const [matches, searchBox] = useSearch(`Find in ${label.toLowerCase()}`);
  const [initialValues] = useState(selected);
  const labels = new Map([...initialValues.map((value) => [value, `${value}`]), ...choices]);
  const shownChoices = [...labels]
    .filter(([value, text]) => matches(text, value))
    .filter(([value], index) => index < MAX_SHOWN_CHOICES || selected.includes(value));
  const toggleValue = (value, isChecked) =>
    onChange(isChecked ? [...selected, value] : selected.filter((other) => other !== value));
  const renderChoice = ([value, text]) => html`<label key=${value}>
    <input
      type="checkbox"
      checked=${selected.includes(value)}
      onChange=${(event) => toggleValue(value, event.target.checked)}
    />${text}
  </label>`;
  return html`<fieldset>
    <legend>${label}</legend>
    ${labels.size > SEARCH_THRESHOLD && searchBox}
    <div class="choices">${shownChoices.map(renderChoice)}</div>
    ${labels.size > MAX_SHOWN_CHOICES && html`<small>Search to find those that are not listed.</small>`}
  </fieldset>`;
}

export function CheckboxesField({ name, defaultValue = [], ...properties }) {
  const [selected, setSelected] = useState(defaultValue);
  return html`
    <${Checkboxes} selected=${selected} onChange=${setSelected} ...${properties} />
    <input type="hidden" name=${name} value=${JSON.stringify(selected)} />
  `;
}

/** Rows that are added as `newRow`, and edited by `renderRow(row, updateRow)`. */
export function RowsField({ name, noun, defaultValue = [], newRow, renderRow }) {
  const createEntry = (row) => ({ key: Symbol(noun), row });
  const [entries, setEntries] = useState(() => defaultValue.map(createEntry));
  function renderEntry({ key, row }, index) {
    const updateRow = (fields) =>
      setEntries(entries.with(index, { key, row: { ...row, ...fields } }));
    return html`<div key=${key} class="card stack" role="group" aria-label="${noun} ${index + 1}">
      ${renderRow(row, updateRow)}
      <button type="button" class="quiet" onClick=${() => setEntries(entries.toSpliced(index, 1))}>
        Remove ${noun}
      </button>
    </div>`;
  }
  return html`
    ${entries.map(renderEntry)}
    <button type="button" onClick=${() => setEntries([...entries, createEntry(newRow)])}>Add ${noun}</button>
    <input type="hidden" name=${name} value=${JSON.stringify(entries.map(({ row }) => row))} />
  `;
}

export const Checkbox = ({ label, ...attributes }) =>
  html`<label class="checkbox"><input type="checkbox" ...${attributes} />${label}</label>`;

export const listRoomChoices = (rooms) => rooms.map((room) => [room.roomId, room.name]);
